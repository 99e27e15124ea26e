"""Builds the table `label_scores`: the probability and notes that the model gave each label or guess."""

import polars as pl

from calibrant.scoring import reflection, top_k
from calibrant.tables import LABEL_SCORES

# By the purpose of a call, the function that reads its reply.
READERS = dict.fromkeys(reflection.CALLS, reflection.read_entries) | dict.fromkeys(top_k.CALLS, top_k.read_guesses)


def read_label_scores(examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `label_scores`, from the replies to MCS and top-k calls and from the file's probabilities."""
    if generations.is_empty() and not examples["recorded_probabilities"].count():
        return LABEL_SCORES.empty()
    replies = generations.filter(pl.col("purpose").is_in(READERS)).drop_nulls("text").join(examples, on="example_id")
    generated = [
        {"example_id": example_id, "method": method, "label": label, **entry}
        for example_id, method, text, labels in replies.select("example_id", "purpose", "text", "labels").iter_rows()
        for label, entry in READERS[method](text, labels).items()
    ]
    recorded = (
        examples.drop_nulls("recorded_probabilities")
        .select(
            "example_id",
            method=pl.lit("mcs"),
            label=pl.col("recorded_probabilities").map.keys(),
            probability=pl.col("recorded_probabilities").map.values(),
        )
        .explode("label", "probability")
    )
    return pl.DataFrame(generated, schema=LABEL_SCORES.schema).vstack(LABEL_SCORES.conform(recorded))
