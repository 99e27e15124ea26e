"""What a kind of answer is: how it is asked for and read, when two are the same, and its claims if it has any.

Each kind is a module of `kinds/`, whose `KIND` overrides what differs from a short answer.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import polars as pl

from calibrant.config import Judge, Task
from calibrant.engines.reasoning import reasoning_length
from calibrant.grounding.claim import Claim, Grounds, NliQuestion
from calibrant.judging.final_answer import BLANK, CUT_OFF, DECLINED, UNFINISHED, FinalAnswer, read_final_answer
from calibrant.judging.labels import find_label
from calibrant.judging.refusals import is_refusal
from calibrant.judging.rules import RULE_JUDGES
from calibrant.judging.wrapping import Span, trim
from calibrant.values.texts import canonical_texts

NO_LABEL = "the reply names no one label"
UNCLEAR = 0.5  # the agreement of two answers that may or may not be the same
Row = Mapping[str, Any]  # an example, with its answer if it has one


class ParsedReply(NamedTuple):
    """The answers in one reply. Only a list has more than one."""

    answers: list[str]
    status: str = "ok"
    reason: str | None = None
    span: Span = Span(0, 0)  # where they are in the reply


class Check(NamedTuple):
    """A score that a kind gives its answers with no model. Higher is surer."""

    name: str  # as a method
    description: str
    field: str  # the column that it needs
    unscored: str | None = None  # why a row may have no score
    is_flaw: bool = False  # whether an answer that scores 0 is seldom right, whatever else speaks for it


class Agreement(NamedTuple):
    """How far two answers are the same, from 0 to 1: as wholes, and by a second measure."""

    agreement: float
    overlap: float


class Kind:
    """A short answer, and the base of every other kind."""

    instruction: str | None = None  # for the model, if the dataset gives none
    max_tokens = 64  # the default of `task.max_tokens`
    labels: pl.Expr | None = None  # the answers that are allowed, if the kind itself says which
    lists_answers = False  # whether a row's options or the settings must list the allowed answers
    problem: tuple[pl.Expr, str] | None = None  # which rows cannot be of this kind, and why
    judge: str | None = None  # the name of its judge, unless that is the one for labels or for open questions
    readable_statuses: tuple[str, ...] = ("ok", "truncated")  # of a model call
    is_list = False  # whether each of its items is an answer of its own
    is_prose = False  # whether its claims are sentences
    has_fields = False  # whether they are fields
    is_action = False  # whether it is carried out whole, and its context is a conversation and no document
    is_told_by_row = False  # whether `recognises` finds its rows among those of another kind
    columns: tuple[str, ...] = ()  # of `examples`, those that only some kinds read. Other kinds' rows do not keep them
    checks: tuple[Check, ...] = ()
    texts: tuple[str, ...] = ()  # the names of further texts, whose words the calibrator learns from
    results: tuple[str, ...] = ()  # the columns of `answers` that `describe` fills, and that `predict` returns

    @property
    def has_claims(self) -> bool:
        return self.is_prose or self.has_fields

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        """Return the task, if these rows leave no doubt that they are of this kind."""
        return None

    def fits(self, examples: pl.DataFrame) -> pl.Series:
        """Return which rows can be of this kind, where it is only implied. The others are short answers."""
        return pl.repeat(True, examples.height, eager=True)

    def recognises(self, examples: pl.DataFrame) -> pl.Series:
        """Return which rows are of this kind, whichever the others imply."""
        return pl.repeat(False, examples.height, eager=True)

    def prepare(self, examples: pl.DataFrame) -> pl.DataFrame:
        """Return the rows as this kind reads their columns. To do it twice must change nothing."""
        return examples

    def as_label(self, gold: pl.Expr) -> pl.Expr:
        """Return a gold in lower case as one of the labels, if the kind knows other spellings of them."""
        return gold

    def read(self, example: Row, reply: str, cut_off: bool, is_recorded: bool) -> ParsedReply:
        """Return the answers in a reply."""
        # Our own prompts ask for the answer alone. What a recorded reply was asked is not known.
        final = read_final_answer(reply, example["question"], cut_off=cut_off, asked_for_phrase=not is_recorded)
        if final.text is None:
            return ParsedReply([], final.status, final.reason)
        if example["labels"]:
            return _read_labelled(example, reply, final, is_recorded)
        return ParsedReply([final.text], final.status, final.reason, final.span)

    def canonical(self, answers: pl.Series) -> pl.Series:
        """Return each answer in a form that is equal for two spellings of it."""
        return canonical_texts(answers)

    def verdicts(self, rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
        """Run its `judge`. A kind whose judge is not among `RULE_JUDGES` gives the verdicts here."""
        return RULE_JUDGES[self.judge or ""](rows, settings)

    def agreement(self, row: Row, settings: Judge) -> Agreement | None:
        """Compare the row's `answer` with its `other`. None leaves that to the judge, with each as the other's gold."""
        if not self.has_claims:
            return None
        supports = self.supports(row, row["other"], settings) or [0]
        return Agreement(fmean(supports), min(supports))

    def check(self, row: Row) -> dict[str, float]:
        """Return the scores of its `checks`, by name."""
        return {}

    def text(self, name: str, row: Row) -> str:
        """Return one of its `texts`, from the row's own `columns`."""
        return ""

    def describe(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return its `results` for answers that are joined with their examples."""
        return rows.select(self.results)

    def claims(self, row: Row) -> list[Claim]:
        """Return an answer's claims, as far as no model is needed."""
        return []

    def add_signals(self, claims: Sequence[Claim], row: Row, grounds: Grounds) -> list[NliQuestion]:
        """Set the claims' free signals and their evidence, and return what to ask the NLI model about them."""
        return []

    def label_by_gold(self, claims: Sequence[Claim], row: Row, settings: Judge) -> list[Claim]:
        """Label the claims that the row's gold speaks of, and return those of the gold that the answer lacks."""
        return []

    def supports(self, row: Row, other: str, settings: Judge) -> list[float]:
        """Return, from 0 to 1, how far another answer supports each claim of the row's."""
        return []

    def keep(self, answer: str, kept: Sequence[Row]) -> str | None:
        """Return the answer with only these claims. No text may get through that is not theirs."""
        return answer


def read_whole(example: Row, reply: str, cut_off: bool) -> ParsedReply:
    """Return all that follows a reply's reasoning. No part of it is picked out as the answer."""
    start = reasoning_length(reply)
    if start is None or cut_off:
        return ParsedReply([], "truncated", UNFINISHED if start is None else CUT_OFF)
    span = trim(reply, Span(start, len(reply)))
    if not (text := span.of(reply)):
        return ParsedReply([], "unreadable", BLANK)
    if is_refusal(text, example["question"]):
        return ParsedReply([text], "refused", DECLINED, span)
    return ParsedReply([text], span=span)


def _read_labelled(example: Row, reply: str, final: FinalAnswer, is_recorded: bool) -> ParsedReply:
    """Return the one of the example's labels that the reply's final answer names."""
    text = final.text or ""
    match = find_label(text, example["labels"], example["options"])
    # "It cannot be determined" may be an option. "I cannot tell whether it is true" names none.
    if match and (final.status == "ok" or match.span.start == 0):
        if final.span.of(reply) != text:  # it was unescaped from JSON, so positions in it are not the reply's
            return ParsedReply([match.label], span=final.span)
        offset = final.span.start
        return ParsedReply([match.label], span=Span(offset + match.span.start, offset + match.span.end))
    # A recorded text is kept, since a person's label or a model's verdict may be about it.
    answers = [text] if is_recorded else []
    if final.status == "ok":
        return ParsedReply(answers, "unreadable", NO_LABEL, final.span)
    return ParsedReply(answers, final.status, final.reason, final.span)
