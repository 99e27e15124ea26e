"""Files as people save them give the clean file's examples, or a message with the file and the row."""

import gzip
import io
import json
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from calibrant import CalibrantError
from calibrant.config import Dataset
from calibrant.datasets.reading import read_dataset
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile
from calibrant.datasets.spreadsheets import read_delimited

CLEAN = """id,question,answer,correct,score_stated,timestamp
007,Where is Zürich?,None,true,0.85,2026-04-23
08,"Who, or what?",12,false,0.5,2026-04-03
9,When?,NA,,,2026-12-01
"""
HEADER, BODY = CLEAN.split("\n", 1)
FRAME = pl.read_csv(CLEAN.encode(), schema_overrides={"id": pl.String}, try_parse_dates=True)
SEMICOLONS = FRAME.write_csv(separator=";", decimal_comma=True)
TEXT_FORMS = {
    "capitals.csv": HEADER.upper() + "\n" + BODY,
    "spaces.csv": " Id , Question,Answer ,Correct, Score Stated ,Timestamp\n" + BODY,
    "title.csv": "Review, April\n\n" + CLEAN,
    "semicolons.csv": SEMICOLONS,
    "excel_hint.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": FRAME.write_csv(separator="\t"),
    "empty_rows.csv": CLEAN.replace("\n9", "\n,,,,,\n\n9") + "\n\n",
    "windows.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "yes_no.csv": CLEAN.replace("true", "Yes").replace("false", "no"),
    "capital_truths.csv": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "ones.csv": CLEAN.replace("true", "1").replace("false", "0"),
    "percent.csv": CLEAN.replace("0.85", "85%").replace("0.5", "50 %"),
    "fractions.csv": CLEAN.replace("0.85", "8.5/10").replace("0.5", "1/2"),
    "day_first.csv": FRAME.write_csv(date_format="%d/%m/%Y"),
    "month_first.csv": FRAME.write_csv(date_format="%m/%d/%y"),
    "month_names.csv": FRAME.write_csv(date_format="%d %b %Y"),
    "array.json": FRAME.write_json(),
    "wrapped.json": json.dumps({"version": 1, "rows": json.loads(FRAME.write_json())}, indent=2),
    "array.jsonl": FRAME.write_json(),
    "indented_array.jsonl": json.dumps(json.loads(FRAME.write_json()), indent=2),
    "serial_dates.csv": CLEAN.replace("2026-04-23", "46135").replace("2026-04-03", "46115.0"),
    "formula_errors.csv": CLEAN.replace("NA,,", "NA,#N/A,#DIV/0!"),
    **{
        f"pandas_{orient}.json": FRAME.to_pandas().to_json(orient=orient, date_format="iso")
        for orient in ("columns", "index", "split", "table")
    },
    "pandas_by_name.json": FRAME.to_pandas().set_axis(list("abc")).to_json(date_format="iso"),
    "lines.jsonl": FRAME.write_ndjson() + "\n",
}
BINARY_FORMS = {
    "typed.parquet": FRAME.write_parquet,
    "book.xlsx": FRAME.write_excel,
    "lower_down.xlsx": lambda path: FRAME.write_excel(path, position="B4"),
    "zipped.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "zipped.jsonl.gz": lambda path: path.write_bytes(gzip.compress(FRAME.write_ndjson().encode())),
}


def test_the_clean_file(read):
    rows = read("clean.csv", CLEAN)
    assert rows["example_id"].to_list() == ["007", "08", "9"]
    assert rows["recorded_answer"].to_list() == ["None", "12", "NA"]
    assert rows["recorded_correct"].to_list() == [True, False, None]
    assert rows["recorded_scores"].to_list() == [{"stated": 0.85}, {"stated": 0.5}, {"stated": None}]
    assert rows["timestamp"][1] == datetime(2026, 4, 3, tzinfo=UTC)


@pytest.mark.parametrize("name", [*TEXT_FORMS, *BINARY_FORMS])
def test_each_form_equals_the_clean_file(read, tmp_path, name):
    if name in BINARY_FORMS:
        BINARY_FORMS[name](tmp_path / name)
    assert_frame_equal(read(name, TEXT_FORMS.get(name)), read("clean.csv", CLEAN))


