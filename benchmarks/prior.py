"""Learn the prior from public data, and measure it on tasks that it was learnt without.

Usage: python benchmarks/prior.py DATA_FOLDER PROJECT run|learn|answers|claims

`run` makes PROJECT, and must come first. `learn` writes the prior that is shipped. `answers` and `claims` measure.
The prior is learnt on training rows alone, and measured on test rows.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from calibrant.calibration.calibrator import ProbabilityModel
from calibrant.calibration.ceilings import with_ceilings
from calibrant.calibration.fitting import rank_without_labels
from calibrant.calibration.prior import Prior, rank_by_prior
from calibrant.calibration.rows import TRAINING, Rows
from calibrant.calibration.signals import NormalScore
from calibrant.claims.fitting import rank_claims
from calibrant.claims.rows import ANSWER_PREFIX, FLAWS, claim_rows, with_claim_scores
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.audit import LABELLED
from calibrant.store.warehouse import Warehouse
from calibrant.values.texts import canonical_texts
from measuring import run_project
from recorded import fit, is_split, mask_of, probabilities

DATA, PROJECT = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
SPREAD_POWER = 0.5  # chosen among 0, 0.5 and 1 on the training rows of the recorded files
SIZES, DRAWS, TRAFFIC = (0, 10, 30, 100, 300, 2000), 10, 2000
RECORDED = {
    path.stem: path for task in ("boolq", "mmlu_pro", "nq") for path in sorted(DATA.glob(f"recorded/{task}__*"))
}


class Collection(NamedTuple):
    """One model's answers to a task, or their claims. A name such as `nq__samples` starts with its task."""

    name: str
    rows: Rows

    @property
    def task(self) -> str:
        return self.name.partition("__")[0]


def run() -> None:
    def read(name: str) -> pl.DataFrame:
        return pl.read_parquet(DATA / f"{name}.parquet")

    frames = {
        "nq__samples": read("recorded/samples_nq__gpt-3.5"),
        "mmlu_pro__reasoning": read("reasoning/mmlu__r1-distill-70b").drop("answer").rename({"response": "answer"}),
        "wikibio": read("long/wikibio").drop_nulls("samples"),
        "trials": read("long/extraction_trials").drop("correct"),
        **{task: rows for (task,), rows in read("long/ragtruth").partition_by("category", as_dict=True).items()},
    }
    PROJECT.mkdir(parents=True, exist_ok=True)
    for name, rows in frames.items():
        rows.write_parquet(PROJECT / f"{name}.parquet")
    paths = RECORDED | {name: f"{name}.parquet" for name in frames}
    print(run_project(PROJECT, datasets={name: {"path": path} for name, path in paths.items()}))


@cache
def collections() -> list[Collection]:
    warehouse = Warehouse(PROJECT / "warehouse")
    return [
        Collection(name, Rows.read(partial(warehouse.read, experiment=name), with_adapter=False))
        for name in warehouse.experiments()
    ]


def learn(training: list[Collection], spread_power: float = 0) -> Prior:
    """Each figure is a mean over the tasks, so that a large one does not rule."""
    by_method, medians = defaultdict(list), []
    for each in training:
        own = dict(validities(each.rows))
        medians.append((each.task, float(np.median([*own.values()]))))
        for method, validity in own.items():
            by_method[method].append((each.task, validity))
    means = {name: mean_by_task(found) for name, found in sorted(by_method.items())}
    prior = Prior(
        validities=means, usual_validity=mean_by_task(medians), spread_power=spread_power, slope=1, intercept=0
    )
    slopes, intercepts = [], []
    for each in training:
        ranking = rank_by_prior(each.rows, list(prior.validities), prior)
        if ranking.weights.any():
            fitted = LogisticRegression().fit(ranking.logits(each.rows)[:, None], each.rows.correct)
            slopes.append((each.task, fitted.coef_.item()))
            intercepts.append((each.task, fitted.intercept_.item()))
    return prior.model_copy(update={"slope": mean_by_task(slopes), "intercept": mean_by_task(intercepts)})


def validities(rows: Rows) -> Iterator[tuple[str, float]]:
    for method in (name for name in rows.methods if not name.startswith(ANSWER_PREFIX)):
        scores = NormalScore.fit(rows, SCORE_PREFIX + method).of(rows)[:, 0]
        scores, correct = scores[~np.isnan(scores)], rows.correct[~np.isnan(scores)]
        if scores.std() > 1e-9 and correct.std():
            yield method, np.cov(scores, correct)[0, 1] / scores.std() / norm.pdf(norm.ppf(correct.mean()))


def mean_by_task(found: list[tuple[str, float]]) -> float:
    by_task = pl.DataFrame(found, ["task", "value"], orient="row").group_by("task").mean()
    return round(by_task["value"].mean(), 2)


def claim_ranker(traffic: Rows, prior: Prior) -> ProbabilityModel:
    claims = claim_rows(traffic)
    ranker = rank_without_labels(claims, rank_claims(claims, prior))
    return with_ceilings(ranker, ranker.rows, np.empty(0, int), FLAWS).probability_model


