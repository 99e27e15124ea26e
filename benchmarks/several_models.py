"""Second opinions and cascades, on recorded answers.

Usage: python benchmarks/several_models.py opinions PROJECT FILE...    files named DATASET__MODEL, two for each dataset
       python benchmarks/several_models.py cascades PROJECT FILE [SPLITS] [train]

With `train`, the cascades' splits are drawn from the file's training rows alone.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from calibrant import tables
from calibrant.calibration.champion import find_champion
from calibrant.cascades.fitting import Fitter, Questions, choose
from calibrant.cascades.joining import line_up
from calibrant.config import Judge
from calibrant.config.cascades import Cascade
from calibrant.metrics.formulas import values
from calibrant.opinions.value import expected_gains
from calibrant.store.warehouse import Warehouse
from measuring import run_project
from recorded import experiments, fit, probabilities

ALLOWANCE = 0.01
ROUTES = (("gpt-4o-mini", "gpt-4o"), ("llama3.1-8b", "llama3.1-70b", "llama3.1-405b"))
BASELINE_ALLOWANCES = np.arange(-0.005, 0.05, 0.0025)


def opinions(project: str, *files: str) -> None:
    paths = {Path(file).stem: Path(file).resolve() for file in files}
    paired = {
        one: [other for other in paths if other != one and other.split("__")[0] == one.split("__")[0]] for one in paths
    }
    run_project(
        project, datasets={name: {"path": path, "second_opinions": paired[name]} for name, path in paths.items()}
    )
    warehouse, results = Warehouse(Path(project) / "warehouse"), []
    for name in paths:
        champion = find_champion(warehouse, warehouse.read(tables.CALIBRATORS, name))
        rows = warehouse.read(tables.CONFIDENCES, name).join(warehouse.read(tables.ANSWERS, name), on=tables.ANSWER_KEY)
        test = rows.filter(split="test").drop_nulls("probability")
        informed, alone, correct = (
            test[column].to_numpy() for column in ("probability", "probability_alone", "correct")
        )
        # The cost of an opinion is set so that a little under half of the training rows are worth one.
        price = np.quantile(expected_gains(champion, champion.training_record.out_of_fold["probability_alone"]), 0.53)
        asked = expected_gains(champion, alone) > price
        never, always, where_worth_it = (
            np.where(probability >= 0.5, 2 * ~correct, 1).mean()
            for probability in (alone, informed, np.where(asked, informed, alone))
        )
        figures = {
            f"{metric} {label}": values(probability, correct)[metric]
            for label, probability in (("alone", alone), ("informed", informed))
            for metric in ("auroc", "ece")
        }
        results.append(
            {
                "file": name,
                **figures,
                "asked": asked.mean(),
                "gain": never - always,
                "gain kept": never - where_worth_it,
            }
        )
    table = pl.DataFrame(results)
    with pl.Config(float_precision=4, tbl_rows=-1, tbl_width_chars=200, fmt_str_lengths=50):
        print(pl.concat([table, table.mean()], how="vertical_relaxed"))


def threshold_policies(
    scores: np.ndarray, correct: np.ndarray, costs: np.ndarray, cuts: list[np.ndarray]
) -> np.ndarray:
    """The accuracy and the cost of every choice of raw scores from which a stage's answer is given."""
    results = []
    for thresholds in product(*cuts):
        last = (scores >= [*thresholds, -np.inf]).argmax(axis=1)
        results.append(
            (correct[np.arange(len(last)), last].mean(), costs.cumsum(axis=1)[np.arange(len(last)), last].mean())
        )
    return np.array(results)


