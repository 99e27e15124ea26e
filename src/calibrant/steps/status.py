"""Put an experiment's state into words, for `calibrant status` and the report: freshness, guarantee and warnings."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from calibrant import tables
from calibrant.calibration.champion import find_champion
from calibrant.errors import CalibrantError
from calibrant.metrics.summary import ALL_CLAIMS_SLICE, FIELD_SLICE, WITHOUT_OPINIONS_SLICE
from calibrant.steps.checks.calibration import has_champion, target_certified
from calibrant.steps.checks.metrics import labels_are_random
from calibrant.steps.experiments import Experiment
from calibrant.steps.fit_settings import why_stale
from calibrant.steps.freshness import stale_tables
from calibrant.steps.graph import all_steps
from calibrant.store.warehouse import Warehouse

FRESH = "fresh"
MAX_CAUSES_NAMED = 4
SHOWN_ELSEWHERE = (has_champion, target_certified, labels_are_random)  # the headlines already say what these find


def describe_target(threshold: dict[str, Any]) -> str:
    """Describe the target of a row of `thresholds`."""
    return f"at most {threshold['target_error'] * 100:g}% wrong with {threshold['confidence'] * 100:g}% confidence"


def describe_threshold(threshold: dict[str, Any]) -> str:
    """Describe a row of `thresholds` in a sentence: what is certified, or why nothing is."""
    name, column, target = threshold["slice"] or "", threshold["target_by"], describe_target(threshold)
    if name.startswith(WITHOUT_OPINIONS_SLICE):
        within = {**threshold, "slice": name.partition(", ")[2] or None}
        return f"For answers that lack a second opinion: {describe_threshold(within)}"
    if name and not column:
        return _describe_filter(threshold)
    if name and threshold["reason"]:
        return f"Every answer with {name} is escalated: {threshold['reason']}."
    if name:
        return f"For {name}, answering from {threshold['threshold']:.1%} covers {threshold['coverage']:.0%}."
    if column and not threshold["reason"]:
        return (
            f"Each {column} has a threshold of its own, for {target} within it. "
            f"Together they cover about {threshold['coverage']:.0%} of questions."
        )
    if threshold["reason"]:
        return (
            f"No threshold can be certified for {target}: {threshold['reason']}. Every answer is escalated to a person."
        )
    return (
        f"Answering from a probability of {threshold['threshold']:.1%} covers {threshold['coverage']:.0%} of "
        f"questions, {target}. That promise is for this version, on traffic like its {threshold['n']:,} labelled "
        "rows. It is for those answers as a whole, and not for each category, unless decisions.target_by says so."
    )


def _describe_filter(threshold: dict[str, Any]) -> str:
    """Describe a row of `thresholds` that is about claims, or about one field."""
    kept = (
        "claims"
        if threshold["slice"] == ALL_CLAIMS_SLICE
        else f"values of {threshold['slice'].removeprefix(FIELD_SLICE)}"
    )
    if threshold["reason"]:
        return f"No {kept} are kept, since no filter can be certified: {threshold['reason']}."
    return (
        f"Keeping {kept} from a probability of {threshold['threshold']:.1%} keeps {threshold['coverage']:.0%} of them, "
        f"and what remains of an answer is {describe_target(threshold)}."
    )


def freshness(experiment: Experiment, warehouse: Warehouse) -> str:
    """Return `fresh`, or say that the experiment is stale or cannot run, and why."""
    try:
        stale = stale_tables(experiment, warehouse)
    except CalibrantError as error:
        return f"cannot run. {error}"
    if not stale:
        return FRESH
    if experiment.name not in warehouse.experiments():
        return "stale (never run)"
    causes = [f"{table}: {why}" for table, why in stale.items() if not why.endswith("is stale")]
    if tables.SCORES.name in stale:
        champion = find_champion(warehouse, warehouse.read(tables.CALIBRATORS, experiment.name), missing_ok=True)
        if champion and (why := why_stale(champion.inputs, experiment)):
            causes.insert(0, f"the champion is stale: {why}")
    return f"stale ({'; '.join(causes[:MAX_CAUSES_NAMED])})"


class Remarks(NamedTuple):
    notes: list[str]  # what the steps had to say, which need not be bad news
    warnings: list[str]  # what their checks found


def remarks(
    name: str, warehouse: Warehouse, of: Iterable[tables.Table], quiet: Collection[tables.Table] = ()
) -> Remarks:
    """Return the notes that the tables' steps left, and what their checks find. `quiet` tables give no notes."""
    writes = warehouse.current(name)
    wanted = {table.name for table in of} & writes.keys()
    steps = [step for step in all_steps() if step.name in wanted]
    notes = dict.fromkeys(writes[step.name].note for step in steps if step.table not in quiet)
    findings = [
        step.run_check(check, warehouse, name)
        for step in steps
        for check in step.checks
        if check not in SHOWN_ELSEWHERE
    ]
    return Remarks([note for note in notes if note], [finding for finding in findings if finding])
