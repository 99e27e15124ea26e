import json

import polars as pl
import pytest

from calibrant.errors import CalibrantError

ROW = {"question": "Q?", "answer": "One. Two."}


def csv(**cells):
    return pl.DataFrame([ROW | cells]).write_csv()


@pytest.mark.parametrize(
    "cell",
    [
        '[{"Text": "One.", "Correct": "yes", "score_x": "50%"}, {"text": "Two."}]',
        "[{'text': 'One.', 'correct': True, 'score_x': 0.5}\n {'text': 'Two.', 'correct': None}]",
    ],
)
def test_claims_are_read_however_they_were_saved(read, cell):
    row = read("a.csv", csv(claims=cell)).row(0, named=True)
    assert row["kind"] == "long_answer"
    assert row["recorded_claims"] == [
        {"text": text, "scores": [{"key": "x", "value": score}]} for text, score in (("One.", 0.5), ("Two.", None))
    ]
    assert [label["correct"] for label in row["claim_labels"]] == [True, None]


@pytest.mark.parametrize(
    ("answer", "span"),
    [("\n One.\r\nTwo.", {"start": 8, "end": 11}), ("😀ne. Two.", {"start": 6, "end": 9, "text": "Two"})],
)
def test_a_span_follows_its_text_into_the_stored_answer(read, answer, span):
    row = read("a.jsonl", [ROW | {"answer": answer, "spans": [span]}]).row(0, named=True)
    (stored,) = row["recorded_spans"]
    assert row["recorded_answer"][stored["start"] : stored["end"]] == "Two"


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"spans": '[{"start": 5, "end": 99}]'}, "the answer has 9 characters"),
        ({"spans": '[{"start": 5, "end": 2}]'}, "not after its start"),
        ({"spans": '[{"from": 1}]'}, "needs a whole number"),
        ({"spans": '[{"start": 0, "end": 3, "text": "Six"}]'}, "not in the answer"),
        ({"claims": '[{"correct": true}]'}, "has no text"),
        ({"claims": '[{"text": "One.", "correct": "maybe"}]'}, "not a label"),
        ({"claims": '[{"text": "One."'}, "not a list"),
    ],
)
def test_a_bad_cell_is_refused_with_its_row(read, cells, cause):
    with pytest.raises(CalibrantError, match=f"a.csv, row 2: .*{cause}"):
        read("a.csv", csv(**cells))


def test_a_column_of_that_name_without_lists_changes_nothing(read):
    assert read("a.csv", csv(claims="3", spans="wide"))["kind"].to_list() == ["short_answer"]


TOOL_CALL = {"choices": [{"message": {"tool_calls": [{"function": {"name": "f", "arguments": '{"total": 3}'}}]}}]}


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ({"answer": '{"total": 3}', "gold": {"total": 3}}, "record"),
        ({"answer": '```json\n{"total": 3, "vendor": "A"}\n```'}, "record"),
        ({"completion": TOOL_CALL}, "tool_call"),
        ({"gold": {"total": 3}}, "record"),
        ({"answer": '{"answer": "Paris", "confidence": 0.9}'}, "short_answer"),
        ({"answer": "Paris", "gold": {"en": "Paris", "it": "Parigi"}}, "short_answer"),
        ({"gold": {"value": "Paris", "aliases": ["Lutetia"]}}, "short_answer"),
    ],
)
def test_what_makes_a_record(read, row, kind):
    (example,) = read("a.jsonl", [{"question": "Q?", **row}]).to_dicts()
    assert example["kind"] == kind
    if kind == "record" and "gold" in row:
        assert [*map(json.loads, example["gold"])] == [row["gold"]]


def test_answers_about_one_document_share_a_group_but_not_those_about_a_manual(read):
    contexts = ["document"] * 3 + ["manual"] * 30
    rows = [{"question": f"Q{n}?", "context": context, "answer": "A."} for n, context in enumerate(contexts)]
    examples = read("a.jsonl", rows, task="long_answer")
    assert dict(examples.group_by("context").agg(pl.col("group_id").n_unique()).rows()) == {"document": 1, "manual": 30}
