"""The file in which `calibrant review` keeps an experiment's labels. It is read as any other file of labels.

It lies beside calibrant.yaml and not in the warehouse, so that it survives a rebuild from nothing.
"""

import codecs
import json
import logging
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from filelock import BaseFileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from calibrant._internal.files import atomic_write
from calibrant.datasets.served import ServedFolder

logger = logging.getLogger(__name__)

REVIEW_FOLDER = "review_labels"


class ClaimLabel(BaseModel):
    field: str | None = None
    text: str
    correct: bool


class ReviewLabel(BaseModel):
    """One line of the file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    correct: bool | None = None  # None if the reviewer skipped the answer
    reviewer: str = ""
    audited: bool = False
    claims: list[ClaimLabel] | None = None
    note: str | None = None
    labelled_at: datetime | None = None
    question_hash: str | None = None  # so that it never lands on another question that gets this id
    answer_hash: str | None = None  # likewise for an answer that a model gave here, and may not give again


class ReviewLabels:
    """An experiment's file. Hold `lock` to change it, since several servers and `forget` may do so at once."""

    def __init__(self, root: Path, experiment: str) -> None:
        self._folder = ServedFolder(root / REVIEW_FOLDER)
        self.path = self._folder.path / f"{experiment}.jsonl"
        self._parsed: tuple[bytes, list[ReviewLabel]] = b"", []

    def lock(self) -> BaseFileLock:
        return self._folder.lock()

    def read(self) -> list[ReviewLabel]:
        """Return the labels in order. Only the lines that are new since the last call are parsed."""
        content, (known, labels) = self._content(), self._parsed
        if not content.startswith(known):
            known, labels = b"", []
        new = [_parse(line) for line in content[len(known) :].splitlines() if line.strip()]
        if None in new:
            logger.warning("%s has a line that the page cannot read. A run will say what is wrong with it.", self.path)
        labels = [*labels, *filter(None, new)]
        self._parsed = content, labels
        return labels

    def append(self, label: ReviewLabel) -> None:
        """Add a label, and return only once it is on the disk."""
        content = self._content()
        if content and len(content) > self.path.stat().st_size:  # an editor has saved it without a final line break
            self._write(content)
        self._folder.append(self.path.name, label.model_dump_json() + "\n")

    def withdraw(self, example_id: str, reviewer: str) -> None:
        """Remove what one reviewer has said of a row."""

        def is_theirs(line: bytes) -> bool:
            label = _parse(line)
            return label is not None and (label.id, label.reviewer) == (example_id, reviewer)

        self._remove(is_theirs)

    def erase(self, ids: Collection[str]) -> int:
        """Remove these rows' labels with their notes, and any broken line that names one. Return how many."""
        quoted = [json.dumps(each, ensure_ascii=False).encode() for each in ids]

        def is_erased(line: bytes) -> bool:
            return label.id in ids if (label := _parse(line)) else any(each in line for each in quoted)

        if not self.path.exists():
            return 0
        with self.lock():
            return self._remove(is_erased)

    def set_aside(self) -> Path | None:
        """Move the file to where no run reads it, so that a later dataset of this name does not get its labels."""
        if not self.path.exists():
            return None
        target = self.path.with_name(f"{self.path.name}.removed-{datetime.now(UTC):%Y%m%d-%H%M%S}")
        with self.lock():
            return self.path.rename(target)

    def _content(self) -> bytes:
        """Return the file's lines, each with its line break, less a last one that was cut short."""
        try:
            whole, line_break, rest = self.path.read_bytes().rpartition(b"\n")
        except FileNotFoundError:
            return b""
        return whole + line_break + (rest + b"\n" if rest and not _is_torn(rest) else b"")

    def _remove(self, is_removed: Callable[[bytes], bool]) -> int:
        lines = self._content().splitlines(keepends=True)
        kept = [line for line in lines if not is_removed(line)]
        self._write(b"".join(kept))
        return len(lines) - len(kept)

    def _write(self, content: bytes) -> None:
        if not content.strip():  # a run would set an empty file aside, and keep the labels that it last had
            self.path.unlink(missing_ok=True)
            return
        with atomic_write(self.path) as draft:
            draft.write_bytes(content)


def _is_torn(end: bytes) -> bool:
    """Whether the end of a file is from a write that was killed, and so never acknowledged, and not a person's edit."""
    try:
        json.loads(end)
    except ValueError:
        return end.startswith((b"{", b"\0")) and b"\r" not in end
    return False


def _parse(line: bytes) -> ReviewLabel | None:
    try:
        return ReviewLabel.model_validate_json(line.removeprefix(codecs.BOM_UTF8))
    except ValidationError:
        return None


def majority(votes: str) -> pl.Expr:
    """Return the verdict of most of a group's reviewers, or null if they are tied."""
    share = pl.col(votes).mean()
    return pl.when(share != 0.5).then(share > 0.5)
