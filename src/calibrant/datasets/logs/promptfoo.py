"""The reader of the results that `promptfoo eval --output` writes, as JSON or JSON Lines."""

from collections.abc import Collection, Iterator
from typing import Any

from calibrant.datasets.files import read_documents
from calibrant.datasets.logs.entries import (
    FAILED,
    TOOL_CALL,
    Answer,
    Entries,
    Entry,
    Json,
    Log,
    reading_entry,
    why_unfinished,
)
from calibrant.datasets.logs.prompts import as_chat, question_and_passages
from calibrant.datasets.logs.scores import CORRECTNESS, Score, Scorers
from calibrant.datasets.messages import as_text, question_and_context
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile

# The assertions that compare an output with its test's own expected answer.
ASSERTIONS = r"equals|i?contains(_all|_any)?|model_graded_factuality"
WITH_WHOLE_ANSWER = ("equals", "factuality", "model-graded-factuality")
PROVIDER_ERROR = 2  # a `failureReason`. A failed assertion fills `error` too.

Check = tuple[str, str]  # an assertion's type and value


def parse(source: DataFile, rejections: Rejections) -> Entries:
    documents = list(read_documents(source, rejections))
    results = [result for each in documents for result in (each["results"]["results"] if "results" in each else [each])]
    checks_by_test: dict[str, set[Check]] = {}
    readable = []
    for row, result in zip(rejections.free_numbers(source.name), results, strict=False):
        with reading_entry(source, row, rejections):
            if checks := set(map(_check, _graded(result))):
                checks_by_test[as_text(result.get("vars"))] = checks
            readable.append((row, result))
    # What the output of every test must contain is a matter of form, such as a heading. JSON Lines have no `config`.
    shared = set.intersection(*checks_by_test.values()) if len(checks_by_test) > 1 else set()
    shared |= {check for document in documents for check in _default_checks(document)}
    of_form = {check for check in shared if "contains" in check[0]}
    for row, result in readable:
        with reading_entry(source, row, rejections):
            yield row, _entry(result, of_form)


def _default_checks(document: Json) -> list[Check]:
    default = document["config"].get("defaultTest") if "config" in document else None
    assertions = default.get("assert") or [] if isinstance(default, dict) else []
    return [_check({"assertion": each}) for each in assertions if "type" in each]


def _entry(result: Json, of_form: Collection[Check]) -> Entry:
    chat, response = as_chat(result["prompt"]["raw"]), result.get("response") or {}
    output = response.get("output")
    if output is None or response.get("error") or result.get("failureReason") == PROVIDER_ERROR:
        return FAILED
    if reason := TOOL_CALL if _is_tool_call(output) else why_unfinished(response.get("finishReason")):
        return reason
    graded = [each for each in _graded(result) if _check(each) not in of_form]
    expected = (value for kind, value in map(_check, graded) if kind in WITH_WHOLE_ANSWER)
    fields = {
        "id": result.get("id"),
        **(question_and_context(chat) if len(chat) > 1 else question_and_passages(chat, result.get("vars") or {})),
        "answer": as_text(output),
        "gold": [value for value in expected if not value.startswith("file://") and "{{" not in value],
        "model": result["provider"].get("label") or result["provider"]["id"],
        "prompt": result["prompt"].get("label"),
    }
    return Answer(fields, list(map(_score, graded)))


def _is_tool_call(output: Any) -> bool:
    if isinstance(output, list):
        return any(isinstance(each, dict) and each.get("type") in ("function", "tool_use") for each in output)
    return isinstance(output, dict) and bool(output.get("tool_calls"))


def _graded(result: Json) -> Iterator[Json]:
    """Yield each assertion's result. One of weight 0 always passes, and a set with a threshold may pass in part."""
    components = (result.get("gradingResult") or {}).get("componentResults") or []
    passed_sets = [each for each in components if each.get("componentResults") and each["pass"]]
    excused = [member for each in passed_sets for member in each["componentResults"] if not member["pass"]]
    for each in components:
        if each.get("assertion") and each["assertion"].get("weight") != 0 and each not in excused:
            yield each


def _check(graded: Json) -> Check:
    value = (graded.get("metadata") or {}).get("renderedAssertionValue", graded["assertion"].get("value", ""))
    return graded["assertion"]["type"], as_text(value)


def _score(graded: Json) -> Score:
    """An assertion goes by the name of its `metric`, if any. A grader that breaks down is logged as a failure."""
    is_broken = (graded.get("metadata") or {}).get("graderError")
    return Score(
        graded["assertion"].get("metric") or graded["assertion"]["type"], None if is_broken else graded["pass"]
    )


LOG = Log(
    "promptfoo",
    "The results that `promptfoo eval --output` writes, as JSON or JSON Lines.",
    parse,
    recognises=lambda _source, first: {"evalId", "results"} <= first.keys() or {"promptIdx", "testIdx"} <= first.keys(),
    folder_patterns=("*.json", "*.jsonl"),
    scorers=Scorers(f"{ASSERTIONS}|{CORRECTNESS}", must_all_pass=True),
)
