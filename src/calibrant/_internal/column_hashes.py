"""Hashes of whole columns that stay the same across machines and releases: ids and splits rest on them."""

import hashlib

import polars as pl


def digest_texts(texts: pl.Series) -> pl.Series:
    """Return a 64-bit hash of each text, in hexadecimal. Polars' own hash may change between its releases."""
    hashes = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts.to_list()]
    return pl.Series(texts.name, hashes, pl.String)


def integer_hashes(texts: pl.Series) -> pl.Series:
    """Return a 60-bit hash of each text, as an integer."""
    hashes = [int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 4 for text in texts.to_list()]
    return pl.Series(texts.name, hashes, pl.Int64)


def uniform(texts: pl.Series, salt: str) -> pl.Series:
    """Return a number in [0, 1) for each text, as good as random and always the same."""
    return digest_texts(salt + ":" + texts).str.head(8).str.to_integer(base=16) / 16**8
