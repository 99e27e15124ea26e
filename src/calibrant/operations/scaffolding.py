"""Create a project's files, and edit its calibrant.yaml."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from calibrant._internal.files import atomic_write
from calibrant.config.comments import format_with_headings, split_headings
from calibrant.config.project import CONFIG, find_warehouse, parse_yaml
from calibrant.errors import CalibrantError

SCAFFOLD = Path(__file__).parent / "scaffold"
DAGSTER_FILES = ("dagster.yaml", "workspace.yaml")
DEMO_CONFIG = SCAFFOLD / "demo.yaml"


def make_project(root: Path, config: Path = SCAFFOLD / CONFIG) -> None:
    """Write the files that are missing. One that exists is never touched."""
    root.mkdir(parents=True, exist_ok=True)
    for name, source in {CONFIG: config, **{name: SCAFFOLD / name for name in DAGSTER_FILES}}.items():
        if not (root / name).exists():
            shutil.copyfile(source, root / name)


def make_demo(root: Path) -> Path:
    from calibrant.operations.demo import briefing_questions, fact_questions

    facts, reviews = root / "facts.csv", root / "reviews.csv"
    if (root / CONFIG).exists() and not (facts.exists() and reviews.exists()):
        raise CalibrantError(f"{root} holds another project. Give the demo a folder of its own.")
    root.mkdir(parents=True, exist_ok=True)
    if not facts.exists():
        fact_questions().write_csv(facts)
    if not (root / "briefings.csv").exists():
        briefing_questions().write_csv(root / "briefings.csv")
    if not reviews.exists():
        shutil.copyfile(SCAFFOLD / reviews.name, reviews)
    make_project(root, DEMO_CONFIG)
    return root


def dagster_file(root: Path, name: str) -> Path:
    """Return the project's dagster.yaml or workspace.yaml, or the default one if it has none."""
    return root / name if (root / name).is_file() else SCAFFOLD / name


@contextmanager
def editing_config(root: Path) -> Iterator[Any]:
    """Give calibrant.yaml as a document to edit. It is saved, with its comments, if the block succeeds."""
    lock = FileLock(find_warehouse(root) / "locks" / "_config.lock")
    with lock, atomic_write((root / CONFIG).resolve()) as draft:
        text, headings = split_headings((root / CONFIG).read_text(encoding="utf-8-sig"))
        document = parse_yaml(text)
        headings = dict.fromkeys(document, "") | headings
        yield document
        draft.write_text(format_with_headings(document, headings), encoding="utf-8")
