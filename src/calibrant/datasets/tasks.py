"""What each row asks for: its kind, its labels, and which label is right."""

from string import ascii_uppercase

import polars as pl

from calibrant.config import Task
from calibrant.datasets.sheet import refuse_rows
from calibrant.tables import TEXT, TEXTS

TRUTHS = {"true": "True", "yes": "True", "1": "True", "false": "False", "no": "False", "0": "False"}
KIND, GOLD, LABELS, OPTIONS = pl.col("kind"), pl.col("gold"), pl.col("labels"), pl.col("options")


def assign_tasks(rows: pl.DataFrame, task: Task) -> pl.DataFrame:
    """Fill in `kind`, `task`, `instruction` and `labels`, and turn `gold` into labels where there are any."""
    rows = rows.with_columns(
        kind=KIND.fill_null(_kind(rows, task)), instruction=pl.coalesce(pl.lit(task.instruction, TEXT), "instruction")
    )
    count = OPTIONS.list.len()
    refuse_rows(
        rows,
        (KIND == "multiple_choice") & ~count.fill_null(0).is_between(2, len(ascii_uppercase)),
        "a multiple-choice question needs 2 to 26 options.",
    )
    letters = pl.lit(list(ascii_uppercase), TEXTS).list.head(count)
    own_labels = task.labels or list(task.rubric or [])
    rows = rows.with_columns(
        task=pl.col("task").fill_null(KIND),
        options=pl.lit(list(task.rubric.values()), TEXTS) if task.rubric else OPTIONS,
        labels=pl.when(KIND == "multiple_choice")
        .then(letters)
        .when(KIND == "true_false")
        .then(pl.lit(["True", "False"], TEXTS))
        .otherwise(pl.lit(own_labels, TEXTS) if own_labels else LABELS),
    )
    return _gold_as_labels(rows)


def _kind(rows: pl.DataFrame, task: Task) -> pl.Expr:
    if task.kind or task.rubric or task.labels:
        return pl.lit(task.kind or ("ordinal" if task.rubric else "classification"))
    known = rows["gold"].explode().drop_nulls()
    spellings = set((known if len(known) else rows["recorded_answer"].drop_nulls()).str.to_lowercase().unique().head(4))
    is_true_false = bool(spellings - {""}) and (spellings <= {"true", "false", ""} or spellings <= {"yes", "no", ""})
    return (
        pl.when(OPTIONS.is_not_null())
        .then(pl.lit("multiple_choice"))
        .otherwise(pl.lit("true_false" if is_true_false else "short_answer"))
    )


def _gold_as_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """The right answer may be given as a label or as an option's text."""
    if not rows["gold"].count():
        return rows
    numbered = rows.with_row_index("at")
    given = numbered.filter(LABELS.is_not_null() & GOLD.is_not_null()).explode("gold")
    if given.is_empty():
        return rows
    lower = GOLD.str.to_lowercase()
    spelled = pl.when(KIND == "true_false").then(lower.replace(TRUTHS).str.to_lowercase()).otherwise(lower)
    bare = spelled.str.replace(r"^\(?([a-z])[).]$", "$1").str.replace(r"^(-?\d+)[.,]0$", "$1")
    given = given.with_columns(by_label=_label_at(given, "labels", bare), by_text=_label_at(given, "options", lower))
    # Where the options are themselves letters, as blood groups are, the whole column settles which is meant.
    all_texts = given["by_text"].null_count() == 0 and given["by_label"].null_count() > 0
    given = given.with_columns(label=pl.col("by_text") if all_texts else pl.coalesce("by_label", "by_text"))
    unknown = given.filter(pl.col("label").is_null())
    if not unknown.is_empty():
        problem = (
            f"gold is {{}}. Give one of {', '.join(unknown['labels'][0])}, or an option's text. "
            "If it means that there is no label, list it in the setting unlabelled."
        )
        refuse_rows(unknown, pl.lit(True), problem, GOLD)
    labels = given.group_by("at").agg(pl.col("label").unique().sort())
    joined = numbered.join(labels, on="at", how="left", maintain_order="left")
    return joined.with_columns(gold=pl.coalesce("label", "gold")).drop("at", "label")


def _label_at(rows: pl.DataFrame, column: str, wanted: pl.Expr) -> pl.Series:
    """Each row's label at the first place where its list in `column` holds the wanted text."""
    places = rows.select(column, wanted=wanted, place=pl.int_ranges(pl.col(column).list.len())).with_row_index()
    hits = places.explode(column, "place").filter(pl.col(column).str.to_lowercase() == pl.col("wanted"))
    first = hits.group_by("index").agg(pl.col("place").min())
    place = places.select("index").join(first, on="index", how="left", maintain_order="left")["place"]
    return rows["labels"].list.get(place, null_on_oob=True)
