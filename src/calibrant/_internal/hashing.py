"""Hashes that stay the same across machines and releases: ids, splits and cache keys rest on them."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path

import polars as pl


def digest(value: object) -> str:
    """Return a 128-bit hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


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


def digest_file(path: Path) -> str:
    """Return the file's SHA-256, read again only after the file has changed."""
    stat = path.stat()
    return _digest_file(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=4096)
def _digest_file(path: Path, _identity: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
