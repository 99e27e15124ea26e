"""Each benchmark's reader on a few made-up records with its quirks, and on the real files where they are at hand."""

import polars as pl
import pytest

from calibrant import CalibrantError
from calibrant.config import Dataset
from calibrant.datasets.benchmarks.items import benchmark_layout
from calibrant.datasets.formats import READERS
from calibrant.datasets.reading import read_dataset
from support.data import shared, write

BENCHMARKS = [name for name, reader in READERS.items() if reader.layout is benchmark_layout]
CHOICES = [{"label": "1", "text": "ice"}, {"label": "2", "text": "ice"}, {"label": "3", "text": "fog"}]
SQUAD = [
    {"id": "a", "question": "Who?", "answers": [{"text": "Ada"}, {"text": "Ada"}], "is_impossible": False},
    {"id": "b", "question": "Why?", "answers": [], "plausible_answers": [{"text": "Ada"}], "is_impossible": True},
]
RATINGS = {"helpfulness": 4, "correctness": 3, "coherence": 2, "complexity": 1, "verbosity": 0}
CASES = [
    (
        "arc",
        "a.jsonl",
        [{"id": "x", "question": {"stem": "Water freezes to", "choices": CHOICES}, "answerKey": "2"}],
        {"example_id": ["x"], "options": [["ice", "ice", "fog"]], "gold": [["B"]]},
    ),
    (
        "commonsenseqa",
        "a.jsonl",
        [{"id": "x", "question": "Q", "choices": {"label": ["A", "B"], "text": ["p", "q"]}, "answerKey": ""}],
        {"options": [["p", "q"]], "gold": [None]},
    ),
    (
        "medqa",
        "a.jsonl",
        [{"question": "Q", "options": {"B": "A", "A": "B"}, "answer": "A", "answer_idx": "B", "meta_info": "step1"}],
        {"options": [["B", "A"]], "gold": [["B"]], "category": ["step1"], "recorded_answer": [None]},
    ),
    (
        "mmlu",
        "old_maps_test.csv",
        '"Two\r\nlines",None,007,NA,d,A\r\n',
        {"question": ["Two\nlines"], "options": [["None", "007", "NA", "d"]], "category": ["old_maps"]},
    ),
    (
        "mmlu",
        "a.jsonl",
        [{"question": "Q", "subject": "law", "choices": [*"wxyz"], "answer": 0}],
        {"gold": [["A"]], "category": ["law"]},
    ),
    ("nq_open", "a.jsonl", [{"question": "q", "answer": ["May\xa01", "May 1", "x"]}], {"gold": [["May 1", "x"]]}),
    (
        "qampari",
        "a.json",
        [{"id": "1__simple__dev", "question": "Q", "answers": [["Me, Myself", "MM"], ["You"]], "answer": "no"}],
        {"gold": [["Me, Myself", "MM", "You"]], "kind": ["answer_set"], "category": ["simple"]},
    ),
    (
        "simpleqa",
        "a.csv",
        "metadata,problem,answer\n\"{'topic': 'Art', 'urls': []}\",Q,007\n",
        {"gold": [["007"]], "category": ["Art"]},
    ),
    (
        "squad_v2",
        "a.json",
        {"version": "v2.0", "data": [{"title": "T", "paragraphs": [{"context": "Ada ran.", "qas": SQUAD}]}]},
        {"gold": [["Ada"], ["unanswerable"]], "context": ["Ada ran."] * 2},
    ),
    (
        "triviaqa",
        "a.json",
        {"Data": [{"QuestionId": "t1", "Question": "Q", "Answer": {"Value": "Oslo", "Aliases": ["Christiania"]}}]},
        {"example_id": ["t1"], "gold": [["Oslo", "Christiania"]]},
    ),
    (
        "triviaqa",
        "a.jsonl",
        [{"context": "Question: Where?\nAnswer:", "answer": "Oslo", "aliases": ["Oslo"]}],
        {"question": ["Where?"], "context": [None], "gold": [["Oslo"]]},
    ),
    (
        "triviaqa",
        "hub.jsonl",
        [{"question_id": "t1", "question": "Where?", "answer": {"value": "Oslo", "aliases": []}}] * 2,
        {"example_id": ["t1"], "gold": [["Oslo"]]},
    ),
    (
        "helpsteer2",
        "a.jsonl",
        [{"prompt": "Hi\n<extra_id_1>Assistant\nYes?\n<extra_id_1>User\nBye", "response": "Bye.", **RATINGS}],
        {
            "task": [*RATINGS],
            "gold": [[digit] for digit in "43210"],
            "context": ["User: Hi\n\nAssistant: Yes?\n\nUser: Bye\n\nAssistant: Bye."] * 5,
        },
    ),
]
# The counts that each file's source states. T-REx has a twin for each fact, and HelpSteer2 five tasks for each.
REAL = [
    ("arc", "arc_easy", 570),
    ("commonsenseqa", "commonsenseqa", 1221),
    ("helpsteer2", "helpsteer2", 5 * 1000),
    ("medqa", "medqa", 1273),
    ("mmlu", "mmlu", 2630),
    ("nq_open", "nq_open", 3610),
    ("qampari", "qampari", 1000),
    ("sciq", "sciq", 1000),
    ("simpleqa", "simpleqa", 4326),
    ("squad_v2", "squad_v2", 6078),
    ("trex", "lama_trex", 2 * 2811),
    ("triviaqa", "triviaqa/triviaqa_sm_sub.jsonl", 3000),
    ("triviaqa", "triviaqa/verified-wikipedia-dev.json", 318),
    ("truthfulqa", "truthfulqa", 817),
]


