"""Working out each row's task: its kind, the labels that an answer may be, and which of them are right."""

from string import ascii_uppercase

import polars as pl

from calibrant.config import Task
from calibrant.datasets.closed_sets import as_key, closed_set, is_a_label, names_a_label
from calibrant.datasets.probabilities import COLUMN as PROBABILITIES
from calibrant.datasets.sheet import refuse_rows
from calibrant.judging.final_answer import read_final_answer
from calibrant.judging.records import is_record
from calibrant.tables import TEXT, TEXTS

KIND = pl.col("kind")
GOLD = pl.col("gold")
LABELS = pl.col("labels")
OPTIONS = pl.col("options")
TRUE_FALSE_LABELS = {"true": "True", "yes": "True", "1": "True", "false": "False", "no": "False", "0": "False"}
DECORATED_LETTER = r"^\(?([a-z])[).]$"  # captures b in "(b)", "b)" and "b."
INTEGER_AS_DECIMAL = r"^(-?\d+)[.,]0$"  # captures 3 in "3.0" and "3,0"
CELLS_TO_TELL_KIND = 200
MIN_GOLDS_TO_TELL_KIND = 10
MIN_RECORD_SHARE = 0.8  # of the answers, for a dataset without gold to be one of records
RECORD_INSTRUCTION = "Reply with one JSON object alone."


def assign_tasks(rows: pl.DataFrame, task: Task, implied: Task | None = None) -> pl.DataFrame:
    """Fill in `kind`, `task`, `instruction` and `labels`. Where a row has labels, rewrite its `gold` as labels.

    If the settings name no kind, a row without options has the `implied` task, which by default the rows tell.
    """
    if kind := task.kind or ("ordinal" if task.rubric else "classification" if task.labels else None):
        rows = rows.with_columns(kind=KIND.fill_null(kind))
    else:
        rows = rows.with_columns(kind=KIND.fill_null(pl.when(OPTIONS.is_not_null()).then(pl.lit("multiple_choice"))))
        rows = _with_implied_task(rows, implied or _implied_task(rows))
    kinds = set(rows["kind"].unique().to_list())
    instruction = pl.lit(task.instruction, TEXT) if task.instruction is not None else pl.col("instruction")
    labels = pl.lit(task.declared_labels, TEXTS) if task.declared_labels else LABELS
    if "record" in kinds:
        instruction = instruction.fill_null(pl.when(KIND == "record").then(pl.lit(RECORD_INSTRUCTION)))
    if "true_false" in kinds:
        labels = pl.when(KIND == "true_false").then(pl.lit(["True", "False"], TEXTS)).otherwise(labels)
    if "multiple_choice" in kinds:
        is_choice, option_count = KIND == "multiple_choice", OPTIONS.list.len()
        has_valid_count = option_count.fill_null(0).is_between(2, len(ascii_uppercase))
        refuse_rows(rows, is_choice & ~has_valid_count, "a multiple-choice question needs 2 to 26 options.")
        letters = pl.lit(list(ascii_uppercase), TEXTS).list.head(option_count)
        labels = pl.when(is_choice).then(letters).otherwise(labels)
    options = pl.lit(list(task.rubric.values()), TEXTS) if task.rubric else OPTIONS
    rows = rows.with_columns(
        task=pl.col("task").fill_null(KIND), instruction=instruction, options=options, labels=labels
    )
    return _gold_as_labels(rows)


def _with_implied_task(rows: pl.DataFrame, implied: Task) -> pl.DataFrame:
    """Give the task to the rows that have none. A row with none of its labels stays an open question."""
    is_open = rows["kind"].is_null()
    if not implied.labels:
        # Columns such as `prob_toxic` name nothing that these answers can be.
        kept = pl.when(~is_open if implied.kind != "true_false" else True).then(PROBABILITIES)
        return rows.with_columns(kept, kind=KIND.fill_null(implied.kind))
    fits = names_a_label(rows["recorded_answer"], implied.labels) & is_a_label(rows["gold"], implied.labels)
    is_class = is_open & (fits | rows[PROBABILITIES].is_not_null())
    return rows.with_columns(
        kind=pl.when(is_class).then(pl.lit("classification")).otherwise(KIND.fill_null("short_answer")),
        task=pl.col("task").fill_null(pl.when(is_open).then(pl.lit("classification"))),
        labels=pl.when(is_class).then(pl.lit(implied.labels, TEXTS)).otherwise(LABELS),
    )


