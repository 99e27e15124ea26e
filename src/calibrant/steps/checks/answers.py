"""Checks on model calls, answers and raw scores."""

import polars as pl

from calibrant.answers.judges import IS_UNCLEAR
from calibrant.engines.protocol import FAILURES
from calibrant.steps.checks.findings import MAX_NULL_SHARE, Finding, commonest_reason, list_reasons, of_summaries


@of_summaries(lambda calls: calls.drop_nulls("prompt").filter(pl.col("status").is_in(FAILURES)).select("reason"))
def calls_succeeded(failures: pl.LazyFrame) -> Finding:
    """No model call failed."""
    failed = failures.collect()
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


@of_summaries(lambda scores: scores.group_by("method", "reason", is_null=pl.col("score").is_null()).len())
def scores_present(counts: pl.LazyFrame) -> Finding:
    """Each method scores at least four answers in five."""
    lines = []
    for (method,), rows in sorted(counts.collect().partition_by("method", as_dict=True).items()):
        unscored = rows.filter("is_null")
        if (count := unscored["len"].sum()) > MAX_NULL_SHARE * int(rows["len"].sum()):
            reasons = (
                unscored.group_by("reason").agg(pl.col("len").sum()).sort("len", "reason", descending=[True, False])
            )
            lines.append(f"{method} has no score for {count:,} answers: {commonest_reason(reasons.head(1))}.")
    return "\n".join(lines) or None
