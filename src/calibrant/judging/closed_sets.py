"""Tells when recorded answers come from a closed set of labels, as a classifier's or a judge's do."""

import polars as pl

from calibrant.judging.final_answer import read_final_answer
from calibrant.judging.labels import read_label
from calibrant.judging.refusals import is_refusal

PROBABILITIES = "recorded_probabilities"
MAX_LABELS = 50
MAX_LABEL_CHARS = 100
MIN_QUESTIONS = 20
MIN_QUESTIONS_PER_LABEL = 3
MAX_VERDICTS, MIN_VERDICT_SHARE = 4, 0.01  # a rarer text is a judge's slip
MIN_BARE_SHARE = 0.5  # of the answers, that are a label and nothing else


def as_key(label: pl.Expr) -> pl.Expr:
    """Return a label as a header may spell it: "Not spam" is not_spam."""
    return label.str.strip_chars().str.to_lowercase().str.replace_all(r"[\s_]+|\b-\b", " ")


def closed_set(rows: pl.DataFrame) -> list[str] | None:
    """Return the labels that the rows' probabilities name, or else their golds or answers if those are few."""
    answers = rows["recorded_answer"].drop_nulls().replace("", None).drop_nulls()
    golds = rows["gold"].explode().drop_nulls()
    if answers.is_empty():  # to list the labels in a model's prompt is for the user to decide
        return None
    if rows[PROBABILITIES].count():
        named = _distinct(rows[PROBABILITIES].map.keys().explode().drop_nulls())
        written = _distinct(pl.concat([golds, answers]))
        labels = named.update(written, on="key")["label"].to_list()
        if len(labels) > 1 and names_a_label(answers, labels).mean() >= MIN_BARE_SHARE:  # type: ignore[operator]
            return labels
    cells = golds if len(golds) else answers
    if cells.head(100 * MAX_LABELS).n_unique() > 4 * MAX_LABELS or (rows["gold"].list.len() > 1).any():
        return None
    distinct = _distinct(cells).sort("key")
    labels = [label for label in distinct["label"] if len(golds) or not is_refusal(label)]
    questions = (rows.drop_nulls("gold") if len(golds) else rows).select("question", "context").n_unique()
    is_few = 2 <= len(labels) <= min(MAX_LABELS, questions / MIN_QUESTIONS_PER_LABEL) and questions >= MIN_QUESTIONS
    # A number is judged by its value, however few there are.
    if not is_few or max(map(len, labels)) > MAX_LABEL_CHARS or not all(any(map(str.isalpha, each)) for each in labels):
        return None
    is_bare = answers.to_frame().select(as_key(pl.first()).is_in(distinct["key"].implode())).to_series()
    return labels if is_bare.sum() >= MIN_BARE_SHARE * len(answers) else None


def pairwise_labels(rows: pl.DataFrame) -> list[str] | None:
    """Return the verdicts of a judge that was asked in both orders: the two sides, and perhaps a tie."""
    if not (rows["answer_swapped"].count() and rows["recorded_answer"].count()):
        return None
    cells = pl.concat([rows["gold"].explode(), rows["recorded_answer"], rows["answer_swapped"]]).drop_nulls()
    finals = {cell: read_final_answer(cell).text or "" for cell in cells.unique(maintain_order=True).head(MAX_LABELS)}
    verdicts = cells.replace(finals).replace("", None).drop_nulls()
    keys = verdicts.to_frame().select(as_key(pl.first()).alias("key"))["key"].value_counts()
    common = keys.filter(pl.col("count") >= max(MIN_VERDICT_SHARE * len(verdicts), 2))
    labels = _distinct(verdicts).join(common, on="key").sort("key")["label"].to_list()
    return labels if 2 <= len(labels) <= MAX_VERDICTS and common["count"].sum() >= 0.9 * len(verdicts) else None


def names_a_label(answers: pl.Series, labels: list[str]) -> pl.Series:
    """Return whether each answer names one of the labels."""
    distinct = answers.drop_nulls().unique()
    named = [answer for answer in distinct if read_label(read_final_answer(answer).text or "", labels)]
    return answers.is_in(named).fill_null(False)


def is_a_label(golds: pl.Series, labels: list[str]) -> pl.Series:
    """Return whether each row's golds, if it has any, are all among the labels."""
    keys = _distinct(pl.Series(labels))["key"].to_list()
    return golds.list.eval(as_key(pl.element()).is_in(keys)).list.all().fill_null(True)


def _distinct(texts: pl.Series) -> pl.DataFrame:
    """Return each distinct `key`, with its first spelling as its `label`."""
    labels = texts.unique(maintain_order=True).to_frame("label")
    return labels.with_columns(key=as_key(pl.col("label"))).unique("key", keep="first", maintain_order=True)
