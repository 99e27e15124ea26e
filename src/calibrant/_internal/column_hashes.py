"""Hashes of whole columns. All but `hash_rows` stay the same across machines and releases, for ids and splits."""

from hashlib import sha256

import numpy as np
import polars as pl
from numpy.typing import NDArray

TEXTS_AT_A_TIME = 20_000


def digest_texts(texts: pl.Series) -> pl.Series:
    """Return a 64-bit hash of each text, in hexadecimal. Polars' own hash may change between its releases."""
    words = _first_words(texts).astype(">u8")
    return pl.Series(texts.name, words.view("V8").tolist(), pl.Binary).bin.encode("hex")


def integer_hashes(texts: pl.Series) -> pl.Series:
    """Return a 60-bit hash of each text, as an integer."""
    return pl.Series(texts.name, _first_words(texts) >> 4, pl.Int64)


def uniform(texts: pl.Series, salt: str) -> pl.Series:
    """Return a number in [0, 1) for each text, as good as random and always the same."""
    return pl.Series(texts.name, (_first_words(salt + ":" + texts) >> 32) / 2**32)


def hash_rows(frame: pl.DataFrame) -> pl.Series:
    """Return a quick hash of each row, which holds only for this release of Polars. Empty columns cost nothing."""
    hashes = np.zeros(frame.height, np.uint64)
    for place, column in enumerate(frame):
        if column.count():
            # Each column has a factor of its own, or values that swap columns could give the same sum.
            hashes += column.hash(place).to_numpy() * np.uint64(2 * place + 1) * column.is_not_null().to_numpy()
    return pl.Series("hash", hashes)


def has_repeats(values: pl.Series) -> bool:
    """Return whether a value occurs twice. Hashes rule that out in a tenth of the time."""
    return values.hash().n_unique() < len(values) and values.n_unique() < len(values)


def _first_words(texts: pl.Series) -> NDArray[np.uint64]:
    """Return the first 64 bits of each text's SHA-256."""
    words = np.empty(len(texts), np.uint64)
    for start in range(0, len(texts), TEXTS_AT_A_TIME):
        batch = texts.slice(start, TEXTS_AT_A_TIME).cast(pl.Binary).to_list()
        digests = b"".join([sha256(text).digest() for text in batch])
        words[start : start + len(batch)] = np.frombuffer(digests, ">u8")[::4]
    return words
