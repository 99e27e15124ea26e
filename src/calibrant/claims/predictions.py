"""Apply a calibrator to the claims of some answers."""

import polars as pl

from calibrant.calibration.calibrator import LACKING, CalibratorVersion, ProbabilityModel
from calibrant.calibration.deciding import decide
from calibrant.calibration.explaining import REASONS, strongest_signals
from calibrant.calibration.missing import names_by_row
from calibrant.calibration.rows import Mask, Rows
from calibrant.claims.rows import FIELD_NAME, claim_rows
from calibrant.claims.tables import CLAIM_KEY, CLAIM_SIGNALS, CLAIMS
from calibrant.claims.usual_fields import IS_RECORD, UsualFields, lacked_fields
from calibrant.metrics.summary import ALL_CLAIMS_SLICE, FIELD_SLICE

CERTIFIED_SLICE = (FIELD_SLICE + FIELD_NAME).fill_null(ALL_CLAIMS_SLICE)
UNSPLIT = "is_unsplit"  # a column of new rows
NOT_FITTED = "no calibrator of claims has been fitted"
LACKED = "records usually have this field, and this one lacks it"


def predict_claims(
    fitted: CalibratorVersion | None,
    rows: Rows,
    claims: pl.DataFrame,
    usual: UsualFields,
    *,
    are_new: bool,
    reasons: bool = False,
) -> pl.DataFrame:
    """Return `claims`, which are rows of `claim_signals`, as rows of `claims`. With `reasons`, each has `signals` too.

    Unless the rows `are_new`, those that were fitted on get their out-of-fold probabilities.
    """
    of_claims = fitted.parts.get(CLAIMS.name) if fitted else None
    answers = rows.frame.select("example_id", "split", "status", "system", answer_reason="reason")
    results = _with_lacked_fields(claims, rows, usual).drop("signals").join(answers, on="example_id")
    if not (fitted and of_claims and rows.has_claims):
        results = CLAIMS.conform(results.with_columns(decision=pl.lit("escalate"), decision_reason=pl.lit(NOT_FITTED)))
        return results.with_columns(signals=pl.lit(None, REASONS["signals"])) if reasons else results
    own_rows, model = claim_rows(rows), of_claims.probability_model
    probabilities = (
        model.apply(own_rows)["probability"].to_numpy() if are_new else of_claims.held_out_probabilities(own_rows)
    )
    lacking = lacking_by_claim(fitted.probability_model, model, rows, own_rows)
    predicted = own_rows.frame.select(
        "example_id",
        lacking,
        fitted.missing_scores(rows)[own_rows.frame["parent"]],
        claim_index="answer_index",
        probability=pl.Series(probabilities),
        percentile=of_claims.percentiles(probabilities, own_rows, lacking),
        probability_partly_right=0.0,
        signals=pl.Series(strongest_signals(model, own_rows), dtype=REASONS["signals"]) if reasons else None,
    )
    results = results.join(of_claims.withhold(predicted), on=CLAIM_KEY, how="left").sort(CLAIM_KEY)
    # The decider's `reason` is that of the answer's status, and the table's is the claim's own.
    decided = results.with_columns(reason="answer_reason").select(decide(of_claims, CERTIFIED_SLICE))
    results = results.with_columns(*decided, version=fitted.version)
    return CLAIMS.conform(results).hstack(results.select("signals") if reasons else [])


def lacking_by_claim(
    of_answers: ProbabilityModel, of_claims: ProbabilityModel, answers: Rows, claims: Rows
) -> pl.Series:
    """Name the needed inputs that each claim lacks. It reads its answer's inputs, but no other claim's."""
    parents = claims.frame["parent"].to_numpy()
    inherited = of_answers.lacking_masks(answers) | unsplit(answers)
    masks = {name: mask[parents] for name, mask in inherited.items()} | of_claims.lacking_masks(claims)
    return names_by_row(masks, len(claims)).alias(LACKING)


def unsplit(answers: Rows) -> dict[str, Mask]:
    """Return the answers that lack their claims, where a model made those of the training rows."""
    return {"claims": answers.frame[UNSPLIT].to_numpy()} if UNSPLIT in answers.frame else {}


def _with_lacked_fields(claims: pl.DataFrame, rows: Rows, usual: UsualFields) -> pl.DataFrame:
    """Add a row with no text for each usual field that a record lacks, unless its gold has given it one already."""
    if not usual:
        return claims
    records = rows.frame.filter(IS_RECORD).select("example_id", "answer").iter_rows()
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
