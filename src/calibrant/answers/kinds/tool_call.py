"""One call of a tool, or several in any order. It is a record, whose fields are the tool's name and the arguments."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import TYPE_CHECKING

import polars as pl

from calibrant.answers.kind import Agreement, Check, ParsedReply, Row, read_whole
from calibrant.answers.kinds.record import CELLS_TO_TELL_KIND, Record, compare_with_samples
from calibrant.config import Judge, Task
from calibrant.engines.reply_shapes import TOOL
from calibrant.grounding.claim import Claim, Grounds, NliQuestion
from calibrant.grounding.field_signals import find_value, ground_fields, is_stated
from calibrant.grounding.passages import WORD_BREAK_IN_KEY
from calibrant.grounding.sources import Source
from calibrant.grounding.words import Words
from calibrant.judging.calls import (
    Call,
    as_record,
    call_paths,
    canonical_calls,
    is_broken_call,
    owners_of_fields,
    read_calls,
)
from calibrant.judging.records import find_record, is_record, read_fields, to_json
from calibrant.judging.tools import Tool, read_tools
from calibrant.judging.wrapping import Span
from calibrant.tables import FLAG, TEXT
from calibrant.values.texts import canonical

if TYPE_CHECKING:
    from calibrant.judging.field_verdicts import FieldVerdict

REPLY = "$reply"  # the one field of an answer that calls no tool
BROKEN = "the call is not valid JSON, or is nested too deeply"
MIN_CALL_SHARE = 0.9  # of the answers. With fewer, those in text are no failed calls, and have a kind of their own
NO_TOOLS = "tools is no JSON list of tools with their schemas"

_index = lru_cache(maxsize=1)(Source)


class ToolCall(Record):
    instruction = 'Reply with your tool calls alone, as in [{"name": "...", "arguments": {...}}].'
    is_action = True
    is_told_by_row = True
    columns = ("tools",)
    checks = (
        Check("tool_exists", "Whether it calls tools, and only those that were offered.", "tools", NO_TOOLS, True),
        Check("arguments_valid", "Whether the arguments fit their tool's schema.", "tools", NO_TOOLS, True),
        Check("tool_suits", "How near a tool's description is to the question, beside the nearest.", "tools", NO_TOOLS),
        Check(
            "arguments_given", "The share of the arguments' words that the conversation or the schema has.", "answer"
        ),
        Check("request_covered", "The share of the question's numbers and names that the calls use.", "answer"),
    )

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        answers = examples["recorded_answer"].drop_nulls()
        answers = answers.gather_every(len(answers) // CELLS_TO_TELL_KIND + 1)  # a log may open with a run of calls
        calls = sum(map(_is_call, answers))
        return Task(kind="tool_call") if calls >= max(MIN_CALL_SHARE * len(answers), 1) else None

    def fits(self, examples: pl.DataFrame) -> pl.Series:
        return examples["tools"].is_not_null() | pl.Series(map(_is_call, examples["recorded_answer"]), dtype=FLAG)

    def recognises(self, examples: pl.DataFrame) -> pl.Series:
        answers = examples.select(pl.when(pl.col("tools").is_not_null()).then("recorded_answer")).to_series()
        return answers.is_in([answer for answer in answers.drop_nulls().unique() if _is_call(answer)]).fill_null(False)

    def read(self, example: Row, reply: str, cut_off: bool, is_recorded: bool) -> ParsedReply:
        whole = read_whole(example, reply, cut_off)
        text = whole.answers[0] if whole.answers else ""
        if not (calls := read_calls(text)):
            return whole._replace(status="unreadable", reason=BROKEN) if is_broken_call(text) else whole
        # A reply that is a record already stays as written, so that its tokens line up with its fields.
        record = find_record(text) if is_record(text) else None
        is_as_written = record and to_json(record.content) == as_record(calls)
        return ParsedReply([text if is_as_written else as_record(calls)], span=whole.span)

    def canonical(self, answers: pl.Series) -> pl.Series:
        distinct = answers.drop_nulls().unique()
        forms = [canonical_calls(calls) if (calls := read_calls(each)) else canonical(each) for each in distinct]
        return answers.replace_strict(distinct, forms, return_dtype=TEXT)

    def agreement(self, row: Row, settings: Judge) -> Agreement:
        """One argument that differs makes it another action."""
        other = row["other"] if read_calls(row["other"]) else "[]"
        supports = self.supports(row, other, settings) or [0]
        return Agreement(min(supports), fmean(supports))

    def field_verdicts(self, row: Row, golds: list[str], settings: Judge) -> "list[FieldVerdict] | None":
        from calibrant.judging.call_verdicts import judge_calls
        from calibrant.judging.field_verdicts import FieldVerdict

        if calls := read_calls(row["answer"]):
            return judge_calls(calls, golds, read_tools(row["tools"]) or {}, settings)
        wanted = [calls for calls in map(read_calls, golds) if calls is not None]
        return [FieldVerdict(REPLY, [] in wanted)] if wanted else None

    def claims(self, row: Row) -> list[Claim]:
        answer = row["answer"]
        return super().claims(row) if read_calls(answer) else [Claim(answer, Span(0, len(answer)), REPLY, answer)]

    def check(self, row: Row) -> dict[str, float]:
        calls, tools = read_calls(row["answer"]) or [], read_tools(row["tools"])
        asked, used = Words(row["question"]), Words(WORD_BREAK_IN_KEY.sub(" ", as_record(calls)))
        found = _shares_given(calls, tools or {}, _conversation(row))
        scores = {
            "arguments_given": fmean(found.values() or [1]),
            "request_covered": fmean([token in used.written for token in asked.numbers | asked.names] or [1]),
        }
        if tools is None:
            return scores
        scores["tool_exists"] = bool(calls) and all(call.name in tools for call in calls)
        scores["tool_suits"] = min((_suitability(tools, asked).get(call.name, 0) for call in calls), default=0)
        if (misfits := _misfits(calls, tools)) is not None:
            scores["arguments_valid"] = not misfits
        return scores

    def add_signals(self, claims: Sequence[Claim], row: Row, grounds: Grounds) -> list[NliQuestion]:
        calls, tools, source = read_calls(row["answer"]) or [], read_tools(row["tools"]), _conversation(row)
        owners, given = owners_of_fields(calls), _shares_given(calls, tools or {}, source)
        misfits = _misfits(calls, tools) if tools else None
        ground_fields([claim for claim in claims if claim.path in owners and owners[claim.path][1] != TOOL], "", source)
        for claim in claims:
            path = claim.path or ""
            claim.signals["words_found"] = given.get(path, float(path in owners))
            if path in owners and tools:
                call, name = owners[path]
                claim.signals["is_required"] = name == TOOL or (call.name in tools and tools[call.name].requires(name))
                if call.name not in tools or misfits is not None:
                    claim.signals["fits_schema"] = call.name in tools and not _lies_within(path, misfits or [])
        if grounds.samples:
            compare_with_samples(claims, grounds.samples, grounds.dataset.judge, _argument_name)
        return []

    def keep(self, answer: str, kept: Sequence[Row]) -> str | None:
        """A call that has lost an argument would do something else, so it is kept whole or not at all."""
        return answer if len(kept) == len(self.claims({"answer": answer})) else None


def _is_call(answer: str | None) -> bool:
    return bool(answer and (read_calls(answer) or is_broken_call(answer)))


def _conversation(row: Row) -> Source:
    return _index(to_json([text for text in (row["context"], row["question"]) if text]))


def _shares_given(calls: Sequence[Call], tools: Mapping[str, Tool], source: Source) -> dict[str, float]:
    """Return, by the path of each value, the share of its words that the conversation has, or 1 if the schema does."""
    owners, shares = owners_of_fields(calls), {}
    for field in read_fields(as_record(calls)) if calls else ():
        call, name = owners[field.path]
        if name != TOOL and is_stated(field.value):
            is_listed = call.name in tools and tools[call.name].lists(name, field.value)
            shares[field.path] = 1 if is_listed else find_value(source, field.value)[0]
    return shares


def _suitability(tools: Mapping[str, Tool], asked: Words) -> dict[str, float]:
    """Return how many of the question's words each tool's name and description have, as a share of the most."""
    shared = {name: 1 + len(asked.written.keys() & _tool_words(name, tool.description)) for name, tool in tools.items()}
    most = max(shared.values(), default=1)
    return {name: count / most for name, count in shared.items()}


@lru_cache(maxsize=1024)
def _tool_words(name: str, description: str) -> frozenset[str]:
    return frozenset(Words(f"{WORD_BREAK_IN_KEY.sub(' ', name)} {description}").written)


def _misfits(calls: Sequence[Call], tools: Mapping[str, Tool]) -> list[str] | None:
    """Return the paths of what breaks a schema. A call that lacks an argument gives its own path."""
    found = [tools[call.name].misfits(call, path) for path, call in call_paths(calls) if call.name in tools]
    return None if None in found else [path for paths in found for path in paths or ()]


def _lies_within(path: str, misfits: Sequence[str]) -> bool:
    """What is wrong with a call as a whole is not held against each of its arguments."""
    arguments = (each for each in misfits if _argument_name(each))
    return any(path == each or path.startswith((f"{each}.", f"{each}[")) for each in arguments)


def _argument_name(path: str) -> str:
    """Return a field's path within its own call."""
    return path.partition("]")[2].removeprefix(".") if path.startswith("calls[") else path


KIND = ToolCall()
