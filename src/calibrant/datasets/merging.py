"""Merge the rows of a dataset's files, where an id may come more than once.

Without ids of their own, a repeat in a later file is new traffic. With ids, it is a correction of the earlier row,
provided that it is still the same question.
"""

import polars as pl

from calibrant._internal.column_hashes import digest_texts
from calibrant.datasets.identity import HAS_OWN_ID, ID, is_same_question, normalised_question
from calibrant.datasets.sheet import FILE, BadRowsError

FILE_HASH_CHARS = 6
# The columns of a label, which a later version of the row inherits as a whole if it has no label of its own.
VERDICT_COLUMNS = ("recorded_correct", "recorded_grade")


class ReusedIdsError(BadRowsError):
    """Rows have the ids of other questions."""


def separate_repeats(rows: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Give a row whose hashed id is already taken by another file a suffix for its own file.

    A row keeps the id that it has in `earlier`, the last run's examples, whichever files have come or gone since.
    """
    files = rows[FILE].unique()
    suffix = pl.col(FILE).replace_strict(files, digest_texts(files).str.head(FILE_HASH_CHARS))
    suffixed_id = pl.concat_str(ID, suffix, separator="@")
    had_suffix = suffixed_id.is_in(earlier["example_id"].implode())
    rows = rows.with_columns(had_suffix=had_suffix, was_stored=_was_stored(earlier))
    claim = pl.struct("had_suffix", is_new=~pl.col("was_stored"), order=pl.int_range(pl.len()))
    keeps_id = ~pl.col("had_suffix") & (pl.col("claim").rank("ordinal").over(ID) == 1)
    rows = rows.with_columns(claim=claim)
    rows = rows.with_columns(example_id=pl.when(pl.col(HAS_OWN_ID) | keeps_id).then(ID).otherwise(suffixed_id))
    return rows.drop("had_suffix", "was_stored", "claim")


def refuse_reused_ids(rows: pl.DataFrame, earlier: pl.DataFrame) -> None:
    """Raise for each file that gives the ids of another file's questions to other questions.

    The file that was taken in first keeps them. A single such row is let through, as a correction.
    """
    repeated = rows.filter(ID.is_duplicated()).sort(~_was_stored(earlier), maintain_order=True)
    firsts = {f"first_{name}": pl.col(name).first().over(ID) for name in ("question", "recorded_answer", FILE)}
    changed = repeated.with_columns(**firsts).filter(
        normalised_question(pl.col("question")) != normalised_question(pl.col("first_question"))
    )
    is_reworded = pl.Series(map(is_same_question, changed["question"], changed["first_question"]), dtype=pl.Boolean)
    is_edit = is_reworded & changed["recorded_answer"].eq_missing(changed["first_recorded_answer"])
    conflicts = changed.filter(~is_edit).filter(pl.len().over(FILE) > 1)
    if conflicts.height:
        problem = (
            "its id already belongs to another question, in {}. If each file numbers its rows afresh, "
            "set ids: per_file for the dataset."
        )
        raise ReusedIdsError(conflicts, problem, pl.col(f"first_{FILE}"), whole_files=True)


def keep_latest_versions(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the last row of each id. Where it has no label, it keeps that of an earlier row with the same content."""
    same_question = [ID, normalised_question(pl.col("question"))]
    same_answer = [*same_question, "recorded_answer"]
    has_verdict = pl.col("recorded_correct").is_not_null()
    has_label = has_verdict | pl.col("gold").is_not_null()
    verdict = pl.when(has_verdict).then(pl.struct(VERDICT_COLUMNS)).forward_fill().over(same_answer)
    label_file = pl.when(has_label).then("label_file").forward_fill().over(same_answer)
    rows = rows.with_columns(
        verdict.struct.field(*VERDICT_COLUMNS),
        pl.col("gold").forward_fill().over(same_question),
        pl.col("weight", "audited", "claim_labels", "recorded_spans").forward_fill().over(same_answer),
        label_file=label_file.fill_null(pl.col("label_file")),
    )
    return rows.unique("example_id", keep="last", maintain_order=True)


def _was_stored(earlier: pl.DataFrame) -> pl.Expr:
    """Return whether the last run had the row's id from the row's file."""
    stored = earlier.select(pl.concat_str("file", ID, separator="\n")).to_series()
    return pl.concat_str(FILE, ID, separator="\n").is_in(stored.implode())
