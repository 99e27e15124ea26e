"""Open a saved calibrator of any released format. The rest of the code knows only the newest."""

from pathlib import Path
from typing import Any

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.claim_rows import ANSWER_PREFIX, CLAIM_SCORES
from calibrant.calibration.missing import is_learnt
from calibrant.calibration.saved import restore
from calibrant.config import default_precision
from calibrant.datasets.layout import FEATURE_PREFIX, SCORE_PREFIX

Json = dict[str, Any]
# The width of each kind of signal that ends in a flag for a missing value. Those come before all others.
FLAGGED_WIDTHS = {"measure": 5, "plain_score": 2}


def restore_version(folder: Path) -> CalibratorVersion:
    return restore(CalibratorVersion, folder, _migrate)


def _migrate(manifest: Json, arrays: Json, stored_format: int) -> None:
    """Format 2 only added fields that have defaults."""
    if stored_format < 3:
        _to_format_3(manifest, arrays)


def _to_format_3(manifest: Json, arrays: Json) -> None:
    """Add the NLI model's precision, whether text may be shown, and the inputs that the calibrator needs."""
    inputs, model, record = manifest["inputs"], manifest["predictor"], manifest["past"]
    inputs["nli_precision"] = default_precision(inputs["nli"])
    manifest["shows_text"] = any(record["question"])

    # Nothing recorded how often a feature that is no number was missing, so it counts as needed.
    shares = {name: 0.0 for name in inputs["fields"] if name.startswith(FEATURE_PREFIX)}
    shares |= _missing_shares(model, arrays)
    n_rows = len(record["example_id"])
    unlearnt = [name for name, share in shares.items() if not is_learnt(share * n_rows, n_rows)]
    model["needed"] = [name for name in unlearnt if name not in CLAIM_SCORES]

    has_judge = inputs["dataset"].get("claims", {}).get("judge")
    inputs["claim_scores"] = [f"{SCORE_PREFIX}judge"] if has_judge else []
    if model.get("claims") and (has_judge or "claims" in inputs["fields"]):
        shares = _missing_shares(model["claims"], arrays)
        complete = [name for name, share in shares.items() if not share]
        model["claims"]["needed"] = [name for name in complete if not name.startswith(SCORE_PREFIX + ANSWER_PREFIX)]


def _missing_shares(model: Json, arrays: Json) -> dict[str, float]:
    """Return the share of the training rows that lacked each score or numeric feature: the mean of its flag."""
    shares, end = {}, 0
    for signal in model["signals"]:
        if signal["kind"] not in FLAGGED_WIDTHS:
            break
        end += FLAGGED_WIDTHS[signal["kind"]]
        shares[signal["name"]] = float(arrays[model["typical"]][end - 1])
    return shares
