"""Hashes that stay the same across machines and releases: recipes and cache keys rest on them."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path


def digest(value: object) -> str:
    """Return a 128-bit hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def digest_file(path: Path) -> str:
    """Return the file's SHA-256, read again only after the file has changed."""
    stat = path.stat()
    return _digest_file(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=4096)
def _digest_file(path: Path, _identity: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
