"""What each costly signal is worth: the out-of-fold figures without it."""

from collections.abc import Mapping, Sequence

import numpy as np

from calibrant.calibration.blending import Design
from calibrant.calibration.calibrator import Ablation
from calibrant.calibration.candidates import LABELS_FOR_TREES, Candidate, fit_boosted_trees, fit_logistic
from calibrant.calibration.classifiers import Floats, losses, sigmoid
from calibrant.calibration.folds import sample
from calibrant.calibration.rows import Rows
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.formulas import values

NOTHING = "(nothing)"
MOST_ROWS = 4000
Z_95 = 1.96


def ablate(design: Design, rows: Rows, costly: Mapping[str, Sequence[str]]) -> list[Ablation]:
    """`costly` has the methods that go with each thing to leave out.

    Each takes a cross-validation of its own, so an even blend of the two quickest strong candidates stands in.
    """
    if not costly:
        return []
    used = sample(rows, MOST_ROWS)
    correct, weights = rows.correct[used], rows.weights[used] / rows.weights[used].sum()
    groups = rows.frame["group_id"].filter(used).rank("dense").to_numpy()
    candidates: list[Candidate] = [fit_logistic, *([fit_boosted_trees] if used.sum() >= LABELS_FOR_TREES else [])]

    def without(methods: Sequence[str]) -> Floats:
        part = design.where(used, ~np.isin(design.owners, [SCORE_PREFIX + method for method in methods]))
        return np.asarray(np.mean([part.cross_validate(candidate) for candidate in candidates], 0))

    logits = {name: without(methods) for name, methods in {NOTHING: [], **costly}.items()}
    ablations = []
    for name, each in logits.items():
        changes = losses(each, correct) - losses(logits[NOTHING], correct)
        change = float(weights @ changes)
        error = Z_95 * float(np.linalg.norm(np.bincount(groups, weights * (changes - change))))  # by group
        ablations.append(
            Ablation(
                left_out=name,
                methods=list(costly.get(name, [])),
                auroc=values(sigmoid(each), correct).get("auroc"),
                log_loss=float(weights @ losses(each, correct)),
                loss_change=change,
                loss_change_low=change - error,
                loss_change_high=change + error,
            )
        )
    return ablations
