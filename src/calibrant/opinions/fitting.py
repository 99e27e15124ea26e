"""Fit the calibrator's stage of second opinions: one small blend for each set of opinions that a row may come with."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from calibrant.calibration.ablation import compare_losses
from calibrant.calibration.blending import DesignMatrix, stack
from calibrant.calibration.calibrator import ALONE, Certificate, CrossValidatedModel
from calibrant.calibration.candidates import (
    MIN_LABELS_FOR_TREES,
    PRIOR,
    Candidate,
    TrainingSet,
    fit_boosted_trees,
    fit_from_prior,
    fit_logistic,
)
from calibrant.calibration.classifiers import Blend, Floats, Linear, log_losses, logit, sigmoid
from calibrant.calibration.fit_plan import FitJob, FitRest
from calibrant.calibration.fitting import scaling_rows
from calibrant.calibration.folds import Folds, same_for_all_folds
from calibrant.calibration.prior import shipped_prior
from calibrant.calibration.rows import FEW_LABELS, Rows, why_not_fittable
from calibrant.calibration.shrinking import MIDDLING, Start
from calibrant.calibration.signals import NumericSignal
from calibrant.calibration.thresholds import certify_targets
from calibrant.datasets.layout import OPINION_PREFIX, SCORE_PREFIX
from calibrant.metrics.summary import WITHOUT_OPINIONS_SLICE
from calibrant.opinions.model import MAJORITY, OWN_LOGIT, OpinionModel, has_opinions, opinion_features
from calibrant.opinions.stage import OpinionStage

MAX_OPINIONS_FOR_ALL_SETS = 3  # with more, only single opinions, all of them, and all but one get a model


def fit_stage(fit_rest: FitRest, job: FitJob, training: Rows, traffic: Rows) -> CrossValidatedModel:
    """Fit the rest of the calibrator and then, if enough rows have opinions, the stage that reads them."""
    fit = fit_rest(training, traffic)
    if job.plan.is_published or not (training or traffic).opinions:
        return fit
    if not len(training):
        stage = OpinionStage(models=[_unfitted(names, traffic) for names in _sets_of(traffic.opinions)])
        ranker = fit.probability_model.with_stage(stage)
        return fit._replace(probability_model=ranker, out_of_fold=ranker.apply(training))
    rows, folds, seed = fit.rows, job.folds, job.plan.seed
    alone = logit(fit.out_of_fold["probability"].to_numpy())
    own_scores = [signal for signal in fit.probability_model.signals if isinstance(signal, NumericSignal)]
    models: list[OpinionModel] = []
    logits: list[Floats] = []  # out of fold, for each model; NaN for a row that lacks one of its opinions
    for names in _sets_of(rows.opinions):
        used = has_opinions(rows, names)
        if why_not_fittable(rows.where(used)):
            continue
        fitted, own_logits = _fit_set(names, rows.where(used), alone[used], own_scores, folds[used], seed)
        models.append(fitted)
        logits.append(np.full(len(rows), np.nan))
        logits[-1][used] = own_logits
    if not models:
        return fit

    def combined(without: str | None) -> Floats:
        result = alone
        for model, own in reversed(list(zip(models, logits, strict=True))):
            result = result if without in model.names else np.where(np.isnan(own), result, own)
        return result

    ablations = [
        compare_losses(OPINION_PREFIX + name, [], combined(name), combined(None), rows)
        for name in sorted({name for model in models for name in model.names})
    ]
    right = pl.lit(sigmoid(combined(None)))
    out_of_fold = fit.out_of_fold.with_columns(
        pl.col("probability_partly_right", "probability_wrong") * (1 - right) / (1 - pl.col("probability")),
        pl.col("probability").alias(ALONE),
        probability=right,
    )
    informed = fit._replace(
        probability_model=fit.probability_model.with_stage(OpinionStage(models=models)),
        out_of_fold=out_of_fold,
        ablations=[*fit.ablations, *ablations],
    )
    return informed._replace(certificates=_certify(informed, fit, models[0].names, job))


def _certify(
    informed: CrossValidatedModel, alone: CrossValidatedModel, names: list[str], job: FitJob
) -> list[Certificate]:
    """Certify the rows that have all the opinions, and then every row as it would be without any."""
    holdout, plan = job.rows.holdout, job.plan
    has_all = has_opinions(informed.rows, names)
    informed = informed._replace(rows=informed.rows.where(has_all), out_of_fold=informed.out_of_fold.filter(has_all))
    with_all = certify_targets(informed, holdout.where(has_opinions(holdout, names)), plan.decisions, plan.holdout_only)
    without = certify_targets(alone, holdout, plan.decisions, plan.holdout_only)
    return [
        *with_all,
        *(
            each.model_copy(update={"slice": ", ".join(filter(None, [WITHOUT_OPINIONS_SLICE, each.slice]))})
            for each in without
        ),
    ]


def _sets_of(names: Sequence[str]) -> list[list[str]]:
    """Return the sets of opinions to fit for, largest first."""
    count = len(names)
    sizes = range(count, 0, -1) if count <= MAX_OPINIONS_FOR_ALL_SETS else (count, count - 1, 1)
    return [list(chosen) for size in sizes for chosen in combinations(names, size)]


def _fit_set(
    names: list[str], rows: Rows, alone: Floats, own_scores: list[NumericSignal], folds: Folds, seed: int
) -> tuple[OpinionModel, Floats]:
    """Return the model with its out-of-fold logits. If the opinions do not help, it leaves the logits as they are."""
    prefixes = tuple(f"{OPINION_PREFIX}{name}:{SCORE_PREFIX}" for name in names)
    their_scores = [column.name for column in rows.frame if column.name.startswith(prefixes) and column.count()]
    scores = [*(NumericSignal.fit(rows, name) for name in their_scores), *own_scores]
    features = opinion_features(rows, alone, names, scores)
    data = TrainingSet(features, rows.correct, rows.fit_weights, seed=seed, start=_start(features))
    design = DesignMatrix(same_for_all_folds(features, folds), folds, data, features.mean(axis=0), [])
    candidates: dict[str, Candidate] = {PRIOR: fit_from_prior}
    if len(rows) >= MIN_LABELS_FOR_TREES:
        candidates |= {"logistic": partial(fit_logistic, inverse_penalty=0.3), "boosted_trees": fit_boosted_trees}
    blend, blended, _ = stack(design, candidates, scaling_rows(rows))
    harm = data.weights @ (log_losses(blended, data.correct) - log_losses(alone, data.correct))
    if harm >= 0 and len(rows) >= FEW_LABELS:
        unchanged = Linear(weights=np.eye(features.shape[1])[0], intercept=0)
        blend, blended = Blend(classifiers={"alone": unchanged}, weights={"alone": 1}, intercept=0), alone
    return OpinionModel(names=names, scores=scores, blend=blend), blended


def _unfitted(names: list[str], traffic: Rows) -> OpinionModel:
    """Return the model as the prior has it, before any label."""
    rows = traffic.where(has_opinions(traffic, names))
    start = _start(opinion_features(rows, np.zeros(len(rows)), names, []))
    classifier = Linear(weights=start.weights, intercept=start.intercept)
    return OpinionModel(
        names=names, scores=[], blend=Blend(classifiers={PRIOR: classifier}, weights={PRIOR: 1}, intercept=0)
    )


def _start(features: Floats) -> Start:
    """The logit stays as it is where opinions agree as often as usual, and rises with their agreement."""
    weights = np.zeros(features.shape[1])
    weights[[OWN_LOGIT, MAJORITY]] = 1, shipped_prior("answers").agreement
    usual_agreement = features[:, MAJORITY].sum() / max(len(features), 1)
    return Start(weights, np.full(len(weights), MIDDLING), -weights[MAJORITY] * usual_agreement)