def one_split(stages: dict, is_test: np.ndarray) -> tuple[list[float], np.ndarray]:
    """Return our loss and cost on the test rows, and the baseline's for each allowance."""
    frames = {}
    for name, rows in stages.items():
        fitted, held_out = fit(rows.where(~is_test)), np.empty(len(rows))
        held_out[~is_test], held_out[is_test] = (
            fitted.out_of_fold["probability"],
            probabilities(fitted, rows.where(is_test)),
        )
        frames[name] = rows.frame.with_columns(probability=held_out)
    correct, costs, scores = (
        np.column_stack([frame[column].to_numpy() for frame in frames.values()]).astype(float)
        for column in ("correct", "cost", "score_token")
    )

    def questions(used: np.ndarray) -> Questions:
        part = {name: frame.filter(used) for name, frame in frames.items()}
        answers = line_up(next(iter(part.values())), part, Judge(), nli_model=None)
        return Questions(answers, correct[used], costs[used], np.ones(used.sum()), np.arange(used.sum()), None)

    train, test = questions(~is_test), questions(is_test)
    run = test.run(choose(Fitter(train).candidates(), Cascade(stages=list(stages), max_accuracy_loss=ALLOWANCE)).policy)
    best, dearest = test.correct[:, train.best_stage].mean(), test.costs[:, -1].mean()
    cuts = [np.append(np.quantile(column, np.linspace(0, 1, 41)), np.inf) for column in scores[~is_test].T[:-1]]
    tuned, measured = (
        threshold_policies(scores[used], correct[used], costs[used], cuts) for used in (~is_test, is_test)
    )
    losses = train.correct[:, train.best_stage].mean() - tuned[:, 0]
    picks = [
        np.argmin(np.where(losses <= max(each, losses.min()), tuned[:, 1], np.inf)) for each in BASELINE_ALLOWANCES
    ]
    baseline = np.column_stack([best - measured[picks, 0], measured[picks, 1] / dearest])
    return [best - run.correct.mean(), run.costs.mean() / dearest], baseline


def cascades(project: str, file: str, splits: str = "20", only: str | None = None) -> None:
    """Each split fits every stage's calibrator anew, and then the cascade."""
    rows = pl.read_parquet(file).with_columns(id="group", cost="cost_usd")
    rows = rows.filter(split=only) if only else rows
    Path(project).mkdir(parents=True, exist_ok=True)
    datasets = {}
    for task, model in product(("mmlu", "triviaqa"), (model for route in ROUTES for model in route)):
        # No split is fitted here: the run only reads and embeds the rows.
        own = rows.filter(category=task, model=model).with_columns(split=pl.lit("test"))
        own.write_parquet(Path(project) / f"{task}_{model}.parquet")
        datasets[f"{task}_{model}"] = {"path": f"{task}_{model}.parquet"}
    run_project(project, datasets=datasets)
    stored = dict(experiments(project))
    for task, route in product(("mmlu", "triviaqa"), ROUTES):
        stages = {model: stored[f"{task}_{model}"] for model in route}
        shared = set.intersection(*(set(stage.frame["example_id"]) for stage in stages.values()))
        stages = {name: stage.where(pl.col("example_id").is_in(list(shared))) for name, stage in stages.items()}
        results = [
            one_split(stages, np.random.default_rng(seed).random(len(shared)) < 0.3) for seed in range(int(splits))
        ]
        (loss, cost), curve = (np.mean(part, axis=0) for part in zip(*results, strict=True))
        own_loss, own_cost = curve[np.argmin(abs(BASELINE_ALLOWANCES - ALLOWANCE))]
        # The baseline is given the best of its curve: the least cost at each loss or below.
        ordered = curve[np.argsort(curve[:, 0])]
        equal_cost = np.interp(loss, ordered[:, 0], np.minimum.accumulate(ordered[:, 1]))
        print(
            f"{task}, {' > '.join(route)}: loses {100 * loss:.2f} points at {cost:.1%} of the cost. Thresholds lose "
            f"{100 * own_loss:.2f} at {own_cost:.1%}, and cost {equal_cost:.1%} at our accuracy: "
            f"{1 - cost / equal_cost:.0%} saved",
            flush=True,
        )


if __name__ == "__main__":
    {"opinions": opinions, "cascades": cascades}[sys.argv[1]](*sys.argv[2:])
