"""Ablations: how much worse the out-of-fold predictions get without each signal that costs model calls."""

from collections.abc import Mapping, Sequence

import numpy as np

from calibrant.calibration.blending import DesignMatrix
from calibrant.calibration.calibrator import Ablation
from calibrant.calibration.candidates import MIN_LABELS_FOR_TREES, Candidate, fit_boosted_trees, fit_logistic
from calibrant.calibration.classifiers import Floats, log_losses, sigmoid
from calibrant.calibration.folds import sample
from calibrant.calibration.rows import Mask, Rows, is_ample
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.formulas import values
from calibrant.metrics.prediction_powered import Z_95

FULL_MODEL = "(nothing)"  # what the row for comparison leaves out
MAX_ROWS = 4000


def ablate(design: DesignMatrix, rows: Rows, costly: Mapping[str, Sequence[str]]) -> list[Ablation]:
    """Cross-validate with every signal, and then without each entry of `costly`, and compare the log losses.

    `costly` maps the name of a call or a recorded score to the methods that depend on it. Each entry needs its own
    cross-validation, so the full blend is replaced by the mean of the two quickest strong candidates.
    """
    if not (costly and is_ample(rows)):
        return []
    used = sample(rows, MAX_ROWS)
    candidates: list[Candidate] = [fit_logistic]
    if used.sum() >= MIN_LABELS_FOR_TREES:
        candidates.append(fit_boosted_trees)

    def logits_without(methods: Sequence[str]) -> Floats:
        is_left_out = np.isin(design.column_signals, [SCORE_PREFIX + method for method in methods])
        ablated = design.subset(rows=used, columns=~is_left_out)
        return np.asarray(np.mean([ablated.cross_validate(candidate) for candidate in candidates], axis=0))

    logits_by_name = {name: logits_without(methods) for name, methods in {FULL_MODEL: [], **costly}.items()}
    return [
        compare_losses(name, costly.get(name, []), logits, logits_by_name[FULL_MODEL], rows, used)
        for name, logits in logits_by_name.items()
    ]


def compare_losses(
    left_out: str, methods: Sequence[str], logits: Floats, full_logits: Floats, rows: Rows, used: Mask | None = None
) -> Ablation:
    """Compare the out-of-fold logits without something with those of the full model, on all rows or the `used` ones."""
    used = np.ones(len(rows), bool) if used is None else used
    correct = rows.correct[used]
    weights = rows.fit_weights[used] / rows.fit_weights[used].sum()
    groups = rows.frame["group_id"].filter(used).rank("dense").to_numpy()
    losses = log_losses(logits, correct)
    changes = losses - log_losses(full_logits, correct)
    mean_change = float(weights @ changes)
    # The standard error is clustered by group, because the rows of a group are not independent.
    group_residuals = np.bincount(groups, weights * (changes - mean_change))
    margin = Z_95 * float(np.linalg.norm(group_residuals))
    return Ablation(
        left_out=left_out,
        methods=list(methods),
        auroc=values(sigmoid(logits), correct).get("auroc"),
        log_loss=float(weights @ losses),
        loss_change=mean_change,
        loss_change_low=mean_change - margin,
        loss_change_high=mean_change + margin,
    )
