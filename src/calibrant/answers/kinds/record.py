"""A JSON object. Its claims are its fields.

`field_verdicts` is imported late, since a service judges nothing and need not load it.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import polars as pl

from calibrant.answers.kind import Kind, ParsedReply, Row, read_whole
from calibrant.config import Judge, Task
from calibrant.grounding.claim import Claim, Grounds, NliQuestion
from calibrant.grounding.field_signals import describe_fields, ground_fields
from calibrant.judging.final_answer import read_final_answer
from calibrant.judging.records import child_path, field_name, find_record, has_items, is_record, read_fields, to_json
from calibrant.judging.rules import by_all_fields
from calibrant.judging.wrapping import Span

if TYPE_CHECKING:
    from calibrant.judging.field_verdicts import FieldVerdict

NO_RECORD = "the reply is not one valid JSON object"
CELLS_TO_TELL_KIND = 200
MIN_RECORD_SHARE = 0.8  # of the answers, for a dataset without gold to be one of records


class Record(Kind):
    instruction = "Reply with one JSON object alone."
    max_tokens = 512
    judge = "fields"
    readable_statuses = ("ok", "truncated", "tool_call")
    has_fields = True

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        return Task(kind="record") if _are_records(examples) else None

    def read(self, example: Row, reply: str, cut_off: bool, is_recorded: bool) -> ParsedReply:
        whole = read_whole(example, reply, cut_off)
        if whole.answers and (record := find_record(whole.answers[0])):
            span = Span(*(whole.span.start + place for place in record.span))
            return ParsedReply([span.of(reply)], span=span)
        return whole._replace(status="unreadable", reason=NO_RECORD) if whole.status == "ok" else whole

    def field_verdicts(self, row: Row, golds: list[str], settings: Judge) -> "list[FieldVerdict] | None":
        """Return the verdict on each field. None if the answer or the golds are not of this kind."""
        from calibrant.judging.field_verdicts import judge_record

        return judge_record(row["answer"], golds, settings)

    def verdicts(self, rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
        needed = rows.select("answer", "gold", *self.columns).iter_rows(named=True)
        return by_all_fields(self.field_verdicts(row, row["gold"], settings) for row in needed)

    def claims(self, row: Row) -> list[Claim]:
        return [Claim(each.text, each.span, each.path, each.value) for each in read_fields(row["answer"])]

    def add_signals(self, claims: Sequence[Claim], row: Row, grounds: Grounds) -> list[NliQuestion]:
        describe_fields(claims)
        if grounds.source and "grounding" in grounds.methods:
            ground_fields(claims, row["question"] if row["context"] else "", grounds.source)
        if grounds.samples:
            compare_with_samples(claims, grounds.samples, grounds.dataset.judge)
        return []

    def label_by_gold(self, claims: Sequence[Claim], row: Row, settings: Judge) -> list[Claim]:
        from calibrant.judging.field_verdicts import MISSING

        by_path = {claim.path: claim for claim in claims}
        missing = []
        for verdict in self.field_verdicts(row, row["gold"], settings) or []:
            if verdict.reason == MISSING:
                missing.append(Claim(None, path=verdict.path, correct=False, reason=MISSING))
            else:
                by_path[verdict.path].correct, by_path[verdict.path].reason = verdict.correct, verdict.reason
        return missing

    def supports(self, row: Row, other: str, settings: Judge) -> list[float]:
        verdicts = self.field_verdicts(row, [other], settings) or []
        return [0.5 if verdict.correct is None else float(verdict.correct) for verdict in verdicts]

    def keep(self, answer: str, kept: Sequence[Row]) -> str | None:
        record = find_record(answer)
        assert record  # or it would have no fields
        return to_json(_with_fields(record.content, "", {claim["field"] for claim in kept}))


def _are_records(examples: pl.DataFrame) -> bool:
    """Return whether the golds are objects or, without any, the answers are objects that mark no one answer."""
    golds = examples["gold"].drop_nulls().head(CELLS_TO_TELL_KIND).list.first()
    if len(golds):
        return all(map(is_record, golds))
    answers = examples["recorded_answer"].drop_nulls()
    if answers.str.contains("{", literal=True).sum() < max(MIN_RECORD_SHARE * len(answers), 1):
        return False
    finals = [read_final_answer(answer).text or "" for answer in answers.head(CELLS_TO_TELL_KIND)]
    return sum(map(is_record, finals)) >= MIN_RECORD_SHARE * len(finals)


def compare_with_samples(
    fields: Sequence[Claim], samples: Sequence[str], settings: Judge, rename: Callable[[str], str] = str
) -> None:
    """Set the share of the samples that give each field the same value. In a list, any item may have it.

    Fields count as the same if `rename` gives their paths one name.
    """
    from calibrant.judging.field_verdicts import same_value

    by_sample = []
    for sample in samples:
        values = defaultdict(list)
        for each in read_fields(sample):
            values[field_name(rename(each.path))].append(each.value)
        by_sample.append(values)
    for own in fields:
        name = field_name(rename(own.path or ""))
        own.signals["samples_words_found"] = fmean(
            bool(values) and any(same_value(own.value, other, name, settings) for other in values.get(name, [None]))
            for values in by_sample
        )


def _with_fields(value: Any, path: str, kept: Container[str]) -> Any:
    """Return a part of a record without the fields that are not kept. A null would say that the source has none."""
    if isinstance(value, dict):
        children = {key: (child, child_path(path, key)) for key, child in value.items()}
        return {key: _with_fields(*child, kept) for key, child in children.items() if _stays(*child, kept)}
    if has_items(value):
        items = [(child, f"{path}[{index}]") for index, child in enumerate(value)]
        return [_with_fields(*item, kept) for item in items if _stays(*item, kept)]
    return value


def _stays(value: Any, path: str, kept: Container[str]) -> bool:
    return path in kept or isinstance(value, dict) or has_items(value)


KIND = Record()
