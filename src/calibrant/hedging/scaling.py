"""Turn each answer's confidence into a Beta distribution for hedging, and calibrate its mean by Platt scaling."""

import polars as pl

from calibrant.calibration.rows import MIN_LABELS, TRAINING
from calibrant.errors import CalibrantError, suggest
from calibrant.hedging.betas import beta_from_mean
from calibrant.hedging.phrases import as_assertion
from calibrant.hedging.readers import RaterEnsemble
from calibrant.hedging.signals import Scaling, betas_from_samples, borrow_concentration, fit_platt, scale
from calibrant.hedging.tables import BETAS
from calibrant.scoring.meanings import Meanings
from calibrant.scoring.method import MethodInputs
from calibrant.steps.experiments import Experiment
from calibrant.store.warehouse import Warehouse
from calibrant.tables import ANSWER_KEY, TEXT

CALIBRATED = "calibrated"
SIGNAL_NEEDS = {
    CALIBRATED: "a calibrator, which takes 30 labelled training answers",
    "linguistic": "a rater that gives a number",
    "semantic": "samples: add semantic_entropy to methods",
    "token": "samples with log-probabilities: add semantic_entropy to methods",
}


def signal_betas(
    experiment: Experiment, inputs: MethodInputs, scores: pl.DataFrame, confidences: pl.DataFrame, raters: RaterEnsemble
) -> dict[str, pl.DataFrame]:
    """Return each answer's `alpha` and `beta`, for the signal to hedge by and for each signal to compare it with."""
    settings = experiment.project.settings.hedging
    calibrated = confidences.select(*ANSWER_KEY, method=pl.lit(CALIBRATED), answer_score="probability")
    probabilities = calibrated.vstack(scores.filter("is_probability").select(calibrated.columns))
    betas = {signal: _betas(signal, inputs, probabilities, raters) for signal in (settings.signal, *settings.compare)}
    if not betas[settings.signal]["alpha"].count():
        needs = SIGNAL_NEEDS.get(settings.signal, "scores")
        raise CalibrantError(f"There is no {settings.signal} confidence to word. It needs {needs}.")
    # A calibrated probability is only a mean. It takes its spread from a signal that has one, if there is one.
    with_spread = [betas[signal] for signal in ("semantic", "linguistic") if signal in betas]
    if CALIBRATED in betas and with_spread:
        betas[CALIBRATED] = borrow_concentration(betas[CALIBRATED], with_spread[0])
    return betas


def _betas(signal: str, inputs: MethodInputs, probabilities: pl.DataFrame, raters: RaterEnsemble) -> pl.DataFrame:
    if signal in ("semantic", "token"):
        return betas_from_samples(inputs.cached(Meanings), signal)
    if signal == "linguistic":
        # Where the whole reply was recorded, it shows the tone better than the bare answer.
        rows = inputs.answers.filter(pl.col("answer") != "")
        assertions = pl.Series([as_assertion(answer) for answer in rows["answer"]], dtype=TEXT)
        texts = rows["recorded_reply"].fill_null(assertions)
        return rows.select(ANSWER_KEY).hstack(raters.read(pl.DataFrame({"text": texts})))
    known = dict.fromkeys([*SIGNAL_NEEDS, *probabilities["method"].unique().sort()])
    if signal not in known:
        raise CalibrantError(
            f"hedging: there is no signal {signal!r} that gives probabilities. {suggest(signal, known)}"
        )
    return probabilities.filter(method=signal).select(*ANSWER_KEY, **beta_from_mean(pl.col("answer_score")))


def platt_scaled(experiment: Experiment, signal: str, rows: pl.DataFrame, held: pl.DataFrame) -> pl.DataFrame:
    """Return one signal's rows of `betas`. `held` has the keys of the labels that no fit may use."""
    scaling, scaled_by = None, None
    if experiment.project.settings.hedging.platt and signal != CALIBRATED:
        trusted = rows.filter(TRAINING).join(held, on=ANSWER_KEY, how="anti").sort(ANSWER_KEY)
        scaling = _scaling(experiment, signal, trusted)
    if scaling:
        scaled_by = experiment.dataset.platt_from or experiment.name
    described = scale(rows, scaling).with_columns(
        signal=pl.lit(signal),
        reason=pl.when(pl.col("alpha").is_null()).then(pl.lit(f"it needs {SIGNAL_NEEDS.get(signal, 'a score')}")),
        scaled_by=pl.lit(scaled_by, TEXT),
    )
    return BETAS.conform(described)


def borrowed_scalings(experiment: Experiment) -> dict[str, list[float]]:
    """Return, by signal, the slope and intercept that were fitted on the experiment that `platt_from` names."""
    source = experiment.dataset.platt_from or experiment.name
    betas = Warehouse(experiment.project.warehouse_path).scan(BETAS, source).filter(scaled_by=source)
    scalings = betas.select("signal", "slope", "intercept").unique().collect()
    return {signal: [slope, intercept] for signal, slope, intercept in scalings.rows()}


def _scaling(experiment: Experiment, signal: str, trusted: pl.DataFrame) -> Scaling | None:
    source = experiment.dataset.platt_from
    if source and source != experiment.name:
        borrowed = borrowed_scalings(experiment).get(signal)
        if not borrowed:
            raise CalibrantError(
                f"{source} has no Platt scaling of {signal} to lend. Run `calibrant hedge {source}` first."
            )
        return Scaling(*borrowed)
    scaling = fit_platt(trusted)
    if not scaling and signal == experiment.project.settings.hedging.signal:
        raise CalibrantError(
            f"Platt scaling of {signal} takes {MIN_LABELS} labelled training answers, some right and some wrong. "
            "Add labels, borrow another experiment's with platt_from, or set hedging.platt to false."
        )
    return scaling
