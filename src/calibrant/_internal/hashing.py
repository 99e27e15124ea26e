"""Hashes that stay the same across machines and releases: recipes and cache keys rest on them."""

import hashlib
import json
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from calibrant._internal.files import atomic_write

# A file's times are coarse, so it could change again unseen just after it was written.
SETTLING_SECONDS = 3
MIN_REMEMBERED_BYTES = 2**18

# Files' hashes, by their path, size and times: those that earlier processes left, and those that this one may leave.
_recalled: dict[str, str] = {}
_settled: dict[str, str] = {}


def digest(value: object) -> str:
    """Return a 128-bit hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def digest_file(path: Path) -> str:
    """Return the file's SHA-256, read again only after the file has changed."""
    stat = path.stat()
    return _digest_file(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=8192)
def _digest_file(path: Path, state: tuple[int, ...]) -> str:
    _, size, _, changed_at = state
    is_settled = time.time() - changed_at / 1e9 > SETTLING_SECONDS
    key = digest([str(path), state])
    if not (found := _recalled.get(key)):
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
    if is_settled and size >= MIN_REMEMBERED_BYTES:
        _settled[key] = found
    return found


@lru_cache
def recall_file_hashes(memo: Path) -> None:
    """Take in the hashes that an earlier process remembered, so that old files are not read every night."""
    with suppress(OSError, TypeError, ValueError):
        _recalled.update(json.loads(memo.read_bytes()))


def remember_file_hashes(memo: Path) -> None:
    if not _settled.items() <= _recalled.items():
        with atomic_write(memo) as draft:
            draft.write_text(json.dumps(_settled))
        _recalled.update(_settled)