@pytest.mark.parametrize(("name", "encoding"), [("a.csv", "cp1252"), ("a.txt", "utf-16"), ("a.jsonl", "utf-16")])
def test_a_file_in_another_encoding_is_read_once_that_is_named(read, name, encoding):
    text = {"a.csv": CLEAN, "a.txt": TEXT_FORMS["tabs.tsv"], "a.jsonl": TEXT_FORMS["lines.jsonl"]}[name]
    with pytest.raises(CalibrantError, match="The setting is encoding"):
        read(name, text.encode(encoding))
    assert_frame_equal(read(name, encoding=encoding), read("clean.csv", CLEAN))


def test_labels_may_have_an_encoding_of_their_own(read, tmp_path):
    (tmp_path / "labels.csv").write_bytes("id,gold\n007,Zürich".encode("cp1252"))
    rows = read("clean.csv", CLEAN, labels="labels.csv", encoding={"labels*": "cp1252"})
    assert rows.select("question", "gold").row(0) == ("Where is Zürich?", ["Zürich"])


def test_a_wrong_encoding_is_named(read):
    with pytest.raises(CalibrantError, match=r"a\.csv, row 1: the file is not utf-16"):
        read("a.csv", CLEAN, encoding="utf-16")


def test_predict_takes_an_encoding(fitted):
    Path("new.csv").write_bytes("question,answer,score_stated\nWhere is Zürich?,Here,0.9".encode("cp1252"))
    arguments = ("predict", "logs", "new.csv", "--output", "out.csv")
    assert "--encoding" in fitted.fails(*arguments)
    assert "there is no encoding 'ansl'" in fitted.fails(*arguments, "--encoding", "ansl")
    fitted.ok(*arguments, "--encoding", "cp1252")
    assert pl.read_csv("out.csv")["question"].item() == "Where is Zürich?"


