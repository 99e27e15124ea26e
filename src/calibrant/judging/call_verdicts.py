"""Compares tool calls with their gold, argument by argument. Parallel calls may be in any order."""

from collections.abc import Mapping, Sequence
from typing import Any

from calibrant.config import Judge
from calibrant.judging.calls import CALLS, Call, owners_of_fields, read_calls
from calibrant.judging.field_verdicts import EXTRA, FieldVerdict, judge_record
from calibrant.judging.records import find_record, to_json
from calibrant.judging.tools import Tool


def judge_calls(
    calls: Sequence[Call], golds: Sequence[str], tools: Mapping[str, Tool], settings: Judge
) -> list[FieldVerdict] | None:
    """Return the verdict on each field, by the gold that agrees most. None if no gold is a call.

    To give an argument its default is the same as to leave it out.
    """
    wanted = [records for gold in golds if (records := _gold_records(gold, calls, tools)) is not None]
    given = to_json({CALLS: [call.record for call in calls]})
    verdicts = judge_record(given, [to_json({CALLS: records}) for records in wanted], settings)
    if verdicts is None:
        return None
    if len(calls) == 1:
        verdicts = [each._replace(path=each.path.removeprefix(f"{CALLS}[0]").removeprefix(".")) for each in verdicts]
    at_default = {path for path, (call, name) in owners_of_fields(calls).items() if _is_default(call, name, tools)}
    return [
        FieldVerdict(each.path, True) if each.reason == EXTRA and each.path in at_default else each for each in verdicts
    ]


def _gold_records(gold: str, given: Sequence[Call], tools: Mapping[str, Tool]) -> list[dict[str, Any]] | None:
    if (calls := read_calls(gold)) is not None:
        return [{key: each for key, each in call.record.items() if not _is_default(call, key, tools)} for call in calls]
    # It may have the arguments alone. An object that names none of them is in some other form.
    record = find_record(gold)
    return [record.content] if record and any(record.content.keys() & call.arguments.keys() for call in given) else None


def _is_default(call: Call, name: str, tools: Mapping[str, Tool]) -> bool:
    return call.name in tools and tools[call.name].is_default(name, call.record[name])
