import numpy as np
import polars as pl

from calibrant.claims.certifying import certify_filter
from calibrant.claims.rows import labelled_claims


def answers(count, seed):
    """Five claims each, whose mistakes come together, and whose probabilities are too sure."""
    random = np.random.default_rng(seed)
    logits = random.normal(2.5, 1.5, (count, 5))
    correct = random.random((count, 1)) < 1 / (1 + np.exp(-logits))
    columns = {"probability": 1 / (1 + np.exp(-logits.ravel() - 1)), "correct": correct.ravel()}
    claims = pl.DataFrame({"example_id": np.arange(count).repeat(5).astype(str), "status": "ok", **columns})
    return claims.with_columns(answer_correct=pl.col("correct").all().over("example_id"))


def error(claims, threshold):
    kept = claims.filter(pl.col("probability") >= threshold)
    return kept.group_by("example_id").agg(~pl.col("correct").all())["correct"].mean()


def test_the_whole_remaining_answer_meets_the_target():
    population = answers(20_000, seed=999)
    certificates = [certify_filter(drawn := answers(600, seed), drawn, 0.1, 0.95, 600) for seed in range(60)]
    errors = [error(population, each.threshold) for each in certificates if each.threshold]
    assert error(population, 0) > 0.3
    assert len(errors) > 40
    assert sum(each > 0.1 for each in errors) <= 5
    assert np.mean(errors) > 0.06  # so it is not needlessly strict


def test_claims_of_a_wrong_answer_that_nobody_marked_count_as_wrong():
    marked = answers(2000, seed=0)
    unmarked = marked.with_columns(correct=pl.when("answer_correct").then(True))
    known, unknown = (certify_filter(each, each, 0.2, 0.95, 2000).coverage for each in (marked, unmarked))
    assert unknown < known / 2


def test_right_answers_count_only_as_much_as_wrong_ones_are_marked():
    claims = answers(4000, seed=0).with_columns(weight=pl.lit(None, pl.Float64))
    is_known = pl.col("answer_correct") | pl.col("example_id").str.contains("[01]$")
    labelled = labelled_claims(claims.with_columns(correct=pl.when(is_known).then("correct")))
    assert labelled["correct"].mean() > claims["correct"].mean() + 0.08
    assert abs(np.average(labelled["correct"], weights=labelled["weight"]) - claims["correct"].mean()) < 0.02