def test_daily_files_join_and_a_later_one_corrects(read):
    read("day1.csv", CLEAN.replace("false", "true"))
    read("day2.csv", HEADER + "\n" + BODY.split("\n", 1)[1])
    assert_frame_equal(read("day*.csv"), read("clean.csv", CLEAN))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.replace("08,", "007,"), "a.csv, row 3: the id '007' is also on row 2"),
        ("a.csv", CLEAN.replace("false", "maybe"), "a.csv, row 3: correct is 'maybe', which is not a label"),
        ("a.csv", CLEAN.replace("0.5", "7"), "a.csv, row 3: .* scores.stated.scale"),
        ("a.csv", CLEAN.replace("0.5", "high"), "a.csv, row 3: score_stated is 'high'"),
        ("a.csv", CLEAN.replace("2026-04-03", "03/04/2026"), "a.csv, row 3: .* dates: day_first"),
        ("a.csv", CLEAN.replace('"', ""), "a.csv, row 3: it has 7 cells under 6 headers"),
        ("a.csv", CLEAN.replace('what?"', "what?"), "a.csv, row 3: a quote is not closed"),
        ("a.csv", CLEAN.replace("When?", ""), "a.csv, row 4: the question is empty"),
        ("a.csv", CLEAN.encode("cp1252"), "a.csv, row 2: the file is not UTF-8"),
        ("a.csv", CLEAN.encode("utf-16"), "a.csv, row 1: the file is not UTF-8"),
        ("a.csv", CLEAN.replace("When?", "x" * 1_000_001), "a.csv, row 4: question is longer than the limit"),
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", HEADER, "a.csv has a header but no rows"),
        ("a.csv", "question,options,gold\nQ,x|y,C", "a.csv, row 2: .*'C'"),
        ("a.jsonl", '{"question": "Q"}\n{"question": ', "a.jsonl, row 2: broken JSON"),
        ("a.jsonl", '{"question": "Q"}\n{"x": ' + "[" * 20 + "]" * 20 + "}", "a.jsonl, row 2: it is nested deeper"),
        ("a.jsonl", "[" * 100_000, "a.jsonl, row 1: it is nested deeper"),
        ("a.parquet", "not parquet", "a.parquet cannot be read"),
        ("a.xlsx", "not a workbook", "a.xlsx is not a workbook"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "a.csv.gz cannot be read"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_what_is_wrong_or_in_doubt_is_named(read, name, content, message):
    with pytest.raises(CalibrantError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("header", "spell", "declared"),
    [
        ("score_stated", lambda n: f"{n / 10}%", {}),
        ("score_stated", lambda n: f"{n}/1000", {}),
        ("score_stated (%)", lambda n: n / 10, {}),
        ("score_stated", lambda n: n / 100, {"scale": 10}),
        ("score_stated", lambda n: f"{n / 10}%", {"scale": "raw"}),
        ("score_stated", lambda n: (1000 - n) / 1000, {"scale": 1, "lower_is_surer": True}),
    ],
)
def test_a_score_is_the_very_same_number_on_any_scale(read, header, spell, declared):
    content = "\n".join([f"question,answer,{header}", *(f"Q{n},A,{spell(n)}" for n in range(1001))])
    rows = read("a.csv", content, scores={"stated": declared})
    assert rows["recorded_scores"].map.values().list.first().to_list() == [n / 1000 for n in range(1001)]


def test_settings_settle_what_is_in_doubt(read):
    doubtful = CLEAN.replace("0.85", "1.5").replace("0.5", "5").replace("2026-04-03", "03/04/2026")
    rows = read("a.csv", doubtful, dates="day_first", scores={"stated": {"scale": 10, "lower_is_surer": True}})
    assert_frame_equal(rows, read("clean.csv", CLEAN))


@pytest.mark.parametrize(
    "content",
    [
        'question,options,gold\nQ,"[""x"", ""y""]",B',
        "question,options,gold\nQ,\"['x', 'y']\",y",
        "question,options,gold\nQ,x | y,(b)",
        "question,A,B,gold\nQ,x,y,b",
    ],
)
def test_options_and_their_key(read, content):
    assert read("a.csv", content).select("options", "gold", "kind").row(0) == (["x", "y"], ["B"], "multiple_choice")


def test_spellings_of_a_question_share_a_split_that_never_changes(read):
    lines = ["question,gold", *(f"{spelling} {n}?,x" for n in range(200) for spelling in ("What is", "what  IS"))]
    rows = read("a.csv", "\n".join(lines))
    assert rows.n_unique(["group_id", "split"]) == 200
    assert (rows["split"] == "test").mean() == pytest.approx(0.3, abs=0.08)
    assert_frame_equal(read("b.csv", "\n".join(lines[:50])), rows.head(49))


@given(
    st.lists(st.text('ab,;|"\n\t é=', min_size=1).filter(str.strip), min_size=1, max_size=5), st.sampled_from(",;\t")
)
def test_any_text_survives_a_delimited_file(tmp_path_factory, questions, separator):
    root = tmp_path_factory.mktemp("texts")
    pl.DataFrame({"question": questions, "gold": "x"}).write_csv(root / "a.csv", separator=separator)
    assert read_dataset(root, Dataset(path="a.csv"), 0.3).examples["question"].to_list() == [
        q.strip() for q in questions
    ]


CELLS = st.sampled_from(
    ["a", "", " b", '"c,d"', '"e\nf"', '"g""h"', 'i"j', '"k', '"l" m', "\ufeffn", "x^", "#N/A", "é;"]
)


@given(st.lists(st.lists(CELLS, max_size=4).map(",".join) | st.just("id,question,answer"), max_size=8), st.booleans())
def test_regular_rows_are_read_as_the_csv_module_reads_them(lines, ends_in_newline):
    content = ("\n".join(["id,question,answer", *lines]) + "\n" * ends_in_newline).encode()

    def read(limit):  # only a file that is read whole goes to Polars
        rejections = Rejections(max_share=1)
        frame = read_delimited(io.BytesIO(content), DataFile(Path("a.csv"), "a.csv"), {"id"}, limit, rejections)
        return frame.rows(), rejections.to_frame().rows()

    with mock.patch("calibrant.datasets.regular_rows.LINES_PER_BLOCK", 2):
        assert read(None) == read(100)


def test_each_time_of_a_mixed_column_is_read_in_its_own_form_and_zone(read):
    spellings = ["2026-04-23T12:00:00+02:00", "2026-04-23T10:00:00Z", "2026-04-23 10:00", "23.4.26 10:00", "1776938400"]
    rows = read("a.csv", pl.DataFrame({"question": list("abcde"), "timestamp": spellings}).write_csv())
    assert set(rows["timestamp"]) == {datetime(2026, 4, 23, 10, tzinfo=UTC)}
