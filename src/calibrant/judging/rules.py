"""The judges that need no model.

Each takes answers that are joined with their examples. It returns `correct`, and `unclear`: the reason wherever
`correct` is null.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import polars as pl

from calibrant.config import UNANSWERABLE, Judge
from calibrant.judging.labels import named_labels
from calibrant.tables import FLAG, TEXT
from calibrant.values.code import REWRITTEN, compare_code, is_code
from calibrant.values.reading import Asked
from calibrant.values.texts import canonical, canonical_texts, compare_texts, differ, letter_set
from calibrant.values.value import Tolerance

if TYPE_CHECKING:
    from calibrant.judging.field_verdicts import FieldVerdict

NO_LABEL = "the answer names no one label"
# Ways to say that the question has no answer, as they read in their canonical form.
NO_ANSWER = (
    rf"\b(?:{UNANSWERABLE}|no answer|not answerable|(?:cannot|cant|can not) be (?:answered|determined)"
    r"|(?:passage|context|text) (?:does not|doesnt)|not (?:mentioned|stated|specified|given|provided) in)\b"
)


def word_f1(answer: str, gold: str) -> float:
    """Return the F1 score of the words that two canonical texts share."""
    answer_words, gold_words = answer.split(), gold.split()
    shared = (Counter(answer_words) & Counter(gold_words)).total()
    return 2 * shared / (len(answer_words) + len(gold_words)) if shared else 0.0


def best_of(found: Iterable[bool | None]) -> bool | None:
    """Return the verdict on an answer, given that by each accepted one."""
    distinct = set(found)
    return True if True in distinct else None if None in distinct else False


def verdicts(correct: pl.Series | Sequence[bool | None], unclear: str | None = None) -> pl.DataFrame:
    """Return a judge's result, with one `unclear` reason for all the rows where `correct` is null."""
    return pl.DataFrame({"correct": pl.Series(correct, dtype=FLAG)}).with_columns(unclear=pl.lit(unclear, TEXT))


