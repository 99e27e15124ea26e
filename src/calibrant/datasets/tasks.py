"""Working out each row's task: its kind, the labels that an answer may be, and which of them are right."""

import polars as pl

from calibrant.answers.kinds import KINDS
from calibrant.config import Task
from calibrant.datasets.probabilities import COLUMN as PROBABILITIES
from calibrant.datasets.sheet import refuse_rows
from calibrant.judging.closed_sets import as_key, is_a_label, names_a_label
from calibrant.tables import TEXT, TEXTS

KIND = pl.col("kind")
GOLD = pl.col("gold")
LABELS = pl.col("labels")
OPTIONS = pl.col("options")
DECORATED_LETTER = r"^\(?([a-z])[).]$"  # captures b in "(b)", "b)" and "b."
INTEGER_AS_DECIMAL = r"^(-?\d+)[.,]0$"  # captures 3 in "3.0" and "3,0"
MIN_GOLDS_TO_TELL_KIND = 10
KINDS_COLUMNS = {column for kind in KINDS.values() for column in kind.columns}


def assign_tasks(rows: pl.DataFrame, task: Task, implied: Task | None = None) -> pl.DataFrame:
    """Fill in `kind`, `task`, `instruction` and `labels`. Where a row has labels, rewrite its `gold` as labels.

    If the settings name no kind, a row without options has the `implied` task, which by default the rows tell.
    """
    if kind := task.named_kind:
        rows = rows.with_columns(kind=KIND.fill_null(kind))
    else:
        rows = rows.with_columns(kind=KIND.fill_null(pl.when(OPTIONS.is_not_null()).then(pl.lit("multiple_choice"))))
        told = _told_kinds(rows)
        implied = implied or _implied_task(rows, told)
        if not KINDS[implied.kind or ""].is_action:  # a run that ends in a call is still a run
            rows = rows.with_columns(kind=KIND.fill_null(told))
        rows = _with_implied_task(rows, implied)
    instruction = pl.lit(task.instruction, TEXT) if task.instruction is not None else pl.col("instruction")
    labels = pl.lit(task.declared_labels, TEXTS) if task.declared_labels else LABELS
    for name in rows["kind"].unique():
        own, is_own = KINDS[name], name == KIND
        if own.problem:
            refuse_rows(rows, is_own & own.problem[0], own.problem[1])
        if own.instruction:
            instruction = instruction.fill_null(pl.when(is_own).then(pl.lit(own.instruction)))
        if own.labels is not None:
            labels = pl.when(is_own).then(own.labels).otherwise(labels)
    options = pl.lit(list(task.rubric.values()), TEXTS) if task.rubric else OPTIONS
    rows = rows.with_columns(
        task=pl.col("task").fill_null(KIND), instruction=instruction, options=options, labels=labels
    )
    return _gold_as_labels(_prepared(rows))


def _told_kinds(rows: pl.DataFrame) -> pl.Series:
    """Return the kind of each row that tells its own, as a tool call among texts does, and null for the others."""
    told = [pl.when(kind.recognises(rows)).then(pl.lit(name)) for name, kind in KINDS.items() if kind.is_told_by_row]
    return rows.select(pl.coalesce(told)).to_series()


def _prepared(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each row as its kind reads it. A column that it does not read is dropped, and so changes no hash."""
    names = rows["kind"].unique()
    if len(names) > 1:
        parts = rows.with_row_index("place").partition_by("kind")
        return pl.concat(map(_prepared, parts)).sort("place").drop("place")
    if rows.is_empty():
        return rows
    kind = KINDS[names[0]]
    unread = (rows[column].clear(rows.height) for column in KINDS_COLUMNS - {*kind.columns} if rows[column].count())
    return kind.prepare(rows.with_columns(unread))


def _with_implied_task(rows: pl.DataFrame, implied: Task) -> pl.DataFrame:
    """Give the task to the rows that have none. A row with none of its labels stays an open question."""
    is_open = rows["kind"].is_null()
    if not implied.labels:
        # Columns such as `prob_toxic` name nothing that these answers can be. A bare list is a mistake, and is refused.
        is_by_position = pl.col(PROBABILITIES).map.keys().list.first() == "A"
        kept = pl.when(~is_open | is_by_position | (KINDS[implied.kind or ""].labels is not None)).then(PROBABILITIES)
        kind = (
            pl.when(KINDS[implied.kind or ""].fits(rows)).then(pl.lit(implied.kind)).otherwise(pl.lit("short_answer"))
        )
        return rows.with_columns(kept, kind=KIND.fill_null(kind))
    fits = names_a_label(rows["recorded_answer"], implied.labels) & is_a_label(rows["gold"], implied.labels)
    is_class = is_open & (fits | rows[PROBABILITIES].is_not_null())
    return rows.with_columns(
        kind=pl.when(is_class).then(pl.lit("classification")).otherwise(KIND.fill_null("short_answer")),
        task=pl.col("task").fill_null(pl.when(is_open).then(pl.lit("classification"))),
        labels=pl.when(is_class).then(pl.lit(implied.labels, TEXTS)).otherwise(LABELS),
    )


def _implied_task(rows: pl.DataFrame, told: pl.Series) -> Task:
    # One corrected answer of "yes" must not make every question one of yes or no.
    if rows["recorded_answer"].count() and rows["gold"].count() < min(MIN_GOLDS_TO_TELL_KIND, rows.height / 2):
        rows = rows.with_columns(gold=pl.lit(None, TEXTS))
    others = rows.filter(told.is_null()) if told.count() else rows
    implied = (kind.implied_task(rows if kind.is_action else others) for kind in KINDS.values())
    return next(filter(None, implied), Task(kind="short_answer"))


def _gold_as_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """Rewrite `gold` as labels in the rows that have labels. The file may give a label, or the text of an option."""
    if not rows["gold"].count():
        return rows
    indexed_rows = rows.with_row_index("row_index")
    golds = indexed_rows.filter(LABELS.is_not_null() & GOLD.is_not_null()).explode("gold")
    if golds.is_empty():
        return rows

    as_text = GOLD.str.to_lowercase()
    as_label = as_text
    for name in golds["kind"].unique():
        as_label = pl.when(name == KIND).then(KINDS[name].as_label(as_text)).otherwise(as_label)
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