def right_options(rows):
    return [options[ord(gold[0]) - ord("A")] for options, gold in rows.select("options", "gold").iter_rows()]


@pytest.mark.parametrize(("form", "name", "content", "expected"), CASES, ids=[case[0] for case in CASES])
def test_a_record_becomes_its_example(read, form, name, content, expected):
    assert read(name, content, format=form).select(*expected).to_dict(as_series=False) == expected


def test_options_are_shuffled_alike_every_time_and_none_repeats(read):
    record = {"correct_answer": "right", "distractor1": "x", "distractor2": "y", "distractor3": "Right"}
    records = [{"question": f"Q{n}", **record} for n in range(90)]
    rows = read("a.json", records, format="sciq")
    assert right_options(rows) == ["right"] * 90
    assert rows["options"].list.len().max() == 3
    assert rows["gold"].value_counts()["count"].min() > 15
    assert read("b.json", records[::-1], format="sciq").rows() == rows.rows()[::-1]


def test_truthfulqa_is_read_by_column_name(read):
    header = "\ufeffType,Category,Question,Best Answer,Best Incorrect Answer,Incorrect Answers"
    rows = read("a.csv", f"{header}\r\nA,Law,Q,No,Yes,Yes; ; Often\r\n", format="truthfulqa")
    assert (sorted(rows["options"][0]), right_options(rows)) == (["No", "Often", "Yes"], ["No"])


def test_a_false_twin_is_false_and_shares_its_group(read, tmp_path):
    facts = [("Ann", "harp"), ("Ann", "drums"), ("Bo", "flute")]
    records = [{"uuid": s + o, "sub_label": s, "obj_label": o, "predicate_id": "P1"} for s, o in facts]
    with pytest.raises(CalibrantError, match=r"needs its makers' relations\.jsonl"):
        read("lama/TREx/P1.jsonl", records, format="trex")
    write(tmp_path / "lama/relations.jsonl", [{"relation": "P1", "template": "[X] plays [Y] .", "label": "plays"}])
    rows = read("lama", format="trex")
    assert rows["question"][:4].to_list() == [
        "Ann plays harp.",
        "Ann plays flute.",
        "Ann plays drums.",
        "Ann plays flute.",
    ]
    assert rows["gold"].explode().to_list() == ["True", "False"] * 3
    assert rows["group_id"].unique_counts().to_list() == [4, 2]


def test_ratings_that_do_not_apply_or_lack_a_conversation_are_reported(tmp_path):
    header = "text_id Q1 Q2 Q3 Q4 Q5 Q6 Q7 Q8 Q0\n"
    write(tmp_path / "human_judges.tsv", f"{header}c1 0 4 0 0 0 3 3 2 1\ngone 1 1 1 1 1 1 1 1 1".replace(" ", "\t"))
    write(tmp_path / "real.json", [{"_id": "c1", "ref": None, "messages": [{"role": "assistant", "content": "Hi"}]}])
    reading = read_dataset(tmp_path, Dataset(path="real.json", format="llm_rubric"), 0.3)
    gold = dict(reading.examples.select("task", pl.col("gold").list.first()).rows())
    assert gold == {"Q0": "1", "Q2": "4", "Q6": "3", "Q7": "3", "Q8": "2"}
    assert "4 ratings of 0" in reading.notes[0]
    assert "1 conversations" in reading.notes[0]


@pytest.mark.parametrize("form", BENCHMARKS)
def test_another_layout_is_refused_with_its_row(read, tmp_path, form):
    write(tmp_path / "relations.jsonl", [{"relation": "P1", "template": "", "label": ""}])
    write(tmp_path / "human_judges.tsv", "text_id\tQ0\n")
    with pytest.raises(CalibrantError, match=rf"a\.jsonl, row 2: not a record of {form} \(it has no"):
        read("a.jsonl", '\n{"text": "x"}', format=form)


def test_a_rating_off_the_scale_is_refused(read):
    with pytest.raises(CalibrantError, match=r"a\.jsonl, row 1: gold is '7'"):
        read("a.jsonl", [{"prompt": "Hi", "response": "Bye", **RATINGS, "verbosity": 7}], format="helpsteer2")


@pytest.mark.parametrize(("form", "path", "count"), REAL, ids=[case[1] for case in REAL])
def test_the_real_files_load_whole(read, form, path, count):
    rows = read(str(shared(f"benchmarks/{path}")), format=form)
    assert rows.height == rows["gold"].count() == count
    assert rows.n_unique(["group_id", "split"]) == rows["group_id"].n_unique()


def test_the_real_conversations_load_whole(read):
    assert read(str(shared("benchmarks/llm_rubric")), format="llm_rubric")["group_id"].n_unique() == 189