def by_fields(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    from calibrant.judging.field_verdicts import judge_record

    return by_all_fields(
        judge_record(answer, gold, settings) for answer, gold in rows.select("answer", "gold").iter_rows()
    )


def by_results(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    from calibrant.judging.databases import judge_queries

    return judge_queries(rows, settings)


def by_all_fields(records: "Iterable[Sequence[FieldVerdict] | None]") -> pl.DataFrame:
    """Judge a record right if every field is, and none is missing or extra."""
    from calibrant.judging.field_verdicts import AMBIGUOUS

    results: list[tuple[bool | None, str | None]] = []
    for fields in records:
        if fields is None:
            results.append((None, "the answer or the gold is not a JSON object or a call"))
        elif any(field.correct is False for field in fields):
            results.append((False, None))
        else:
            results.append((True, None) if all(field.correct for field in fields) else (None, AMBIGUOUS))
    return pl.DataFrame(results, schema={"correct": FLAG, "unclear": TEXT}, orient="row")


def by_match(rows: pl.DataFrame, _settings: Judge) -> pl.DataFrame:
    """Judge whether each answer gives an accepted one, in whatever words surround it."""
    from calibrant.judging.matching import match  # imported late, since serving judges nothing and need not load it

    results = [match(*row) for row in rows.select("answer", "gold", "question").iter_rows()]
    return pl.DataFrame(results, schema={"correct": FLAG, "unclear": TEXT}, orient="row")


def exact(rows: pl.DataFrame, _settings: Judge) -> pl.DataFrame:
    """Judge whether each answer equals an accepted one, but for its spelling."""

    def is_equal(answer: str, accepted: str, question: str) -> bool:
        if is_code(accepted) or letter_set(accepted):
            return canonical(answer) == canonical(accepted)
        return bool(compare_texts(answer, accepted, Asked.by(question)))

    asked = rows.select("answer", "gold", "question").iter_rows()
    return verdicts([any(is_equal(answer, each, question) for each in gold) for answer, gold, question in asked])


def f1(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    """Judge whether each answer's word F1 with an accepted one is above the threshold, and no value of it differs."""

    def overlaps(answer: str, accepted: str) -> bool | None:
        if is_code(accepted):
            return compare_code(answer, accepted)
        return word_f1(canonical(answer), canonical(accepted)) > settings.threshold and not differ(answer, accepted)

    pairs = rows.select("answer", "gold").iter_rows()
    return verdicts([best_of(overlaps(answer, each) for each in gold) for answer, gold in pairs], REWRITTEN)


def option(rows: pl.DataFrame, _settings: Judge) -> pl.DataFrame:
    """Judge whether each answer names a right label."""
    return verdicts(rows.select(named_labels(rows, "answer").is_in(rows["gold"])).to_series(), NO_LABEL)


def ordinal(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    """Judge whether each answer names a right label, or one within `tolerance` steps of it on the scale."""
    if not settings.tolerance:
        return option(rows, settings)

    def is_near(label: str | None, scale: list[str] | None, gold: list[str] | None) -> bool | None:
        if not (label and scale and gold):
            return None
        return any(abs(scale.index(label) - scale.index(right)) <= settings.tolerance for right in gold)

    columns = zip(named_labels(rows, "answer"), rows["labels"].to_list(), rows["gold"].to_list(), strict=True)
    return verdicts([is_near(label, scale, gold) for label, scale, gold in columns], NO_LABEL)


def number(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    """Judge whether the number that each answer comes to is an accepted one, within the tolerances."""
    from calibrant.judging.numbers import UNCLEAR, judge_number

    correct = [
        judge_number(answer, gold, question, Tolerance(settings.tolerance, settings.relative_tolerance))
        for answer, gold, question in rows.select("answer", "gold", "question").iter_rows()
    ]
    return verdicts(correct, UNCLEAR)


def answer_set(rows: pl.DataFrame, _settings: Judge) -> pl.DataFrame:
    """Judge an item of an `answer_set` by whether it is in the gold. Any other answer must name all of it, no more."""
    results = []
    for answer, gold, kind in rows.select("answer", "gold", "kind").iter_rows():
        text, names = canonical(answer), list(map(canonical, gold))
        results.append(text in names if kind == "answer_set" else _names_all(text, names))
    return verdicts(results)


def unanswerable(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    """Judge abstaining as right where the question has no answer. Other questions are judged as open ones."""
    says_so = canonical_texts(rows["answer"]).str.contains(NO_ANSWER)
    is_refused = rows["status"] == "refused"
    open_judge = f1 if settings.for_open_questions == "f1" else by_match
    as_open = open_judge(rows, settings)
    # "I don't know" is neither right nor wrong where there is an answer, but to deny that there is one is wrong.
    verdict = (
        pl.when(pl.col("gold").list.eval(pl.element().str.to_lowercase()).list.contains(UNANSWERABLE))
        .then(says_so | is_refused)
        .when(says_so | ~is_refused)
        .then(as_open["correct"] & ~is_refused)
    )
    return as_open.with_columns(correct=rows.select(verdict).to_series())


def _names_all(answer: str, names: list[str]) -> bool:
    """Return whether the answer is a list of exactly these names."""
    # The names are struck out one by one, since a name may itself hold a comma or an "and".
    rest = f" {answer} "
    for name in sorted(set(names), key=len, reverse=True):
        if f" {name} " not in rest:
            return False
        rest = rest.replace(f" {name} ", " and ", 1)
    return set(rest.split()) == {"and"}


RULE_JUDGES: dict[str, Callable[[pl.DataFrame, Judge], pl.DataFrame]] = {
    "match": by_match,
    "exact": exact,
    "f1": f1,
    "option": option,
    "ordinal": ordinal,
    "number": number,
    "set": answer_set,
    "fields": by_fields,
    "results": by_results,
    "unanswerable": unanswerable,
}
