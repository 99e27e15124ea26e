"""Builds the table `cascades`: the accuracy and the cost of the chosen policy, and of each stage alone."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from calibrant.cascades.fitting import Questions, Run
from calibrant.cascades.policy import Policy
from calibrant.config.cascades import CHOSEN
from calibrant.metrics.intervals import mean_with_interval


def measure_cascade(
    questions: Questions, chosen: Policy, frontier: Sequence[Policy], best_stage: int, seed: int
) -> Iterator[dict[str, Any]]:
    """Yield a row for each policy on these questions, less the cascade's name, its version and the split."""
    runs = {CHOSEN: questions.run(chosen)}
    for column, stage in enumerate(questions.columns):
        asked = np.zeros(questions.costs.shape)
        asked[:, column] = 1
        runs[stage] = Run(questions.correct[:, column], questions.costs[:, column], asked, np.full(len(asked), column))
    points = []
    for policy in frontier:
        run = questions.run(policy)
        points.append(
            {"route": policy.route, "accuracy": questions.mean(run.correct), "cost": questions.mean(run.costs)}
        )
    for name, run in runs.items():
        row: dict[str, Any] = {
            "policy": name,
            "n": len(run.costs),
            "best_stage": questions.columns[best_stage],
            "asked": {stage: questions.mean(run.asked[:, column]) for column, stage in enumerate(questions.columns)},
            "frontier": points if name == CHOSEN else None,
        }
        loss = questions.correct[:, best_stage] - run.correct
        for figure, values in (("accuracy", run.correct), ("cost", run.costs), ("accuracy_loss", loss)):
            interval = mean_with_interval(values, questions.groups, questions.weights, seed)
            row |= zip((figure, f"{figure}_low", f"{figure}_high"), interval, strict=True)
        yield row