def scored_by_claim(rows: Rows, traffic: Rows, prior: Prior) -> Rows:
    if not rows.has_claims:
        return rows
    claims = claim_rows(rows)
    return with_claim_scores(rows, claims, claim_ranker(traffic, prior).apply(claims)["probability"].to_numpy())


@cache
def priors(without: str | None = None) -> dict[str, Prior]:
    training = [Collection(each.name, each.rows.where(TRAINING)) for each in collections() if each.task != without]
    of_claims = learn(
        [Collection(name, claim_rows(rows).where(LABELLED)) for name, rows in training if rows.has_claims]
    )
    of_answers = learn(
        [Collection(name, scored_by_claim(rows, rows, of_claims)) for name, rows in training], SPREAD_POWER
    )
    recorded = [each for each in training if each.name in RECORDED]
    pairs = [(one, other) for one in recorded for other in recorded if one.task == other.task and one is not other]
    agreement = mean_by_task([(one.task, worth_of_agreement(one.rows, other.rows, of_answers)) for one, other in pairs])
    return {"answers": of_answers.model_copy(update={"agreement": agreement}), "claims": of_claims}


def worth_of_agreement(rows: Rows, others: Rows, prior: Prior) -> float:
    own, theirs = (
        each.frame.select("question", "correct", said=canonical_texts(each.text("answer"))) for each in (rows, others)
    )
    own = own.with_columns(logit=rank_by_prior(rows, rows.methods, prior).logits(rows))
    both = own.join(theirs.unique("question"), on="question").drop_nulls()
    inputs = both.select("logit", agrees=pl.col("said") == pl.col("said_right"))
    return LogisticRegression().fit(inputs.to_numpy(), both["correct"]).coef_[0, 1]


def write() -> None:
    learnt = {unit: prior.model_dump(exclude_defaults=True) for unit, prior in priors().items()}
    Path(str(files("calibrant.calibration") / "data" / "prior.json")).write_text(json.dumps(learnt, indent=1) + "\n")


def draw(rows: Rows, prior: Prior, seed: int) -> Iterator[dict[str, float]]:
    """Label more and more of some traffic, and measure each fit."""
    test, train = rows.where(is_split(rows, "test")), np.flatnonzero(is_split(rows, "train"))
    order = np.random.default_rng(seed).permutation(train)
    traffic = rows.where(mask_of(order[:TRAFFIC], len(rows)))
    for size in SIZES:
        if size:
            predicted = probabilities(fit(rows.where(mask_of(order[:size], len(rows))), traffic, prior), test)
        else:
            predicted = rank_by_prior(traffic, traffic.methods, prior).logits(test)
        loss = log_loss(test.correct, predicted) if size else None
        yield {"labels": size, "auroc": roc_auc_score(test.correct, predicted), "log_loss": loss}


def answers() -> None:
    results, untuned = [], []
    for each in (each for each in collections() if each.name in RECORDED):
        prior, test = priors(each.task)["answers"], each.rows.where(is_split(each.rows, "test"))
        results += [{"file": each.name, **row} for seed in range(DRAWS) for row in draw(each.rows, prior, seed)]
        # Until it is tuned, uqlm's ensemble is the plain mean of its scorers.
        mean = test.frame.select(pl.mean_horizontal(test.score_columns).fill_null(0.5)).to_series()
        untuned.append(roc_auc_score(test.correct, mean))
    table = pl.DataFrame(results, infer_schema_length=None)
    summary = table.group_by("labels").agg(pl.col("auroc", "log_loss").mean(), worst_auroc=pl.col("auroc").min())
    with pl.Config(float_precision=4, tbl_cols=-1):
        print(table.pivot("labels", index="file", values="auroc", aggregate_function="mean"), summary.sort("labels"))
    print(f"The mean of the raw scores: {np.mean(untuned):.4f}")
    samples = next(each.rows for each in collections() if each.name == "nq__samples")
    logits = rank_by_prior(samples, samples.methods, priors("nq")["answers"]).logits(samples)
    print(f"All {len(samples)} answers with samples, with no labels: {roc_auc_score(samples.correct, logits):.3f}")


def claims() -> None:
    for each in (each for each in collections() if each.rows.has_claims):
        prior, traffic = priors(each.task), each.rows.where(is_split(each.rows, "train"))
        test = each.rows.where(LABELLED & (pl.col("split") == "test"))
        own = claim_rows(test).where(LABELLED)
        by_claim = claim_ranker(traffic, prior["claims"]).apply(own)["probability"]
        test, traffic = (scored_by_claim(rows, traffic, prior["claims"]) for rows in (test, traffic))
        by_answer = rank_by_prior(traffic, traffic.methods, prior["answers"]).logits(test)
        print(
            f"{each.name}: {roc_auc_score(own.correct, by_claim):.3f} on {len(own):,} claims, "
            f"{roc_auc_score(test.correct, by_answer):.3f} on {len(test):,} answers"
        )


if __name__ == "__main__":
    {"run": run, "learn": write, "answers": answers, "claims": claims}[sys.argv[3]]()
