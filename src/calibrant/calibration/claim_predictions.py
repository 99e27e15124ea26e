"""Apply a calibrator to the claims of some answers."""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.claim_rows import FIELD_NAME, claim_rows, has_claims
from calibrant.calibration.explaining import REASONS, strongest_signals
from calibrant.calibration.rows import Rows
from calibrant.metrics.summary import ALL_CLAIMS_SLICE, FIELD_SLICE
from calibrant.tables import CLAIM_KEY, CLAIMS, NUMBER

PROBABILITY = pl.col("probability")


def predict_claims(
    fitted: CalibratorVersion | None, rows: Rows, claims: pl.DataFrame, *, are_new: bool, reasons: bool = False
) -> pl.DataFrame:
    """Return `claims`, which are rows of `claim_signals`, as rows of `claims`. With `reasons`, each has `signals` too.

    Unless the rows `are_new`, those that were fitted on get their out-of-fold probabilities.
    """
    of_claims = fitted.of_claims if fitted else None
    results = claims.drop("signals").join(rows.frame.select("example_id", "split", "status", "system"), on="example_id")
    if not (fitted and of_claims and has_claims(rows)):
        results = CLAIMS.conform(results.with_columns(decision=pl.lit("escalate")))
        return results.with_columns(signals=pl.lit(None, REASONS["signals"])) if reasons else results
    own_rows, model = claim_rows(rows), of_claims.probability_model
    probabilities = model.apply(own_rows)["probability"] if are_new else of_claims.held_out_probabilities(own_rows)
    predicted = own_rows.frame.select("example_id", claim_index="answer_index", probability=pl.Series(probabilities))
    if reasons:
        predicted = predicted.with_columns(
            signals=pl.Series(strongest_signals(model, own_rows), dtype=REASONS["signals"])
        )
    results = results.join(fitted.withhold(predicted, rows), on=CLAIM_KEY, how="left").sort(CLAIM_KEY)
    results = results.with_columns(_decision(of_claims), version=fitted.version)
    return CLAIMS.conform(results).hstack(results.select("signals") if reasons else [])


def _decision(fitted: CalibratorVersion) -> pl.Expr:
    """Keep a claim by its filter's threshold, or its field's, or else by the lower expected cost."""
    settings = fitted.decisions
    if settings.target_error:
        in_use = [each for each in fitted.certificates_in_force if each.target_error == settings.target_error]
        thresholds = {each.slice: each.threshold for each in in_use}
        own_slice = (FIELD_SLICE + FIELD_NAME).fill_null(ALL_CLAIMS_SLICE)
        is_kept = own_slice.replace_strict(thresholds, default=None, return_dtype=NUMBER) <= PROBABILITY
        is_kept &= fitted.is_covered_system()
    else:
        is_kept = (1 - PROBABILITY) * settings.wrong_cost <= settings.escalation_cost
    is_kept &= pl.col("status") == "ok"
    return pl.when(is_kept).then(pl.lit("answer")).otherwise(pl.lit("escalate")).alias("decision")
