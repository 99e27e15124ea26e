"""The reader of deepeval's test runs."""

import re

from calibrant.datasets.files import read_documents
from calibrant.datasets.logs.entries import Answer, Entries, Entry, Json, Log, reading_entry
from calibrant.datasets.logs.scores import Score, Scorers
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile

METRIC_CLASS = re.compile(r" [\[(](GEval|DAG|ragas)[\])]$")  # as in "Correctness [GEval]"


def parse(source: DataFile, rejections: Rejections) -> Entries:
    runs = [document.get("testRunData", document) for document in read_documents(source, rejections)]
    cases = [case for run in runs for case in (*run["testCases"], *run.get("conversationalTestCases", ()))]
    for row, case in zip(rejections.free_numbers(source.name), cases, strict=False):
        with reading_entry(source, row, rejections):
            yield row, _entry(case)


def _entry(case: Json) -> Entry:
    """A case has no id, since its name is only its place in the run."""
    if "turns" in case:
        return "it scores a whole conversation"
    question = case["input"]
    if case.get("actualOutput") is None:
        return "it has no output"
    fields = {
        "question": question,
        "context": case.get("retrievalContext") or None,  # `context` is what should have been retrieved
        "answer": case["actualOutput"],
        "gold": [case.get("expectedOutput") or ""],
    }
    return Answer(fields, [_score(metric) for metric in case.get("metricsData") or []])


def _score(metric: Json) -> Score:
    """A metric that breaks down is logged as one that failed."""
    return Score(METRIC_CLASS.sub("", metric["name"]), None if metric.get("error") else metric.get("success"))


LOG = Log(
    "deepeval",
    "The test runs of deepeval, as JSON.",
    parse,
    recognises=lambda _source, first: "testRunData" in first or {"testCases", "metricsScores"} <= first.keys(),
    folder_patterns=("test_run_*.json", ".latest_test_run.json"),
    scorers=Scorers(),
)
