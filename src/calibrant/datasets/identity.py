"""Giving each row an id, a group and a split. They come from hashes, so a row keeps them as the dataset grows.

A group is a set of rows that must stay on the same side of every split and fold, such as the repeats of a question.
"""

import re

import polars as pl
from rapidfuzz.fuzz import ratio

from calibrant._internal.column_hashes import digest_texts, has_repeats, uniform
from calibrant.answers.kinds import HAS_CLAIMS, IS_ACTION
from calibrant.datasets.sheet import FILE, ROW, BadRowsError

ID = pl.col("example_id")
# ASCII's control characters for separating values. Unlike a space or a comma, they do not occur in ordinary text.
FIELD_SEPARATOR = "\x1f"
OPTION_SEPARATOR = "\x1e"
FILE_SEPARATOR = ":"  # with `ids: per_file`, an id is its file's name, this, and the id within the file
# Two further columns of the rows while they are read: the id as the file has it or else the content's hash, and which.
LOCAL_ID = "__local_id"
HAS_OWN_ID = "__has_own_id"
# Two more, which a parsed file keeps to save a night the hashing: the number that draws the split, and its group.
DRAW, DRAWN_FOR = "__draw", "__drawn_for"
MIN_EDIT_SIMILARITY = 90  # of 100
MIN_QUOTED_CHARS = 50
MAX_COMPARED_CHARS = 200  # from the end, because long questions often start with the same template
MAX_QUESTIONS_PER_DOCUMENT = 20
HAS_DOCUMENT = HAS_CLAIMS & ~IS_ACTION & pl.col("context").is_not_null()
DOCUMENT = pl.col("document_id")
QUESTION_AND_CONTEXT = pl.concat_str(
    pl.col("question").str.strip_chars_end("?.! "), "context", separator=FIELD_SEPARATOR, ignore_nulls=True
)


def assign_ids(rows: pl.DataFrame, per_file: bool) -> pl.DataFrame:
    """Give one file's rows their `example_id`, LOCAL_ID and HAS_OWN_ID. Without ids of their own, they get hashes."""
    if not rows["example_id"].has_nulls():
        _refuse_repeated_ids(rows)
        example_id = pl.concat_str(FILE, ID, separator=FILE_SEPARATOR) if per_file else ID
        return rows.with_columns(ID.alias(LOCAL_ID), pl.lit(True).alias(HAS_OWN_ID), example_id=example_id)
    parts = ["task", "question", "context", pl.col("options").list.join(OPTION_SEPARATOR), "recorded_answer"]
    content = pl.concat_str(parts, separator=FIELD_SEPARATOR, ignore_nulls=True)
    rows = rows.with_columns(example_id=digest_texts(rows.select(content).to_series()))
    # A log may hold the same question and answer many times. Each is kept, and the repeats get -2, -3 and so on.
    occurrence = pl.int_range(1, pl.len() + 1).over(ID)
    example_id = pl.when(occurrence > 1).then(pl.format("{}-{}", ID, occurrence)).otherwise(ID)
    return rows.with_columns(ID.alias(LOCAL_ID), pl.lit(False).alias(HAS_OWN_ID), example_id=example_id)


def local_id(example_id: pl.Expr, file: pl.Expr) -> pl.Expr:
    """Recover LOCAL_ID from a stored `example_id`, by removing the file's prefix or a repeat's suffix."""
    without_file = example_id.str.strip_prefix(file.fill_null("") + FILE_SEPARATOR)
    return without_file.str.replace(r"^([0-9a-f]{16})(?:-\d+)?(?:@[0-9a-f]+)?$", "$1")


def normalised_question(question: pl.Expr) -> pl.Expr:
    """Ignore case, spacing, a final mark, and the apostrophe that keeps a spreadsheet from reading a formula."""
    return _normalised(question.str.strip_chars_start("'").str.strip_chars_end("?.! "))


def _normalised(text: pl.Expr) -> pl.Expr:
    """Ignore case, spacing and Unicode's variants. Most text has none to mend, and is passed over quickly."""
    composed = pl.when(text.str.len_bytes() > text.str.len_chars()).then(text).str.normalize("NFKC").fill_null(text)
    return composed.str.to_lowercase().str.replace_all(r"\s{2,}|[^\S ]", " ")


def question_hashes(questions: pl.Series) -> pl.Series:
    return digest_texts(questions.to_frame().select(normalised_question(pl.first())).to_series())


def is_same_question(first: str, second: str) -> bool:
    """Whether two texts are one question, allowing for a mended typo, or for one of them being cut short."""
    shorter, longer = sorted((text.casefold().strip("' .…") for text in (first, second)), key=len)
    if len(shorter) >= MIN_QUOTED_CHARS and longer.startswith(shorter):
        return True
    same_numbers = re.findall(r"\d+", shorter) == re.findall(r"\d+", longer)
    return same_numbers and ratio(shorter[-MAX_COMPARED_CHARS:], longer[-MAX_COMPARED_CHARS:]) >= MIN_EDIT_SIMILARITY


def _refuse_repeated_ids(rows: pl.DataFrame) -> None:
    """Raise for the repeats of an id within one file. If they ask other questions, the first row is in doubt too."""
    if not has_repeats(rows["example_id"]):
        return
    repeated = rows.filter(ID.is_duplicated()).with_columns(first_row=pl.col(ROW).first().over(ID))
    is_repeat = pl.col(ROW) != pl.col("first_row")
    bad_rows = repeated.filter(is_repeat | (pl.col("question").n_unique().over(ID) > 1)).sort(~is_repeat, ROW)
    other_row = pl.when(is_repeat).then("first_row").otherwise(pl.col(ROW).max().over(ID))
    reason = pl.format("the id '{}' is also on row {}", ID, other_row)
    raise BadRowsError(bad_rows, "{!s}. Give each row its own; a correction goes in a later file.", reason)


