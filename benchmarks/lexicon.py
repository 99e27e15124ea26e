"""The shipped lexicon: its survey figures, its error on phrases that are left out, and the speed of retrieval.

Usage: python benchmarks/lexicon.py CAPPHRASE_PARQUET [--write]
`--write` saves the survey's Betas in the package.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

from calibrant.hedging.betas import GRID, MEAN, beta_from_mean, fit_beta
from calibrant.hedging.lexicon import extend, shipped_file, shipped_lexicon
from calibrant.hedging.retrieval import KEPT, SHORTLIST, retrieve

ANSWERS, IN_PLAIN_LOOP = 100_000, 100


def survey_betas(readings: pl.DataFrame) -> pl.DataFrame:
    fits = readings.group_by(surveyed_as="phrase").agg(**fit_beta(pl.col("probability") / 100), ratings=pl.len())
    return fits.with_columns(pl.col("alpha", "beta").round(4)).sort(MEAN)


def left_out_errors(survey: pl.DataFrame) -> dict[str, float]:
    hedges, errors = shipped_file("hedges.csv"), {}
    for phrase, mean in survey.select("surveyed_as", MEAN).rows():
        guesses = extend(hedges, survey.remove(surveyed_as=phrase))["mean"]
        errors[phrase] = abs(guesses.filter(hedges["surveyed_as"] == phrase).item() - mean)
    return errors


def plain_retrieval(alpha: float, beta: float, lexicon: pl.DataFrame) -> list[int]:
    shortlist = np.argsort(abs(lexicon["mean"].to_numpy() - alpha / (alpha + beta)), stable=True)[:SHORTLIST].tolist()
    target = stats.beta.cdf(GRID, alpha, beta)
    return sorted(
        shortlist, key=lambda at: abs(stats.beta.cdf(GRID, *lexicon["alpha", "beta"].row(at)) - target).mean()
    )[:KEPT]


if __name__ == "__main__":
    survey = survey_betas(pl.read_parquet(sys.argv[1]))
    if "--write" in sys.argv:
        survey.write_csv(Path(__file__).parents[1] / "src/calibrant/hedging/data/survey.csv")
    errors = left_out_errors(survey)
    print(
        f"left out in turn: mean error {np.mean([*errors.values()]):.3f}, worst", max((e, p) for p, e in errors.items())
    )
    random, lexicon = np.random.default_rng(0), shipped_lexicon()
    drawn = pl.DataFrame({"mean": random.random(ANSWERS), "concentration": random.uniform(2, 50, ANSWERS)})
    targets, start = drawn.select(**beta_from_mean(pl.col("mean"), pl.col("concentration"))), time.perf_counter()
    ours, middle = retrieve(targets, lexicon), time.perf_counter()
    plain = [plain_retrieval(*row, lexicon) for row in targets.head(IN_PLAIN_LOOP).rows()]
    print(f"{ANSWERS:,} answers: {middle - start:.1f} s; the same hedges: {ours[:IN_PLAIN_LOOP].tolist() == plain}")
    print(f"SciPy, from {IN_PLAIN_LOOP} rows: {(time.perf_counter() - middle) * ANSWERS / IN_PLAIN_LOOP:.0f} s")
