"""The section that shows an agent's most doubtful runs as conversations, each with its most doubtful step marked."""

from typing import Any

from calibrant.grounding.conversation import Turn, read_turns
from calibrant.report.parts import MAX_TEXT_CHARS, Section, truncate_sql
from calibrant.report.results import Results

SHOWN_RUNS = 5
TURNS_AT_EACH_END, TURNS_AROUND_DOUBT, MAX_CALLS, MAX_ARGUMENTS = 6, 2, 5, 12
RUNS_QUERY = f"""
SELECT {truncate_sql("example_id")} AS id, {truncate_sql("question")} AS question, messages, probability, percentile,
    correct, doubtful_step, step_doubt
FROM (
    FROM confidences JOIN answers USING (example_id, answer_index)
    SEMI JOIN (FROM examples WHERE messages IS NOT NULL) USING (example_id)
    WHERE percentile IS NOT NULL ORDER BY percentile, example_id LIMIT {SHOWN_RUNS}
) JOIN examples USING (example_id)
ORDER BY percentile, example_id
"""


def runs_section(results: Results) -> Section | None:
    runs = results.query(RUNS_QUERY).to_dicts()
    if not runs:
        return None
    for run in runs:
        run["turns"] = _shown_turns(read_turns(run.pop("messages")), run["doubtful_step"])
    figure = "percentile among all runs" if runs[0]["probability"] is None else "chance of having succeeded"
    guide = (
        f"Each has its {figure}. Rules mark its most doubtful step, such as a call that failed and was never made "
        "good. Open a run to read it. Long runs and messages are shortened."
    )
    return Section("Which runs are most doubtful?", guide, runs=runs)


def _shown_turns(turns: list[Turn], doubtful: int | None) -> list[dict[str, Any]]:
    """Return the first and last turns and those around the doubtful one, each with how many were skipped before it."""
    shown, last = [], -1
    for step, turn in enumerate(turns):
        is_near = doubtful is not None and abs(step - doubtful) <= TURNS_AROUND_DOUBT
        if is_near or min(step, len(turns) - 1 - step) < TURNS_AT_EACH_END:
            calls = [(_short(call.tool), _first_arguments(call.arguments)) for call in turn.calls[:MAX_CALLS]]
            own = {"role": _short(turn.role), "text": _short(turn.text), "calls": calls, "has_failed": turn.has_failed}
            shown.append(own | {"step": step, "skipped": step - last - 1})
            last = step
    return shown


def _first_arguments(arguments: list[tuple[str, str]]) -> list[tuple[str, str]]:
    rest = [("not shown", f"{len(arguments) - MAX_ARGUMENTS} more")] if len(arguments) > MAX_ARGUMENTS else []
    return [(_short(name), _short(value)) for name, value in arguments[:MAX_ARGUMENTS]] + rest


def _short(text: str) -> str:
    return text if len(text) <= MAX_TEXT_CHARS else text[:MAX_TEXT_CHARS] + "…"
