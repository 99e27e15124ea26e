import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.config import Dataset
from calibrant.datasets.frames import as_sheet
from calibrant.datasets.paths import with_paths
from calibrant.errors import CalibrantError
from support.data import shared

COLUMNS = {"question": "input.messages[-1].text", "answer": "output.text", "context": "retrieved[*].page"}


def trace(number):
    turns = [{"role": "system", "text": "Be brief."}] * number + [{"role": "user", "text": f"Who is number {number}?"}]
    pages = [{"page": "First passage."}, {"page": "Second passage."}]
    return {"input": {"messages": turns}, "output": {"text": "007"}, "retrieved": pages}


@pytest.mark.parametrize("name", ["traces.jsonl", "traces.json", "traces.csv", "traces.parquet"])
def test_paths_reach_into_nested_values_in_any_kind_of_file(read, tmp_path, name):
    traces = [trace(0), trace(2)]
    pl.DataFrame(traces).write_parquet(tmp_path / "traces.parquet")
    as_text = pl.DataFrame([{key: json.dumps(value) for key, value in each.items()} for each in traces]).write_csv()
    content = {"traces.csv": as_text, "traces.parquet": None}.get(name, traces)
    examples = read(name, content, columns=COLUMNS).sort("question")
    assert examples["question"].to_list() == ["Who is number 0?", "Who is number 2?"]
    assert examples["recorded_answer"].to_list() == ["007", "007"]
    assert json.loads(examples["context"][0]) == ["First passage.", "Second passage."]


def test_a_header_of_that_very_name_wins(read):
    rows = [{"input.text": "From the header?", "input": {"text": "From the path?"}, "answer": "x"}]
    assert read("a.jsonl", rows, columns={"question": "input.text"})["question"].item() == "From the header?"


def test_a_row_that_lacks_the_path_is_named(read):
    with pytest.raises(CalibrantError, match="row 2"):
        read("a.jsonl", [trace(0), trace(1) | {"input": {"messages": []}}], columns=COLUMNS)


@pytest.mark.parametrize("columns", [{}, {"question": "input.mesages[-1].text"}])
def test_without_a_question_likely_paths_are_suggested(read, columns):
    with pytest.raises(CalibrantError, match=r"It may be 'question=input.messages\[-1\].text' \('Who is number 1"):
        read("a.jsonl", [trace(1)], columns=columns)


def test_a_langfuse_trace_is_read_by_paths(read):
    columns = {"question": "trace.input.messages[-1].content", "answer": "trace.output.messages[-1].content"}
    (row,) = read(str(shared("exports/langfuse_langgraph.trace.json")), columns=columns | {"id": "trace.id"}).to_dicts()
    assert row["question"] == "Search the web for 'example' and summarize."
    assert row["recorded_answer"].startswith('The search for "example" primarily leads to')


@pytest.mark.parametrize(
    ("file", "advice"),
    [
        ("langfuse_langgraph.trace.json", r"It may be 'question=trace.input.messages\[-1\].content'"),
        ("inspect_popularity.eval", "--format inspect"),
        ("lm_eval_samples_math.jsonl", "--format lm_eval"),
        ("otel_genai_otlp.json", "--format otel"),
    ],
)
def test_an_export_that_is_added_plainly_gets_the_advice_that_reads_it(read, file, advice):
    with pytest.raises(CalibrantError, match=advice):
        read(str(shared(f"exports/{file}")))


def test_a_trace_is_one_row_and_a_wrapper_is_not(read):
    steps = [{"input": "A step?", "output": "x"}]
    one = {"input": "The trace?", "output": "x", "steps": steps}
    wrapper = {"input": "questions.csv", "output": "here", "rows": [{"Prompt": "A row?", "output": "x"}]}
    for document, header, question in ((one, "input", "The trace?"), (wrapper, "Prompt", "A row?")):
        assert read("a.json", document, columns={"question": header, "answer": "output"})["question"].item() == question


@given(st.lists(st.sampled_from(["a", "B_c", "gen_ai.prompt", 0, 2, -1]), min_size=1, max_size=6))
def test_a_path_finds_what_was_put_at_its_end(steps):
    value = "Found it?"
    for step in reversed(steps):
        if isinstance(step, str):
            value = {"other": "decoy", step: value}
        else:
            value = [value if index == step % 3 else None for index in range(3)]
    path = "root" + "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in steps)
    sheet = with_paths(as_sheet([{"root": value}]), Dataset(path="", columns={"question": path}))
    assert sheet.rows[path].item() == "Found it?"