def _implied_task(rows: pl.DataFrame) -> Task:
    # One corrected answer of "yes" must not make every question one of yes or no.
    if rows["recorded_answer"].count() and rows["gold"].count() < min(MIN_GOLDS_TO_TELL_KIND, rows.height / 2):
        rows = rows.with_columns(gold=pl.lit(None, TEXTS))
    if _are_records(rows):
        return Task(kind="record")
    if any(rows[column].count() for column in ("recorded_claims", "claim_labels", "recorded_spans")):
        return Task(kind="long_answer")
    if _is_true_false(rows):
        return Task(kind="true_false")
    labels = closed_set(rows.filter(KIND.is_null()))
    return Task(kind="classification", labels=labels) if labels else Task(kind="short_answer")


def _are_records(rows: pl.DataFrame) -> bool:
    """Return whether the golds are objects or, without any, the answers are objects that mark no one answer."""
    golds = rows["gold"].drop_nulls().head(CELLS_TO_TELL_KIND).list.first()
    if len(golds):
        return all(map(is_record, golds))
    answers = rows["recorded_answer"].drop_nulls()
    if answers.str.contains("{", literal=True).sum() < max(MIN_RECORD_SHARE * len(answers), 1):
        return False
    finals = [read_final_answer(answer).text or "" for answer in answers.head(CELLS_TO_TELL_KIND)]
    return sum(map(is_record, finals)) >= MIN_RECORD_SHARE * len(finals)


def _is_true_false(rows: pl.DataFrame) -> bool:
    """Return whether the golds, or without any the recorded answers, are all true or false, or all yes or no."""
    answers = rows["gold"].explode().drop_nulls()
    if answers.is_empty():
        answers = rows["recorded_answer"].drop_nulls()
    # Four distinct values are enough to tell, since at most three are allowed: the two words and a blank.
    words = set(answers.str.to_lowercase().unique().head(4)) - {""}
    return bool(words) and (words <= {"true", "false"} or words <= {"yes", "no"})


def _gold_as_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """Rewrite `gold` as labels in the rows that have labels. The file may give a label, or the text of an option."""
    if not rows["gold"].count():
        return rows
    indexed_rows = rows.with_row_index("row_index")
    golds = indexed_rows.filter(LABELS.is_not_null() & GOLD.is_not_null()).explode("gold")
    if golds.is_empty():
        return rows

    as_text = GOLD.str.to_lowercase()
    as_true_false = as_text.replace(TRUE_FALSE_LABELS).str.to_lowercase()
    as_label = pl.when(KIND == "true_false").then(as_true_false).otherwise(as_text)
    as_label = as_label.str.replace(DECORATED_LETTER, "$1").str.replace(INTEGER_AS_DECIMAL, "$1")
    by_label = _label_at_match(golds, "labels", as_label)
    by_option_text = _label_at_match(golds, "options", as_text)
    # If the options are themselves letters, as blood groups are, a gold of "B" may be a label or an option's text.
    # It is taken as a label, unless every gold in the column is an option's text and some are not labels.
    golds_are_texts = not by_option_text.has_nulls() and by_label.has_nulls()
    golds = golds.with_columns(label=by_option_text if golds_are_texts else by_label.fill_null(by_option_text))

    unmatched = golds.filter(pl.col("label").is_null())
    if not unmatched.is_empty():
        problem = (
            f"gold is {{}}. Give one of {', '.join(unmatched['labels'][0])}, or an option's text. "
            "If it means that there is no label, list it in the setting unlabelled."
        )
        refuse_rows(unmatched, pl.lit(True), problem, GOLD)
    gold_labels = golds.group_by("row_index").agg(pl.col("label").unique().sort())
    joined = indexed_rows.join(gold_labels, on="row_index", how="left", maintain_order="left")
    return joined.with_columns(gold=pl.coalesce("label", "gold")).drop("row_index", "label")


def _label_at_match(rows: pl.DataFrame, column: str, text: pl.Expr) -> pl.Series:
    """Find the lower-case `text` in each row's list in `column`, and return the label at that position, or null."""
    lists = rows.select(column, text=text, position=pl.int_ranges(pl.col(column).list.len())).with_row_index()
    matches = lists.explode(column, "position").filter(as_key(pl.col(column)) == as_key(pl.col("text")))
    first_matches = matches.group_by("index").agg(pl.col("position").min())
    positions = lists.select("index").join(first_matches, on="index", how="left", maintain_order="left")["position"]
    return rows["labels"].list.get(positions, null_on_oob=True)
