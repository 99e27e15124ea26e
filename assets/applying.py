"""What the champion makes of the experiment's rows, and how good that is."""

import polars as pl

from calibrant import tables
from calibrant.assets.table_asset import Step, table_asset
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.champion import find_champion
from calibrant.calibration.confidences import compute_confidences, first_probabilities, trained_results
from calibrant.calibration.rows import Rows
from calibrant.metrics.summary import summarise
from calibrant.scoring.registry import find_methods
from calibrant.scoring.scores import to_score_rows
from calibrant.steps.calibrator_inputs import savings
from calibrant.steps.hedging import measured_betas


def _usable_champion(step: Step, calibrators: pl.DataFrame, examples: pl.DataFrame) -> CalibratorVersion | None:
    champion = find_champion(step.warehouse, calibrators)
    if champion and (problem := champion.inputs.mismatch(examples, step.settings.encoder)):
        step.note = f"There are no confidences: {problem} Restore that, or add labels."
        return None
    return champion


@table_asset(tables.TRAINED_SCORES)
def trained_scores(step: Step, calibrators: pl.DataFrame, **inputs: pl.DataFrame) -> pl.DataFrame:
    champion = _usable_champion(step, calibrators, inputs["examples"])
    if not (champion and champion.trained):
        return tables.TRAINED_SCORES.empty()
    rows, answers = Rows.of(**inputs), inputs["answers"].join(inputs["examples"], on="example_id")
    return pl.concat(
        to_score_rows(trained_results(champion, rows, method.name), method, answers, inputs["generations"])
        for method in find_methods(champion.trained)
        if method.name in champion.trained
    )


@table_asset(tables.CONFIDENCES)
def confidences(step: Step, calibrators: pl.DataFrame, arrivals: pl.DataFrame, **inputs: pl.DataFrame) -> pl.DataFrame:
    champion = _usable_champion(step, calibrators, inputs["examples"])
    if not champion:
        return tables.CONFIDENCES.empty()
    firsts = first_probabilities(arrivals, step.stored(tables.CONFIDENCES))
    return compute_confidences(champion, Rows.of(**inputs), inputs["examples"], inputs["answers"], firsts)


@table_asset(tables.THRESHOLDS)
def thresholds(step: Step, calibrators: pl.DataFrame) -> pl.DataFrame:
    earlier = step.stored(tables.THRESHOLDS)
    if not (champion := find_champion(step.warehouse, calibrators)):
        return earlier
    rows = [
        {**dict(each), "version": champion.version, "in_use": not at} for at, each in enumerate(champion.certificates)
    ]
    return earlier.remove(version=champion.version).vstack(pl.DataFrame(rows, tables.THRESHOLDS.schema))


@table_asset(tables.ABLATIONS)
def ablations(step: Step, calibrators: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    champion = find_champion(step.warehouse, calibrators)
    rows = [{**dict(each), "version": champion.version} for each in champion.ablations] if champion else []
    return pl.DataFrame(rows, tables.ABLATIONS.schema).update(savings(generations), on="left_out")


def _plots(step: Step, metrics: pl.DataFrame | None) -> dict[str, str]:
    from calibrant.report.pictures import main_plots  # the charting library takes a while to import

    try:
        return main_plots(step.warehouse, step.experiment.name, metrics)
    except ValueError as error:  # which is how the renderer fails. A picture is not worth the night's metrics
        step.context.log.warning(f"The plots could not be drawn: {error}")
        return {}


@table_asset(tables.METRICS, illustrate=_plots)
def metrics(step: Step, **inputs: pl.DataFrame) -> pl.DataFrame:
    scores = pl.concat(inputs.pop(name) for name in ("scores", "trained_scores", "doubt_scores"))
    betas = measured_betas(step.stored(tables.BETAS), step.stored(tables.REWRITES), inputs["answers"])
    return summarise(**inputs, scores=scores, betas=betas, seed=step.settings.seed)
