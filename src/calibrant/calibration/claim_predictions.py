"""Apply a calibrator to the claims of some answers."""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion, withhold
from calibrant.calibration.claim_rows import claim_rows, has_claims
from calibrant.calibration.deciding import decide_claims
from calibrant.calibration.explaining import REASONS, strongest_signals
from calibrant.calibration.rows import Rows
from calibrant.calibration.usual_fields import UsualFields, lacked_fields
from calibrant.tables import CLAIM_KEY, CLAIM_SIGNALS, CLAIMS

LACKED = "records usually have this field, and this one lacks it"


def predict_claims(
    fitted: CalibratorVersion | None, rows: Rows, claims: pl.DataFrame, *, are_new: bool, reasons: bool = False
) -> pl.DataFrame:
    """Return `claims`, which are rows of `claim_signals`, as rows of `claims`. With `reasons`, each has `signals` too.

    Unless the rows `are_new`, those that were fitted on get their out-of-fold probabilities.
    """
    of_claims = fitted.of_claims if fitted else None
    claims = _with_lacked_fields(claims, rows, fitted.probability_model.usual_fields if fitted else {})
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
    predicted = predicted.with_columns(
        fitted.probability_model.lacking_by_claim(rows, own_rows), fitted.missing_scores(rows)[own_rows.frame["parent"]]
    )
    results = results.join(withhold(predicted), on=CLAIM_KEY, how="left").sort(CLAIM_KEY)
    results = results.with_columns(decide_claims(of_claims), version=fitted.version)
    return CLAIMS.conform(results).hstack(results.select("signals") if reasons else [])


def _with_lacked_fields(claims: pl.DataFrame, rows: Rows, usual: UsualFields) -> pl.DataFrame:
    """Add a row with no text for each usual field that a record lacks, unless its gold has given it one already."""
    if not usual:
        return claims
    records = rows.frame.filter(kind="record").select("example_id", "answer").iter_rows()
    lacked = [(example_id, path) for example_id, answer in records for path in lacked_fields(answer, usual)]
    added = (
        pl.DataFrame(lacked, {"example_id": pl.String, "field": pl.String}, orient="row")
        .join(claims, on=["example_id", "field"], how="anti", maintain_order="left")
        .join(claims.group_by("example_id").len(), on="example_id", how="left", maintain_order="left")
        .with_columns(
            claim_index=pl.col("len").fill_null(0) + pl.int_range(pl.len()).over("example_id"), reason=pl.lit(LACKED)
        )
    )
    return claims.select(CLAIM_SIGNALS.schema.keys()).vstack(CLAIM_SIGNALS.conform(added))
