"""Judges that need no model. Each takes answers beside their examples, and gives `correct` and `unclear`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import starmap

import polars as pl

from calibrant.config import UNANSWERABLE, Judge
from calibrant.judging.extraction import canonical_labels
from calibrant.judging.text import normalise
from calibrant.tables import FLAG, TEXT

NO_LABEL = "the answer names no one label"
ANSWER, GOLD = normalise(pl.col("answer")), pl.col("gold").list.eval(normalise(pl.element()))
NO_ANSWER = (
    rf"\b(?:{UNANSWERABLE}|no answer|not answerable|(?:cannot|cant|can not) be (?:answered|determined)"
    r"|(?:passage|context|text) (?:does not|doesnt)|not (?:mentioned|stated|specified|given|provided) in)\b"
)


def word_f1(answer: str, gold: str) -> float:
    said, wanted = answer.split(), gold.split()
    shared = (Counter(said) & Counter(wanted)).total()
    return 2 * shared / (len(said) + len(wanted)) if shared else 0.0


def verdicts(correct: pl.Series | Sequence[bool | None], unclear: str | None = None) -> pl.DataFrame:
    """A judge's result. `unclear` is the reason wherever `correct` is null."""
    return pl.DataFrame({"correct": pl.Series(correct, dtype=FLAG)}).with_columns(unclear=pl.lit(unclear, TEXT))


def by_match(rows: pl.DataFrame, _settings: Judge) -> pl.DataFrame:
    from calibrant.judging.matching import match  # a service judges nothing, and need not load its libraries

    found = [match(*row) for row in rows.select("answer", "gold", "question").iter_rows()]
    return pl.DataFrame(found, schema={"correct": FLAG, "unclear": TEXT}, orient="row")


def exact(rows: pl.DataFrame, _settings: Judge) -> pl.DataFrame:
    return verdicts(rows.select(ANSWER.is_in(GOLD)).to_series())


def f1(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    pairs = rows.select(ANSWER, GOLD).iter_rows()
    best = [max(word_f1(answer, alias) for alias in aliases) for answer, aliases in pairs]
    return verdicts(pl.Series(best, dtype=pl.Float64) > settings.threshold)


def option(rows: pl.DataFrame, _settings: Judge) -> pl.DataFrame:
    return verdicts(rows.select(canonical_labels(rows, "answer").is_in(rows["gold"])).to_series(), NO_LABEL)


def ordinal(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    """Whether each chosen label is a right one, or within the tolerance's steps of one."""
    if not (steps := settings.tolerance):
        return option(rows, settings)
    chosen = canonical_labels(rows, "answer")
    is_near = [
        any(abs(labels.index(label) - labels.index(right)) <= steps for right in gold)
        if label and labels and gold
        else None
        for label, labels, gold in zip(chosen, rows["labels"].to_list(), rows["gold"].to_list(), strict=True)
    ]
    return verdicts(is_near, NO_LABEL)


def number(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    from calibrant.judging.numbers import UNCLEAR, judge_number

    asked = rows.select("answer", "gold", "question").iter_rows()
    judge = partial(judge_number, tolerance=settings.tolerance, relative=settings.relative_tolerance)
    return verdicts(list(starmap(judge, asked)), UNCLEAR)


def answer_set(rows: pl.DataFrame, _settings: Judge) -> pl.DataFrame:
    """One of several answers must be in the set. A single answer must name the whole set, and no more."""
    items = rows.select(ANSWER, GOLD, pl.col("kind") == "answer_set").iter_rows()
    return verdicts([text in gold if is_one else _names_all(text, gold) for text, gold, is_one in items])


def unanswerable(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    """Abstaining is right where there is no answer, and only there. Any other answer is judged as an open one."""
    abstains = ANSWER.str.contains(NO_ANSWER) | (pl.col("status") == "refused")
    as_open = (f1 if settings.for_open_questions == "f1" else by_match)(rows, settings)
    verdict = pl.when(GOLD.list.contains(UNANSWERABLE)).then(abstains).otherwise(as_open["correct"])
    return as_open.with_columns(correct=rows.select(verdict).to_series())


def _names_all(answer: str, wanted: list[str]) -> bool:
    # The names are struck out one by one, since a name may itself hold a comma or an "and".
    rest = f" {answer} "
    for name in sorted(set(wanted), key=len, reverse=True):
        if f" {name} " not in rest:
            return False
        rest = rest.replace(f" {name} ", " and ", 1)
    return set(rest.split()) == {"and"}
