"""Nothing that we write runs as a formula."""

import csv
from zipfile import ZipFile

import polars as pl
import pytest

from calibrant.cli.output import find_writer

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\n=1", "＝1+1"]


def written(path, texts, dtype):
    find_writer(path)(pl.DataFrame({"=header": pl.Series(texts, dtype=dtype)}), path)
    return path


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum([*FORMULAS, "-0.5", "a=b"])])
@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_text_files_mark_formulas_as_text_and_leave_the_rest(tmp_path, name, dtype):
    with written(tmp_path / name, [*FORMULAS, "-0.5", "a=b"], dtype).open(encoding="utf-8", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == [*(f"'{text}" for text in ["=header", *FORMULAS]), "-0.5", "a=b"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_a_workbook_has_no_formula_or_link(tmp_path, dtype):
    texts = ["=1+1", "{=A1}", "+A1", "http://127.0.0.1/"]
    path = written(tmp_path / "out.xlsx", texts, dtype)
    with ZipFile(path) as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert (sheet.count('t="s"'), "<f" in sheet, "hyperlink" in sheet) == (5, False, False)
    assert pl.read_excel(path).to_dict(as_series=False) == {"=header": texts}
