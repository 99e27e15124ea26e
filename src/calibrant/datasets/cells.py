"""One column's cells, converted on purpose. Type sniffing would turn the id 007 into 7."""

import ast
import json
import re
from typing import Any

import polars as pl

from calibrant.config import Score
from calibrant.datasets.sheet import FILE, MAX_NESTING, ROW, refusal, refuse_rows

CELL = pl.col("cell")
BLANKS = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "<na>", "nat", "\\n"]
# Spreadsheets write TRUE and FALSE in their user's language.
RIGHT = ["true", "t", "yes", "y", "1", "1.0", "1,0", "correct", "right", "pass", "✓", "wahr", "vrai", "verdadero"]
WRONG = ["false", "f", "no", "n", "0", "0.0", "0,0", "incorrect", "wrong", "fail", "✗", "falsch", "faux", "falso"]
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test", "holdout": "holdout"}
PARTLY = ["partly", "partly right", "partly correct", "partial", "partially correct", "partially right", "0.5", "0,5"]
NUMERAL = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# How pandas writes a list, or without commas an array.
PYTHON_LIST = re.compile(rf"\[\s*(?:{QUOTED}\s*(?:,\s*)?)+\]")


class Cells:
    """A column of a sheet. Each method reads it as one type, or refuses the first row that is not."""

    def __init__(self, rows: pl.DataFrame, header: str) -> None:
        self.header = header.strip()
        self.raw = rows[header]
        self.rows = pl.DataFrame([rows[FILE], rows[ROW], self.raw.alias("cell")])

    def text(self) -> pl.Series:
        """Trimmed text, null where blank. Numbers read as people write them, and structures as JSON."""
        values = self.raw
        if values.dtype.is_nested():
            written = [None if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values.to_list()]
            values = pl.Series(written, dtype=pl.String)
        elif values.dtype.is_float():
            values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        elif values.dtype == pl.Boolean:
            values = values.cast(pl.String).str.to_titlecase()
        text = pl.first().str.replace_all("\r\n?", "\n").str.strip_chars()
        return values.cast(pl.String).to_frame().select(pl.when(text != "").then(text)).to_series()

    def words(self) -> pl.DataFrame:
        """The rows with each cell in lower case, and null for the usual spellings of nothing."""
        lower = self.text().str.to_lowercase()
        return self.rows.with_columns(cell=pl.when(~lower.is_in(BLANKS)).then(lower))

    def flag(self) -> pl.Series:
        meanings = dict.fromkeys(RIGHT, True) | dict.fromkeys(WRONG, False)
        return self._lookup(meanings, "is not a label. Use yes or no, true or false, 1 or 0, or leave it empty.")

    def grade(self) -> pl.Series:
        meanings = dict.fromkeys(RIGHT, "right") | dict.fromkeys(PARTLY, "partly") | dict.fromkeys(WRONG, "wrong")
        remedy = "Use right, partly or wrong, or ignore the column with --column grade=."
        return self._lookup(meanings, f"is not a grade. {remedy}")

    def weight(self) -> pl.Series:
        rows = self.words().with_columns(number=CELL)
        self._refuse_thousands(rows)
        number = CELL.str.replace(",", ".").cast(pl.Float64, strict=False)
        usable = (number.is_finite() & (number > 0)).fill_null(False)
        problem = f"{self.header} is {{}}. Give a number above 0, or ignore the column with --column weight=."
        refuse_rows(rows, CELL.is_not_null() & ~usable, problem, CELL)
        return rows.select(number).to_series()

    def split(self) -> pl.Series:
        remedy = "Use train or test, or have the rows split afresh with --column split= (columns: {split: null})."
        return self._lookup(SPLITS, f"is not a split. {remedy}")

    def score(self, name: str | None, declared: Score) -> pl.Series:
        """Scores turned so that higher is surer, and scaled to [0, 1] unless they are raw."""
        if self.raw.dtype == pl.Float64 and declared == Score() and "%" not in self.header:
            values = self.raw.to_numpy()
            if not ((values < 0) | (values > 1)).any():
                return pl.Series(values, nan_to_null=True)  # plain probabilities, with nothing to parse
        pattern = rf"^(?<number>{NUMERAL})\s*(?:(?<percent>%)|(?:/|out of)\s*(?<whole>\d+))?$"
        rows = self.words().with_columns(CELL.str.replace("−", "-").str.extract_groups(pattern).struct.unnest())
        number = pl.col("number").str.replace(",", ".").cast(pl.Float64)
        unreadable = CELL.is_not_null() & ~number.is_finite().fill_null(False)
        refuse_rows(rows, unreadable, f"{self.header} is {{}}, which is not a number. Mend or empty it.", CELL)
        own_scale = pl.when(pl.col("percent").is_not_null()).then(100.0).otherwise(pl.col("whole").cast(pl.Float64))
        if not declared.is_probability:
            self._refuse_thousands(rows)
            value = _as_written(number / own_scale.fill_null(1.0), number)
            return rows.select(0.0 - value if declared.lower_is_surer else value).to_series()
        scale = declared.scale or (100 if "%" in self.header else 1)
        value = number / own_scale.fill_null(scale)
        remedy = "Write it as a share, or with a % sign."
        if name:
            remedy = f"Say what it is out of with the setting scores.{name}.scale: 10, 100, or raw for no probability."
        refuse_rows(rows, ~value.is_between(0, 1), f"{self.header} is {{}}, outside 0 to {scale:g}. {remedy}", CELL)
        return rows.select(_as_written(1 - value if declared.lower_is_surer else value, number)).to_series()

    def items(self, separator: str | None) -> pl.Series:
        """Lists of text, from real lists, written-out lists or separated items. Any other cell is one item."""
        if isinstance(self.raw.dtype, pl.List | pl.Array) and not self.raw.dtype.inner.is_nested():
            lists = self.raw.cast(pl.List(pl.String))
        else:
            text = self.text()
            lists = text.str.split(separator) if separator else pl.select(pl.concat_list(text)).to_series()
            written = self._structures(text)
            lists = pl.select(pl.when(text.is_not_null()).then(pl.coalesce(written, lists))).to_series()
        lists = lists.list.eval(pl.element().fill_null("").str.replace_all("\r\n?", "\n").str.strip_chars())
        return pl.select(pl.when(lists.list.len() > 0).then(lists)).to_series()

    def vectors(self) -> pl.Series:
        """Lists of numbers, real or written out as JSON or NumPy does."""
        if isinstance(self.raw.dtype, pl.List | pl.Array) and not self.raw.dtype.inner.is_nested():
            lists = self.raw
        else:
            lists = self.text().str.extract_all(r"[^\s,;\[\]()]+")
        vectors = lists.cast(pl.List(pl.Float32), strict=False)
        sound = vectors.list.eval(pl.element().is_finite().fill_null(False)).list.all()
        usable = sound & vectors.list.eval(pl.element() != 0).list.any()
        problem = (
            f"{self.header} must be a list of numbers, not all 0. Mend it, or pass --column embedding= to embed here."
        )
        refuse_rows(self.rows, ~usable.fill_null(False), problem)
        return vectors

    def _structures(self, text: pl.Series) -> pl.Series:
        parsed: dict[str, list[str] | None] = {}
        candidates = self.rows.with_columns(cell=text).filter(CELL.str.contains(r"(?s)^[\[{].*[\]}]$"))
        for file, row, cell in candidates.unique("cell", keep="first", maintain_order=True).iter_rows():
            try:
                parsed[cell] = _parse_list(cell)
            except RecursionError as error:
                problem = f"{self.header} is nested deeper than the limit of {MAX_NESTING} levels."
                raise refusal(file, row, problem) from error
        lists = pl.Series(list(parsed.values()), dtype=pl.List(pl.String))
        return lists.gather(text.replace_strict(list(parsed), range(len(parsed)), default=None, return_dtype=pl.UInt32))

    def _lookup(self, meanings: dict[str, Any], problem: str) -> pl.Series:
        rows = self.words()
        refuse_rows(rows, ~CELL.is_in(list(meanings)), f"{self.header} is {{}}, which {problem}", CELL)
        return rows["cell"].replace_strict(meanings, default=None, return_dtype=pl.Series([*meanings.values()]).dtype)

    def _refuse_thousands(self, rows: pl.DataFrame) -> None:
        either = pl.col("number").str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$")
        if not rows.select((pl.col("number").str.contains(",") & ~either).any()).item():
            problem = f"{self.header} is {{}}, where the comma may mark decimals or thousands. Write it without one."
            refuse_rows(rows, either, problem, CELL)


def _parse_list(cell: str) -> list[str] | None:
    try:
        return _flatten(json.loads(cell, parse_int=str, parse_float=str), MAX_NESTING)
    except ValueError:
        if not PYTHON_LIST.fullmatch(cell):
            return None
    try:
        return [ast.literal_eval(item) for item in re.findall(QUOTED, cell)]
    except SyntaxError:
        return None


def _flatten(value: Any, depth: int) -> list[str]:
    if not isinstance(value, dict | list):
        return ["" if value is None else str(value)]
    if not depth:
        raise RecursionError
    # A Parquet struct has every row's keys, and nulls for those that this row lacks.
    children = [child for child in value.values() if child is not None] if isinstance(value, dict) else value
    return [item for child in children for item in _flatten(child, depth - 1)]


def _as_written(value: pl.Expr, number: pl.Expr) -> pl.Expr:
    """Without the noise of the arithmetic that made `value` from `number`: 70% is 0.7, and not a hair above."""
    return pl.when(value == number).then(number).otherwise(value.round_sig_figs(14))
