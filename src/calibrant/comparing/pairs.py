"""Line up two experiments' answers to the same questions, each with whatever label the project has for it."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from calibrant import tables
from calibrant._internal.column_hashes import digest_texts
from calibrant.answers.extraction import canonical_labels
from calibrant.answers.judges import IS_UNCLEAR
from calibrant.datasets.identity import question_hashes
from calibrant.datasets.review_labels import ReviewLabel, ReviewLabels, majority
from calibrant.errors import CalibrantError, suggest
from calibrant.metrics.audit import CHOSEN, HELD
from calibrant.opinions.gathering import question_keys
from calibrant.store.warehouse import Warehouse
from calibrant.tables import ANSWER_KEY, FLAG, TEXT

SIDES = ("a", "b")
EXAMPLE_COLUMNS = (
    "example_id",
    "question",
    "context",
    "options",
    "labels",
    "kind",
    "category",
    "audited",
    "recorded_answer",
    "messages",
)
SIDE_COLUMNS = (
    "example_id", "answer", "said", "status", "correct", "is_random", "unclear", "probability",
    "question_hash", "answer_hash",
)  # fmt: skip


def read_pairs(warehouse: Warehouse, names: Sequence[str]) -> pl.DataFrame:
    """Return a row for each question of both experiments. The `SIDE_COLUMNS` end in `_a` and `_b`.

    An answer with no label takes that of the same answer to the same question anywhere in the project, and `source`
    then names that experiment.
    """
    known = warehouse.experiments()
    for name in names:
        if name not in known:
            raise CalibrantError(
                f"The experiment {name!r} has no results. {suggest(name, known)} To build it, run `calibrant run`."
            )
    if names[0] == names[1]:
        raise CalibrantError("Name two different experiments.")
    first, second = (_read_answers(warehouse, name) for name in names)
    for name, answers in zip(names, (first, second), strict=True):
        if answers["answer_index"].max():
            raise CalibrantError(f"The lists of {name} are judged item by item, so it has no one answer to compare.")
    # A question that is asked several times pairs up by id as far as it can, and then in turn.
    shared = first.join(second, on=["key", "example_id"], how="semi").select("key", "example_id", is_shared=True)
    turn = pl.struct("is_shared", "example_id").rank("ordinal").over("key").alias("turn")
    first, second = (
        each.join(shared, on=["key", "example_id"], how="left")
        .with_columns(~pl.col("is_shared").fill_null(False))
        .with_columns(turn)
        for each in (first, second)
    )
    pairs = first.select("key", "turn", "question", "category", pl.col(SIDE_COLUMNS).name.suffix("_a")).join(
        second.select("key", "turn", pl.col(SIDE_COLUMNS).name.suffix("_b")), on=["key", "turn"]
    )
    if pairs.is_empty():
        raise CalibrantError(
            f"{names[0]} and {names[1]} have no question in common, with the same context and options."
        )
    others = [_read_answers(warehouse, name, pairs["question"]) for name in known if name not in names]
    return _with_carried_labels(pairs, pl.concat([first, second, *others], how="diagonal")).sort("key", "turn")


def with_review_labels(pairs: pl.DataFrame, labels: Sequence[Sequence[ReviewLabel]]) -> pl.DataFrame:
    """Add the verdicts that no run has read yet. `labels` has those of each side."""
    schema = {"example_id": TEXT, "question_hash": TEXT, "answer_hash": TEXT, "reviewer": TEXT, "verdict": FLAG}
    for side, own in zip(SIDES, labels, strict=True):
        lines = [(each.id, each.question_hash, each.answer_hash, each.reviewer, each.correct) for each in own]
        key = list(schema)[:3]
        votes = pl.DataFrame(lines, schema, orient="row").unique([*key, "reviewer"], keep="last")
        verdicts = votes.group_by(key).agg(verdict=majority("verdict"))
        pairs = pairs.join(
            verdicts,
            left_on=[f"{name}_{side}" for name in key],
            right_on=key,
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
        pairs = pairs.with_columns(pl.coalesce(f"correct_{side}", "verdict").alias(f"correct_{side}")).drop("verdict")
    return pairs


def read_review_labels(root: Path, names: Sequence[str]) -> list[list[ReviewLabel]]:
    return [ReviewLabels(root, name).read() for name in names]


def _read_answers(warehouse: Warehouse, name: str, only_labels_of: pl.Series | None = None) -> pl.DataFrame:
    examples = warehouse.scan(tables.EXAMPLES, name).select(EXAMPLE_COLUMNS)
    answers = warehouse.scan(tables.ANSWERS, name).select(
        *ANSWER_KEY, "answer", "status", "correct", unclear=IS_UNCLEAR
    )
    if only_labels_of is not None:
        examples, answers = (
            examples.filter(pl.col("question").is_in(only_labels_of.implode())),
            answers.drop_nulls("correct"),
        )
    rows = (
        answers.join(examples, on="example_id")
        .join(warehouse.scan(tables.CONFIDENCES, name).select(*ANSWER_KEY, "probability"), on=ANSWER_KEY, how="left")
        .join(warehouse.scan(tables.ARRIVALS, name).select(*ANSWER_KEY, "held_since"), on=ANSWER_KEY, how="left")
        .with_columns(correct=pl.when(~HELD).then("correct"))
        .collect()
    )
    return rows.with_columns(
        key=question_keys(rows),
        # Two runs may end in the same words, and have done different things.
        said=pl.coalesce("messages", canonical_labels(rows, "answer"), "answer"),
        is_random=pl.col("correct").is_not_null() & ~CHOSEN,
        question_hash=question_hashes(rows["question"]),
        answer_hash=pl.when(pl.col("recorded_answer").is_null()).then(digest_texts(rows["answer"].fill_null(""))),
        source=pl.lit(name),
    ).drop("context", "recorded_answer", "messages")


def _with_carried_labels(pairs: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """A label is not carried where the project's labels for that answer disagree."""
    labels = answers.drop_nulls(["said", "correct"]).filter(pl.col("correct").n_unique().over("key", "said") == 1)
    labels = labels.sort("source").unique(["key", "said"], keep="first").select("key", "said", "correct", "source")
    for side in SIDES:
        own = pl.col(f"correct_{side}")
        pairs = (
            pairs.join(labels, left_on=["key", f"said_{side}"], right_on=["key", "said"], how="left")
            .with_columns(
                own.fill_null(pl.col("correct")), pl.when(own.is_null()).then("source").alias(f"source_{side}")
            )
            .drop("correct", "source")
        )
    return pairs