def assign_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """Give each row without a group a hash of its question and context, ignoring case, spacing and a final ? . or !"""
    if not rows["group_id"].has_nulls():
        return rows
    return rows.with_columns(pl.col("group_id").fill_null(_group_hashes(rows, QUESTION_AND_CONTEXT)))


def regroup(rows: pl.DataFrame, as_read: pl.DataFrame) -> pl.DataFrame:
    """Group the rows again if their kind has changed what they ask, unless the user gave them groups.

    So the runs of one task share a group, however each went on. `as_read` has the same rows as they were.
    """
    if rows.select("question", "context").equals(as_read.select("question", "context")):
        return assign_groups(rows)
    is_ours = pl.col("group_id") == _group_hashes(as_read, QUESTION_AND_CONTEXT)
    return assign_groups(rows.with_columns(pl.when(~is_ours).then("group_id")))


def group_by_context(rows: pl.DataFrame, stored: pl.LazyFrame) -> pl.DataFrame:
    """Put the long answers or records about one context in one group, unless the user gave them groups.

    A context with very many questions is a manual or a system prompt, which tomorrow's rows will have too. So its
    questions stay apart. A question that is among the `stored` examples keeps its group, and so its split.
    """
    documents = document_ids(rows)
    if not documents.count():
        return rows
    rows = rows.with_columns(documents, by_question=_group_hashes(rows, QUESTION_AND_CONTEXT))
    is_ours = (pl.col("group_id") == pl.col("by_question")) & DOCUMENT.is_not_null()

    earlier = stored.filter(HAS_DOCUMENT).select("example_id", earlier_group="group_id").collect()
    rows = rows.join(earlier, on="example_id", how="left", maintain_order="left")
    stored_group = pl.when(pl.col("earlier_group").is_in(pl.concat_list("by_question", DOCUMENT))).then("earlier_group")
    is_small = pl.col("by_question").n_unique().over(DOCUMENT) <= MAX_QUESTIONS_PER_DOCUMENT
    group = pl.coalesce(stored_group.max().over("by_question"), pl.when(is_small).then(DOCUMENT), "by_question")
    rows = rows.with_columns(group_id=pl.when(is_ours).then(group).otherwise("group_id"))
    return rows.drop("document_id", "by_question", "earlier_group")


def document_ids(rows: pl.DataFrame) -> pl.Series:
    """Return the group that each long answer or record has if it is grouped by its context. Null for other rows."""
    contexts = rows.select(pl.when(HAS_DOCUMENT).then("context")).to_series()
    if not contexts.count():
        return contexts.alias("document_id")
    distinct = contexts.drop_nulls().unique()
    hashes = _group_hashes(distinct.to_frame(), pl.col("context"))
    return contexts.replace_strict(distinct, hashes, default=None).alias("document_id")


def _group_hashes(rows: pl.DataFrame, text: pl.Expr) -> pl.Series:
    return digest_texts(rows.select(text).select(_normalised(pl.first())).to_series().fill_null(""))


def with_draws(rows: pl.DataFrame) -> pl.DataFrame:
    """Add DRAW and DRAWN_FOR, or bring them up to date with the rows' groups."""
    if DRAW not in rows:
        return rows.with_columns(uniform(rows["group_id"], "split").alias(DRAW), rows["group_id"].alias(DRAWN_FOR))
    places = rows["group_id"].ne_missing(rows[DRAWN_FOR]).arg_true()
    draws = rows[DRAW].scatter(places, uniform(rows["group_id"].gather(places), "split"))
    return rows.with_columns(draws, pl.col("group_id").alias(DRAWN_FOR))


def assign_splits(rows: pl.DataFrame, test_share: float) -> pl.DataFrame:
    """Give each row without a split that of another row in its group, or else one drawn from the group's hash."""
    if not rows["split"].has_nulls():
        return rows
    is_test = with_draws(rows)[DRAW] < test_share
    drawn_split = pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train"))
    if not rows["split"].count():
        return rows.with_columns(split=drawn_split)
    group_split = pl.col("split").min().over("group_id")  # holdout before test, and test before train
    return rows.with_columns(split=pl.coalesce("split", group_split, drawn_split))


def assign_holdout(rows: pl.DataFrame, share: float) -> pl.DataFrame:
    """Move a share of the training groups to the `holdout` split, which certifies the threshold for answering.

    Nothing moves if the file has holdout rows of its own. If any rows are audited, only their groups are drawn from.
    """
    if not share or "holdout" in rows["split"]:
        return rows
    is_eligible = pl.col("audited").any().over("group_id") | ~pl.col("audited").any()
    is_drawn = uniform(rows["group_id"], "holdout") < share
    is_holdout = (pl.col("split") == "train") & is_eligible & is_drawn
    return rows.with_columns(split=pl.when(is_holdout).then(pl.lit("holdout")).otherwise("split"))


def limit_rows(rows: pl.DataFrame, limit: int) -> pl.DataFrame:
    """Keep `limit` rows, taking group after group in the order of their hashes.

    A larger limit therefore keeps every row of a smaller one.
    """
    return rows.filter(uniform(rows["group_id"], "limit").rank("ordinal") <= limit)
