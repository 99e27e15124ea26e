"""Line up the answers that a cascade's stages gave to the same questions."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import polars as pl

from calibrant.answers.agreement import measure_agreement
from calibrant.cascades.policy import Answers
from calibrant.config import Judge
from calibrant.engines.nli import NliModel

LENGTH = pl.col("question").str.len_chars() + pl.col("context").str.len_chars().fill_null(0)


def line_up(questions: pl.DataFrame, stages: Mapping[str, pl.DataFrame], judge: Judge, nli_model: NliModel) -> Answers:
    """Return the stages' answers. Each frame has every question's `answer` and `probability`, or nulls."""
    frames = list(stages.values())
    agreements = np.tile(np.eye(len(frames)), (questions.height, 1, 1))
    for earlier, later in combinations(range(len(frames)), 2):
        both = (frames[earlier]["probability"].is_not_null() & frames[later]["probability"].is_not_null()).to_numpy()
        pairs = questions.with_columns(
            answer=frames[later]["answer"], other=frames[earlier]["answer"], recorded_claims=None
        )
        found = measure_agreement(pairs.filter(both), judge, nli_model)["agreement"].to_numpy()
        agreements[both, earlier, later] = agreements[both, later, earlier] = found
    probabilities = (
        np.array([frame["probability"].to_numpy() for frame in frames], float).reshape(len(frames), questions.height).T
    )
    return Answers(
        list(stages), probabilities, agreements, questions.select(LENGTH).to_series().to_numpy().astype(float)
    )
