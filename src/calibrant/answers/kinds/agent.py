"""An agent's whole run, which the column `messages` holds. It is right if it did its task."""

import math
from collections.abc import Callable
from statistics import fmean

import polars as pl

from calibrant.answers.kind import Check, Kind, ParsedReply, Row, read_whole
from calibrant.config import Task
from calibrant.grounding.runs import MAX_RUN_CHARS, TOOL_RESULT, Run
from calibrant.judging.results import is_empty
from calibrant.tables import INTEGER, TEXT

MESSAGES = pl.col("messages")
NO_TEXT = "(no message)"  # the answer of a run in which the agent only called tools
MIN_RESULTS = 2  # in most of the runs. One look-up and then an answer is how RAG works too
LAST_MESSAGES = 4
TEXTS: dict[str, Callable[[Run], str]] = {
    "the run's words": Run.text,
    "the run's last words": lambda run: run.text(LAST_MESSAGES),
    "the tools that it called": lambda run: " ".join(action.tool for action in run.actions),
}


class Agent(Kind):
    is_action = True
    columns = ("messages",)
    problem = (
        (MESSAGES.str.len_chars() > MAX_RUN_CHARS).fill_null(True),
        f"an agent's run needs messages: a JSON list of chat messages, of at most {MAX_RUN_CHARS:,} characters.",
    )
    checks = (
        Check("calls_worked", "The share of a run's tool calls that gave no error.", "messages"),
        Check(
            "ended_well", "Whether every tool worked when last called, and the last one returned anything.", "messages"
        ),
        Check("no_repeats", "The share of a run's tool calls that repeat no earlier one.", "messages"),
        Check("report_supported", "How far the tools' results bear out a run's last message.", "messages"),
        Check("run_brevity", "Minus the log of the number of a run's messages.", "messages"),
    )
    texts = tuple(TEXTS)
    results = ("doubtful_step", "step_doubt")

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        """A gold that no label overrules is for judging one short answer, and marks are for a long one's claims."""
        is_run = MESSAGES.str.count_matches(TOOL_RESULT, literal=True).fill_null(0) >= MIN_RESULTS
        is_judged = pl.col("gold").is_not_null() & pl.col("recorded_correct").is_null()
        is_marked = pl.any_horizontal(pl.col("recorded_claims", "claim_labels", "recorded_spans").is_not_null())
        is_answered = pl.col("recorded_answer").is_not_null()
        are_runs = (is_run.mean() > 0.5) & (is_judged.mean() < 0.5) & ~is_marked.any() & is_answered.all()
        return Task(kind="agent") if examples.select(are_runs).item() else None

    def fits(self, examples: pl.DataFrame) -> pl.Series:
        return examples["messages"].is_not_null()

    def prepare(self, examples: pl.DataFrame) -> pl.DataFrame:
        """A chat's question is the user's last message, but a run's is the first. Its context is the run itself."""
        prepared = []
        for messages, question, answer in examples.select("messages", "question", "recorded_answer").iter_rows():
            run = Run(messages)
            asked, said = run.said_by("user"), run.said_by("assistant")
            prepared.append((asked[0] if question in asked[-1:] else question, answer or [NO_TEXT, *said][-1]))
        columns = pl.DataFrame(prepared, {"question": TEXT, "recorded_answer": TEXT}, orient="row")
        return examples.with_columns(*columns, context=pl.lit(None, TEXT))

    def read(self, example: Row, reply: str, cut_off: bool, is_recorded: bool) -> ParsedReply:
        whole = read_whole(example, reply, cut_off)
        # To turn a request down may be just what the task called for.
        return whole._replace(status="ok", reason=None) if whole.answers else whole

    def check(self, row: Row) -> dict[str, float]:
        run = Run(row["messages"])
        actions, last = run.actions, run.actions[-1].result if run.actions else None
        return {
            "calls_worked": fmean([not action.has_failed for action in actions] or [1]),
            "ended_well": 0 if run.unmended else 0.5 if last and is_empty(last) else 1,
            "no_repeats": fmean([not action.is_repeat for action in actions] or [1]),
            "report_supported": 0 if run.claims_what_failed else fmean([1, *run.stated_values.values()]),
            "run_brevity": -math.log(len(run.messages)),
        }

    def text(self, name: str, row: Row) -> str:
        return TEXTS[name](Run(row["messages"]))

    def describe(self, rows: pl.DataFrame) -> pl.DataFrame:
        doubts = [Run(messages).most_doubtful() or (None, None) for messages in rows["messages"]]
        return pl.DataFrame(list(map(tuple, doubts)), {"doubtful_step": INTEGER, "step_doubt": TEXT}, orient="row")


KIND = Agent()
