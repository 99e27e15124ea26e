"""How an experiment stands, in words: its freshness, its guarantee and its troubles."""

from collections.abc import Collection, Iterable
from typing import Any

import polars as pl

from calibrant import tables
from calibrant.calibration.champion import find_champion
from calibrant.errors import CalibrantError
from calibrant.steps.calibrator_inputs import staleness
from calibrant.steps.checks import CHECKS
from calibrant.steps.experiments import Experiment
from calibrant.steps.freshness import stale_tables
from calibrant.store.warehouse import Warehouse

SAID_ALREADY = ("has_champion", "target_certified")
FRESH = "fresh"


def reported_split(metrics: pl.DataFrame) -> str:
    """The test rows, unless none of them has a label."""
    return "test" if metrics.filter(split="test")["n"].sum() else "train"


def promise(row: dict[str, Any]) -> str:
    """What a row of `thresholds` aims at."""
    return f"at most {row['target_error'] * 100:g}% wrong with {row['confidence'] * 100:g}% confidence"


def guarantee(row: dict[str, Any]) -> str:
    if row["reason"]:
        return f"No threshold can be certified for {promise(row)}: {row['reason']}. Every answer is escalated."
    return f"Answering from {row['threshold']:.3f} covers {row['coverage']:.0%} of questions, {promise(row)}."


def freshness(experiment: Experiment, warehouse: Warehouse) -> str:
    try:
        stale = stale_tables(experiment, warehouse)
    except CalibrantError as error:
        return f"cannot run. {error}"
    if tables.EXAMPLES.name not in warehouse.current(experiment.name) and len(stale) == len(tables.PIPELINE):
        return "stale (never run)"
    causes = [f"{table}: {why}" for table, why in stale.items() if not why.endswith("is stale")]
    if tables.GENERATIONS.name in stale:
        champion = find_champion(warehouse, warehouse.read(tables.CALIBRATORS, experiment.name), missing_ok=True)
        if champion and (why := staleness(champion.inputs, experiment)):
            causes.insert(0, f"the champion is stale: {why}")
    return f"stale ({'; '.join(causes[:3])})" if stale else FRESH


def remarks(
    name: str, warehouse: Warehouse, of: Iterable[tables.Table], quiet: Collection[tables.Table] = ()
) -> list[str]:
    """Each step's own note, but for the `quiet` ones, and what its checks find."""
    writes = warehouse.current(name)
    written = [table for table in of if table.name in writes]
    notes = dict.fromkeys(writes[table.name].note for table in written if table not in quiet)
    checked = [check for check in CHECKS if check.table in written and check.name not in SAID_ALREADY]
    return [*filter(None, [*notes, *(check.problem(warehouse.scan(check.table, name)) for check in checked)])]
