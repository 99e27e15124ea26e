"""`CustomJudge`, with which a team brings its own test of whether an answer is right."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import numpy as np
import polars as pl

from calibrant.config.datasets import BUILT_IN_JUDGES
from calibrant.errors import CalibrantError, first_line, suggest
from calibrant.judging.rules import verdicts
from calibrant.registry import load_plugin

VISIBLE_COLUMNS = (
    "question", "context", "options", "labels", "category", "answer", "gold", "messages", "tools", "result",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class CustomJudge:
    """A judge of your own, such as one that runs your unit tests.

    Register it as an entry point in the group `calibrant.judges`, and give that name as a dataset's `judge`.

    Attributes:
        description: One sentence on what makes an answer right.
        judge: Takes a row with `id`, `question`, `context`, `options`, `labels`, `category`, `answer`, `gold`,
            `messages`, `tools` and `result`, of which `gold` may be None. It returns True, False, or None if unsure.
        version: Raise it after you change the judge, so that the answers are judged again.
    """

    description: str
    judge: Callable[[Mapping[str, Any]], bool | None]
    version: int = 1


@cache
def find_judge(name: str) -> CustomJudge:
    installed = {entry.name: entry for entry in entry_points(group="calibrant.judges") if entry.name != "user"}
    if name not in installed:
        raise CalibrantError(f"There is no judge {name!r}. {suggest(name, [*BUILT_IN_JUDGES, *installed])}")
    return load_plugin(installed[name], CustomJudge, "judge")


def by_custom_judge(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Run the user's judge. A fault in it stops the run, since it says nothing about the answer."""
    judge, found = find_judge(name).judge, []
    for row in rows.select(*VISIBLE_COLUMNS, id="example_id").iter_rows(named=True):
        where = f"on the row {row['id']}"
        try:
            verdict = judge(row)
        except Exception as error:  # the user's code may raise anything
            problem = f"The judge {name} raised {type(error).__name__} {where}: {first_line(error)}"
            raise CalibrantError(problem) from error
        if not isinstance(verdict, bool | np.bool_ | None):
            given = type(verdict).__name__
            raise CalibrantError(
                f"The judge {name} returned a value of type {given} {where}. Return True, False or None."
            )
        found.append(None if verdict is None else bool(verdict))
    return verdicts(found, f"the judge {name} could not tell")
