"""Open a saved calibrator of any released format. The rest of the code knows only the newest.

A migration describes the formats as they were, so it spells their names out.
"""

from pathlib import Path
from typing import Any

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.missing import is_learnt
from calibrant.calibration.saved import restore
from calibrant.config import default_precision

Json = dict[str, Any]
RENAMED_IN_3 = {
    "predictor": "probability_model",
    "past": "training_record",
    "landmark": "sample_embedding",
    "boosted_from": "initial_logit",
    "knots": "quantiles",
    "reading": "tokenization",
    "slots": "buckets",
}
# These are settings, or have the user's own names as their keys.
NOT_RENAMED_WITHIN = {
    "dataset", "model", "prompts", "methods", "method_versions", "system_scalings", "out_of_fold", "decisions",
}  # fmt: skip
# The width of each kind of signal that ends in a flag for a missing value. Those come before all others.
FLAGGED_WIDTHS = {"measure": 5, "plain_score": 2}


def restore_version(folder: Path) -> CalibratorVersion:
    return restore(CalibratorVersion, folder, _migrate)


def _migrate(manifest: Json, arrays: Json, stored_format: int) -> None:
    """Format 2 only added fields that have defaults."""
    if stored_format < 3:
        _rename_fields(manifest)
        _add_needed_inputs(manifest, arrays)
        _gather_stages(manifest)
        manifest["inputs"]["nli_precision"] = default_precision(manifest["inputs"]["nli"])
        manifest["shows_text"] = any(manifest["training_record"]["question"])


def _rename_fields(part: Any) -> None:
    if isinstance(part, list) and part and isinstance(part[0], dict):
        for item in part:
            _rename_fields(item)
    elif isinstance(part, dict):
        for name in part.keys() - NOT_RENAMED_WITHIN:
            _rename_fields(part[name])
        part |= {new: part.pop(old) for old, new in RENAMED_IN_3.items() if old in part}


def _add_needed_inputs(manifest: Json, arrays: Json) -> None:
    inputs, model = manifest["inputs"], manifest["probability_model"]
    # Nothing recorded how often a feature that is no number was missing, so it counts as needed.
    shares = {name: 0.0 for name in inputs["fields"] if name.startswith("feature_")} | _missing_shares(model, arrays)
    n_rows = len(manifest["training_record"]["example_id"])
    unlearnt = [name for name, share in shares.items() if not is_learnt(share * n_rows, n_rows)]
    model["needed"] = [name for name in unlearnt if name not in ("score_all_claims_right", "score_weakest_claim")]
    if model.get("claims") and (_has_claim_judge(inputs) or "claims" in inputs["fields"]):
        complete = [name for name, share in _missing_shares(model["claims"], arrays).items() if not share]
        model["claims"]["needed"] = [name for name in complete if not name.startswith("score_answer_")]


def _gather_stages(manifest: Json) -> None:
    inputs, model = manifest["inputs"], manifest["probability_model"]
    model["stages"] = []
    if claims := model.get("claims"):
        claims["stages"] = [{"name": "ceilings", "ceilings": claims.get("ceilings", {})}]
        fitted = {
            "probability_model": claims,
            "training_record": manifest["claim_record"],
            "certificates": manifest["claim_certificates"],
        }
        given_scores = ["score_judge"] if _has_claim_judge(inputs) else []
        model["stages"].append({"name": "claims", "fitted": fitted, "given_scores": given_scores})
    elif inputs["dataset"]["task"]["kind"] in ("long_answer", "record"):
        model["stages"].append({"name": "claims"})
    if model.get("opinions"):
        model["stages"].append({"name": "opinions", "models": model["opinions"]})


def _has_claim_judge(inputs: Json) -> bool:
    return bool(inputs["dataset"].get("claims", {}).get("judge"))


def _missing_shares(model: Json, arrays: Json) -> dict[str, float]:
    """Return the share of the training rows that lacked each score or numeric feature: the mean of its flag."""
    shares, end = {}, 0
    for signal in model["signals"]:
        if signal["kind"] not in FLAGGED_WIDTHS:
            break
        end += FLAGGED_WIDTHS[signal["kind"]]
        shares[signal["name"]] = float(arrays[model["typical"]][end - 1])
    return shares
