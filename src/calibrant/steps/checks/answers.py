"""Checks on model calls, answers and raw scores."""

import polars as pl

from calibrant.answers.judges import IS_UNCLEAR
from calibrant.engines.protocol import FAILURES
from calibrant.steps.checks.findings import MAX_NULL_SHARE, Finding, commonest_reason, list_reasons


def calls_succeeded(generations: pl.LazyFrame) -> Finding:
    """No model call failed."""
    made = generations.drop_nulls("prompt")
    failed = made.filter(pl.col("status").is_in(FAILURES)).select("reason").collect()
    if failed.is_empty():
        return None
    reason = commonest_reason(failed)
    return f"{failed.height:,} calls failed ({reason}). `calibrant run --retry-failed` tries them again."


def parameters_accepted(generations: pl.LazyFrame) -> Finding:
    """The server accepted every parameter."""
    names = generations.select(pl.col("dropped").explode().drop_nulls().unique().sort()).collect()["dropped"]
    return f"The server refuses {' and '.join(names)}, so calls went without." if len(names) else None


def questions_answered(answers: pl.LazyFrame) -> Finding:
    """Every reply gave an answer."""
    rows = answers.select("status", "reason").collect()
    missing = rows.filter(pl.col("status") != "ok")
    if missing.is_empty():
        return None
    return f"{missing.height:,} of {rows.height:,} questions got no answer: {list_reasons(missing)}."


def answers_judged(answers: pl.LazyFrame) -> Finding:
    """The judge was clear about every answer."""
    rows = answers.filter(IS_UNCLEAR).collect()
    if rows.is_empty():
        return None
    return f"{rows.height:,} answers could not be judged: {list_reasons(rows)}. The view `failures` lists them."


def probabilities_valid(rows: pl.LazyFrame) -> Finding:
    """Every probability lies between 0 and 1."""
    column = "probability" if "probability" in rows.collect_schema() else "score"
    count = rows.select((~pl.col(column).is_between(0, 1)).sum()).collect().item()
    return f"{count:,} rows have a {column} outside 0 to 1." if count else None


def scores_present(scores: pl.LazyFrame) -> Finding:
    """Each method scores at least four answers in five."""
    is_null = pl.col("score").is_null()
    often_null = is_null.mean().over("method") > MAX_NULL_SHARE
    unscored = scores.select("method", "score", "reason").filter(often_null, is_null).collect()
    lines = [
        f"{method} has no score for {rows.height:,} answers: {commonest_reason(rows)}."
        for (method,), rows in sorted(unscored.partition_by("method", as_dict=True).items())
    ]
    return "\n".join(lines) or None
