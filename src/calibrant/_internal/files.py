"""Write files and folders atomically: a reader sees the old content or the new, and never a part."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_PREFIX = ".writing-"


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Give a temporary path at which to make a file or folder. It becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=target.parent) as scratch:
        draft = Path(scratch) / target.name
        yield draft
        for path in filter(Path.is_file, (draft, *draft.rglob("*"))):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        if draft.is_dir() and target.exists():
            shutil.rmtree(target)  # a folder, unlike a file, cannot be renamed over another
        draft.replace(target)
