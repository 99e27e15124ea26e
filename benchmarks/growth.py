"""What a night costs as the history grows: 500 unlabelled rows are added to logs that have 1,000 labels.

Usage: python benchmarks/growth.py FILE FOLDER [--baseline COMMAND] [--check ROWS] [ROWS...]
FILE has recorded answers. The history repeats its questions, so that they are embedded only once, but every answer has
its own id and scores. Tonight's questions are new. FOLDER is made, and keeps the embeddings for a second run.
--baseline is another release's `calibrant`, which gets the smallest history. The histories take turns, night by night.
--check compares the tables of that history with those of a rebuild from nothing.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from calibrant import tables
from calibrant.store.warehouse import Warehouse
from calibrant.tables.listing import TABLES
from measuring import CALIBRANT, Cost, cost, write_project

LABELS, NEW_ROWS, ROWS_PER_FILE = 1000, 500, 10_000
NIGHTS = 5  # of which the median is given


def draw(source: pl.DataFrame, count: int, day: int) -> pl.DataFrame:
    random = np.random.default_rng(day)
    rows = source[random.choice(source.height, count)]
    scores = pl.selectors.starts_with("score_")
    return rows.select(
        "question",
        "answer",
        "correct",
        (scores * pl.Series(random.uniform(0.99, 1, count))).round(5),
        id=pl.format(f"{day}-{{}}", pl.int_range(count)),
    )


def make_history(source: pl.DataFrame, project: Path, rows: int) -> None:
    shutil.rmtree(project, ignore_errors=True)
    write_project(project, datasets={"logs": {"path": "days/*.csv", "labels": "labels.csv"}})
    (project / "days").mkdir()
    labels = []
    for day in range(rows // ROWS_PER_FILE):
        log = draw(source, ROWS_PER_FILE, day)
        log.drop("correct").write_csv(project / f"days/{day:04}.csv")
        labels.append(log.select("id", "correct"))
    pl.concat(labels).sample(LABELS, seed=0).write_csv(project / "labels.csv")


def first_night(project: Path, cache: Path, command: str = CALIBRANT) -> Cost:
    (project / "warehouse").mkdir()
    if cache.exists():
        shutil.copyfile(cache, project / "warehouse/cache.sqlite")
    spent = cost([command, "run"], project)
    if not cache.exists():
        shutil.copyfile(project / "warehouse/cache.sqlite", cache)
    return spent


def later_nights(source: pl.DataFrame, commands: dict[Path, str]) -> dict[Path, Cost]:
    """Return each project's median night, with the most memory of any."""
    nights: dict[Path, list[Cost]] = {project: [] for project in commands}
    for day in range(1000, 1000 + NIGHTS):
        log = draw(source, NEW_ROWS, day).with_columns(pl.format(f"{{}} ({day})", "question").alias("question"))
        for project, command in commands.items():
            log.drop("correct").write_csv(project / f"days/{day}.csv")
            nights[project].append(cost([command, "run"], project))
    return {
        project: sorted(costs, key=lambda each: each.processor_seconds)[NIGHTS // 2]._replace(
            gibibytes=max(each.gibibytes for each in costs)
        )
        for project, costs in nights.items()
    }


def check_against_rebuild(project: Path) -> None:
    """History apart: a rebuild cannot know on which night each row came, or what it was first given."""
    rebuilt = project.with_name("rebuilt")
    shutil.rmtree(rebuilt, ignore_errors=True)
    shutil.copytree(project, rebuilt, ignore=shutil.ignore_patterns("warehouse"))
    first_night(rebuilt, project / "warehouse/cache.sqlite")
    for table in (*(table for table in TABLES.values() if table.in_parts), tables.METRICS, tables.ACCURACY):
        assert_frame_equal(*(Warehouse(each / "warehouse").read(table, "logs") for each in (project, rebuilt)))
    print(f"{project.name}: the tables equal those of a rebuild.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("sizes", type=int, nargs="*", default=[10_000, 200_000, 1_000_000])
    parser.add_argument("--baseline")
    parser.add_argument("--check", type=int)
    arguments = parser.parse_intermixed_args()
    source = pl.read_parquet(arguments.file)
    sizes = {arguments.folder / str(size): size for size in arguments.sizes}
    commands = dict.fromkeys(sizes, CALIBRANT)
    if arguments.baseline:
        sizes[arguments.folder / "baseline"] = arguments.sizes[0]
        commands[arguments.folder / "baseline"] = arguments.baseline
    for project, size in sizes.items():
        make_history(source, project, size)
        first = first_night(project, arguments.folder / "cache.sqlite", commands[project])
        print(f"{project.name}: the first night takes {first}", flush=True)
    nights = later_nights(source, commands)
    smallest = next(iter(nights.values())).processor_seconds
    for project, night in nights.items():
        print(f"{project.name}: a night takes {night}: {night.processor_seconds / smallest:.2f} times the smallest")
    if arguments.check:
        check_against_rebuild(arguments.folder / str(arguments.check))
