"""The registry of formats: one entry is all that a new format needs."""

import polars as pl
import pytest

from calibrant import CalibrantError
from calibrant.config import Dataset
from calibrant.config.project import load_project
from calibrant.datasets.fields import FileRows, read_fields
from calibrant.datasets.formats import DEFAULT_READER, READERS, find_reader
from calibrant.datasets.layout import find_layout
from calibrant.datasets.reader import Reader
from calibrant.datasets.reading import all_files, read_dataset, read_new_rows
from calibrant.datasets.sheet import Sheet
from calibrant.steps.experiments import list_experiments
from support.data import write

LOG_FIELDS = ["question", "answer", "gold"]


def log_layout(_sources, dataset):
    return find_layout(LOG_FIELDS, dataset, dataset.path)


def read_logs(sources, dataset, _rejections):
    """Read lines such as `question -> answer -> gold`."""
    for source in sources:
        lines = source.path.read_text().splitlines()
        rows = [line.split(" -> ") for line in lines if " -> " in line]
        sheet = Sheet.of(source.name, pl.DataFrame(rows, schema=LOG_FIELDS, orient="row"))
        note = f"{source.name} has lines that are not answers." if len(rows) < len(lines) else None
        yield FileRows(read_fields(sheet, log_layout(sources, dataset), dataset), note)


@pytest.fixture
def arrow_logs(monkeypatch, tmp_path):
    reader = Reader(
        "Logs with arrows.",
        read=read_logs,
        layout=log_layout,
        folder_patterns=("*.log",),
        companion_patterns=("meta.json",),
        judge="exact",
    )
    monkeypatch.setitem(READERS, "arrow_log", reader)
    write(tmp_path / "logs/1.log", "started\nCapital of Norway? -> Oslo -> Oslo\n")
    write(tmp_path / "logs/2.log", "Capital of France? -> Lyon -> Paris\n")
    write(tmp_path / "logs/meta.json", {})
    return Dataset(path="logs", format="arrow_log")


def test_a_registered_reader_finds_and_reads_its_files(arrow_logs, tmp_path):
    reading = read_dataset(tmp_path, arrow_logs, 0.3)
    assert reading.examples.select("recorded_answer", "gold").rows() == [("Oslo", ["Oslo"]), ("Lyon", ["Paris"])]
    assert reading.notes == ["logs/1.log has lines that are not answers."]
    assert [source.name for source in all_files(tmp_path, arrow_logs)] == ["logs/1.log", "logs/2.log", "logs/meta.json"]


@pytest.mark.usefixtures("arrow_logs")
def test_a_registered_reader_gives_an_experiment_its_layout_and_judge(project):
    said = project.ok("add", "logs", "--name", "logs", "--format", "arrow_log")
    assert "recorded answers" in said
    project.ok("add", "logs", "--name", "own", "--format", "arrow_log", "--set", "judge=f1")
    experiments = list_experiments(load_project()).experiments
    assert {name: experiment.judge.kind for name, experiment in experiments.items()} == {"logs": "exact", "own": "f1"}


def test_without_a_format_the_files_are_plain_tables():
    assert find_reader(None) is DEFAULT_READER
    assert (find_reader(None).judge, find_reader("squad_v2").judge) == (None, "unanswerable")


def test_a_misspelt_format_is_named_before_any_file_is_looked_for(fitted):
    message = "There is no format 'mmul'. Did you mean 'mmlu'?"
    assert message in fitted.fails("add", "missing", "--name", "exam", "--format", "mmul")
    assert message in fitted.fails("predict", "logs", "missing", "--format", "mmul", "--output", "out.csv")
    fitted.configure(datasets={"exam": {"path": "missing", "format": "mmul"}})
    assert message in fitted.fails("run")


def test_a_plain_table_cannot_stand_in_for_a_format_with_its_own_rubrics():
    sheet = Sheet.of("new.csv", pl.DataFrame({"question": ["How helpful?"]}))
    with pytest.raises(CalibrantError, match=r"rubrics of helpsteer2.* --format"):
        read_new_rows(sheet, Dataset(path="a.jsonl", format="helpsteer2"))


def test_a_file_without_records_is_refused(read):
    with pytest.raises(CalibrantError, match=r"a\.jsonl has no records"):
        read("a.jsonl", "\n", format="nq_open")
