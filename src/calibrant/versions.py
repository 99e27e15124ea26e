"""An experiment's calibrators, as the table `calibrators` lists them: finding the champion, and changing it."""

from typing import Any

import polars as pl

from calibrant.calibration.inputs import Inputs
from calibrant.calibration.model import Fitted
from calibrant.calibration.saved import restore
from calibrant.errors import CalibrantError
from calibrant.experiments import Experiment
from calibrant.scoring.prompts import template_text
from calibrant.store.warehouse import Warehouse

VERSION, STATUS = pl.col("version"), pl.col("status")
KEPT = ~pl.col("pruned").fill_null(False)


def find_champion(warehouse: Warehouse, calibrators: pl.DataFrame, missing_ok: bool = False) -> Fitted | None:
    """The table names the folder, and a folder never changes: a reader gets one version, whole."""
    folders = (warehouse.root / path for path in calibrators.filter(status="champion")["path"])
    return next((restore(Fitted, folder) for folder in folders if folder.exists() or not missing_ok), None)


def staleness(inputs: Inputs, experiment: Experiment) -> str | None:
    """Why the experiment's answers are no longer of the kind that a calibrator was fitted on."""
    before, now, task = inputs.model, experiment.model, experiment.dataset.task
    if not (before and now):
        return None
    if before.identity() != now.identity():
        changed = [key for key in before.identity() | now.identity() if getattr(before, key) != getattr(now, key)]
        return "the model changed" if "model" in changed else f"the model's {' and '.join(changed)} changed"
    # A benchmark's reader may have filled in the instruction.
    worded = {"prompt", "examples", "rubric", "labels", *(["instruction"] if task.instruction else [])}
    same_task = inputs.dataset.task.model_dump(include=worded) == task.model_dump(include=worded)
    same_templates = all(template_text(name) == text for name, text in inputs.prompts.items())
    return None if same_task and same_templates else "the prompt changed"


def amend(history: pl.DataFrame, which: pl.Expr, then: str | None = None, **values: object) -> pl.DataFrame:
    """Set some columns of some versions. `then` is added to their reasons, which so tell their whole story."""
    changes = {name: pl.lit(value) for name, value in values.items()}
    if then:
        changes["reason"] = pl.col("reason") + f"; then {then}"
    return history.with_columns(**{name: pl.when(which).then(value).otherwise(name) for name, value in changes.items()})


def retire(history: pl.DataFrame, successor: int) -> pl.DataFrame:
    replaced = (STATUS == "champion") & (successor != VERSION)
    return amend(history, replaced, f"replaced by version {successor}", status="retired", pinned=False)


def roll_back(history: pl.DataFrame, version: int | None) -> tuple[pl.DataFrame, str]:
    """The table with an earlier champion restored and pinned, and what to say of it."""
    current = _champion(history)["version"]
    if version is None:
        earlier = history.filter(KEPT, current > VERSION, status="retired")
        if earlier.is_empty():
            raise CalibrantError(f"There is no earlier champion than version {current} to go back to.")
        version = max(earlier["version"])
    if _find(history, version)["status"] == "held":
        raise CalibrantError(f"Version {version} is held. `calibrant promote` accepts it.")
    then = "restored and pinned by a person"
    restored = amend(retire(history, version), VERSION.eq(version), then, status="champion", pinned=True)
    return restored, f"Version {version} is the champion, and is pinned until `calibrant promote`."


def promote(history: pl.DataFrame, version: int | None) -> tuple[pl.DataFrame, str]:
    """The table with a version accepted and no pin, and what to say of it. By default it is the latest held one."""
    champion = _champion(history)
    if version is None:
        # Lifting a pin must not accept labels that were held before it.
        held = history.filter((champion["version"] if champion["pinned"] else 0) < VERSION, KEPT, status="held")
        if held.is_empty() and not champion["pinned"]:
            raise CalibrantError("No version is held or pinned. To promote a rejected or retired one, give its number.")
        version = max(held["version"], default=champion["version"])
    if version == champion["version"]:
        then = "unpinned by a person" if champion["pinned"] else None
        return amend(
            history, VERSION.eq(version), then, pinned=False
        ), f"Version {version} stays the champion, unpinned."
    suspect = _find(history, version)["suspect_labels"]
    promoted = amend(retire(history, version), VERSION.eq(version), "promoted by a person", status="champion")
    accepted = f" Its {suspect:,} suspect labels are accepted." if suspect else ""
    return promoted, f"Version {version} is the champion.{accepted}"


def _champion(history: pl.DataFrame) -> dict[str, Any]:
    if (rows := history.filter(status="champion")).is_empty():
        raise CalibrantError("There is no calibrator yet. Run `calibrant run`.")
    return rows.row(0, named=True)


def _find(history: pl.DataFrame, version: int) -> dict[str, Any]:
    if (rows := history.filter(KEPT, version=version)).is_empty():
        kept = ", ".join(map(str, history.filter(KEPT)["version"].sort()))
        cause = "has been pruned" if version in history["version"] else "does not exist"
        raise CalibrantError(f"Version {version} {cause}. Choose from: {kept}.")
    return rows.row(0, named=True)
