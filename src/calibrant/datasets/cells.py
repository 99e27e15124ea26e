"""Converting one column of a sheet to the type that its field needs.

A type is never guessed from the values, because guessing would turn the id 007 into the number 7.
"""

import ast
import json
import re
from typing import Any

import polars as pl

from calibrant.config import Score
from calibrant.datasets.sheet import FILE, MAX_NESTING, ROW, refuse_rows, row_error
from calibrant.errors import set_columns

CELL = pl.col("cell")
# How spreadsheets, pandas and database exports write a missing value, in lower case.
NULL_WORDS = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "<na>", "nat", "\\n"]
# The last few are there because spreadsheets write TRUE and FALSE in their user's language.
TRUE_WORDS = [
    "true", "t", "yes", "y", "1", "1.0", "1,0", "correct", "right", "pass", "✓", "wahr", "vrai", "verdadero",
]  # fmt: skip
FALSE_WORDS = [
    "false", "f", "no", "n", "0", "0.0", "0,0", "incorrect", "wrong", "fail", "✗", "falsch", "faux", "falso",
]  # fmt: skip
PARTLY_RIGHT_WORDS = [
    "partly", "partly right", "partly correct", "partial", "partially correct", "partially right", "0.5", "0,5",
]  # fmt: skip
SPLIT_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test", "holdout": "holdout"}

# A number with a decimal point or a decimal comma: 7, -0.5, 0,85, .5 or 1e-3.
NUMERAL = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
# A number, which may say what it is out of: 0.85, 85%, 8.5/10 or 8.5 out of 10.
SCORE_PATTERN = rf"^(?<number>{NUMERAL})\s*(?:(?<percent>%)|(?:/|out of)\s*(?<denominator>\d+))?$"
# A number such as 1,234, whose comma may mark decimals or thousands.
AMBIGUOUS_COMMA = r"^[-+]?[1-9]\d{0,2},\d{3}$"
# A string in single or double quotes, within which a backslash escapes the next character.
QUOTED_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# A list of strings as pandas writes it to CSV: ['a', 'b'] for a list, and ['a' 'b'] for a NumPy array.
PYTHON_LIST = re.compile(rf"\[\s*(?:{QUOTED_STRING}\s*(?:,\s*)?)+\]")
# Text that opens with [ or { and closes with ] or }, and so may be a list or an object.
BRACKETED = r"(?s)^[\[{].*[\]}]$"
# One number of a vector that is written as text: any run of characters but spaces, separators and brackets.
VECTOR_ELEMENT = r"[^\s,;\[\]()]+"
MAX_OUTLIER_SHARE = 0.1
SIGNIFICANT_DIGITS = 14  # just under what a 64-bit float holds, so that rounding removes only arithmetic error


class Cells:
    """One column of a sheet. Each method converts it to one type, and raises at the first row that does not fit."""

    def __init__(self, rows: pl.DataFrame, header: str) -> None:
        self.header = header.strip()
        self.raw = rows[header]
        self.rows = pl.DataFrame([rows[FILE], rows[ROW], self.raw.alias("cell")])  # as `refuse_rows` needs it

    def text(self) -> pl.Series:
        """Return the cells as trimmed text, with null for blank ones. 3.0 becomes "3", and a nested value JSON."""
        values = self.raw
        if values.dtype.is_nested():
            as_json = [
                None if value is None else json.dumps(value, ensure_ascii=False, default=str)
                for value in values.to_list()
            ]
            values = pl.Series(as_json, dtype=pl.String)
        elif values.dtype.is_float():
            values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        elif values.dtype == pl.Boolean:
            values = values.cast(pl.String).str.to_titlecase()
        text = values.cast(pl.String).to_frame().select(_trimmed(pl.first())).to_series()
        return text.set(text == "", None)

    def lowercase_rows(self) -> pl.DataFrame:
        """Return `rows` with each cell as lower-case text, and null for a word such as "N/A" that means missing."""
        lowercase = self.text().str.to_lowercase()
        return self.rows.with_columns(cell=pl.when(~lowercase.is_in(NULL_WORDS)).then(lowercase))

    def boolean(self) -> pl.Series:
        """Return the cells as true or false, from words such as yes and no."""
        meanings = dict.fromkeys(TRUE_WORDS, True) | dict.fromkeys(FALSE_WORDS, False)
        return self._map_words(meanings, "is not a label. Use yes or no, true or false, 1 or 0, or leave it empty.")

    def grade(self) -> pl.Series:
        """Return the cells as "right", "partly" or "wrong"."""
        meanings = {
            **dict.fromkeys(TRUE_WORDS, "right"),
            **dict.fromkeys(PARTLY_RIGHT_WORDS, "partly"),
            **dict.fromkeys(FALSE_WORDS, "wrong"),
        }
        remedy = f"Use right, partly or wrong, or ignore the column with {set_columns(grade='')}."
        return self._map_words(meanings, f"is not a grade. {remedy}")

    def weight(self) -> pl.Series:
        """Return the cells as finite numbers above 0."""
        rows = self.lowercase_rows().with_columns(number=CELL)
        self._refuse_ambiguous_commas(rows)
        number = CELL.str.replace(",", ".").cast(pl.Float64, strict=False)
        is_valid = (number.is_finite() & (number > 0)).fill_null(False)
        problem = f"{self.header} is {{}}. Give a number above 0, or ignore the column with {set_columns(weight='')}."
        refuse_rows(rows, CELL.is_not_null() & ~is_valid, problem, CELL)
        return rows.select(number).to_series()

    def money(self) -> pl.Series:
        """Return the cells as amounts, with or without a currency. Anything else is null, as few uses need a cost."""
        amount = self.text().str.to_lowercase().str.extract(rf"^[$€£¥₹]?\s*({NUMERAL})\s*(?:[$€£¥₹]|[a-z]{{3}})?$")
        number = amount.str.replace(",", ".").cast(pl.Float64)
        return pl.select(
            pl.when(number.is_finite() & (number >= 0) & ~amount.str.contains(AMBIGUOUS_COMMA)).then(number)
        ).to_series()

    def split(self) -> pl.Series:
        """Return the cells as "train", "test" or "holdout"."""
        remedy = f"Use train or test, or have the rows split afresh with {set_columns(split='')}."
        return self._map_words(SPLIT_WORDS, f"is not a split. {remedy}")

    def score(self, declared: Score, remedy: str = "Write it as a number from 0 to 1, or with a % sign.") -> pl.Series:
        """Return the cells as scores where higher is surer, scaled to [0, 1] if `declared` makes them probabilities.

        `remedy` is the advice for a column that is out of range. A few such cells get none, as they are only mistakes.
        """
        if self.raw.dtype in (pl.Float64, pl.String) and declared == Score() and "%" not in self.header:
            filled = self.raw.replace("", None) if self.raw.dtype == pl.String else self.raw.fill_nan(None)
            values = filled.cast(pl.Float64, strict=False)
            if values.is_between(0, 1).sum() == filled.count():
                return values  # these are probabilities already, so skip the parsing

        parts = CELL.str.replace("−", "-").str.extract_groups(SCORE_PATTERN)  # the first is Unicode's minus sign
        rows = self.lowercase_rows().with_columns(parts.struct.unnest())
        number = pl.col("number").str.replace(",", ".").cast(pl.Float64)
        is_unreadable = CELL.is_not_null() & ~number.is_finite().fill_null(False)
        refuse_rows(rows, is_unreadable, f"{self.header} is {{}}, which is not a number. Mend or empty it.", CELL)
        # What the cell itself says that it is out of, or null. It takes precedence over the column's scale.
        denominator = pl.col("denominator").cast(pl.Float64)
        cell_scale = pl.when(pl.col("percent").is_not_null()).then(100.0).otherwise(denominator)

        if not declared.is_probability:
            self._refuse_ambiguous_commas(rows)
            value = _without_float_error(number / cell_scale.fill_null(1.0), number)
            if declared.lower_is_surer:
                value = 0.0 - value  # unlike -value, this never gives -0.0
            return rows.select(value).to_series()

        header_scale = 100 if "%" in self.header else 1
        column_scale = declared.scale or header_scale
        probability = number / cell_scale.fill_null(column_scale)
        out_of_range = rows.select((~probability.is_between(0, 1)).mean()).item() or 0
        if out_of_range <= MAX_OUTLIER_SHARE:
            remedy = "The other rows are within that range. Mend or empty it."
        problem = f"{self.header} is {{}}, outside 0 to {column_scale:g}. {remedy}"
        refuse_rows(rows, ~probability.is_between(0, 1), problem, CELL)
        if declared.lower_is_surer:
            probability = 1 - probability
        return rows.select(_without_float_error(probability, number)).to_series()

    def text_lists(self, separator: str | None) -> pl.Series:
        """Return each cell as a list of trimmed texts, or null if it has none.

        A cell may be a real list, a JSON or Python list in text, or items between separators. Any other is one item.
        """
        if self._holds_flat_lists():
            lists = self.raw.cast(pl.List(pl.String))
            if self.raw.dtype == pl.List(pl.Float64):  # as in `text`, since 3 becomes 3.0 beside another row's 3.5
                lists = lists.list.eval(pl.element().str.strip_suffix(".0"))
        else:
            text = self.text()
            split_lists = text.str.split(separator) if separator else pl.select(pl.concat_list(text)).to_series()
            parsed_lists = self._parse_written_lists(text)
            lists = pl.select(pl.when(text.is_not_null()).then(pl.coalesce(parsed_lists, split_lists))).to_series()
        return empty_lists_to_null(lists.list.eval(_trimmed(pl.element().fill_null(""))))

    def vectors(self) -> pl.Series:
        """Return each cell as a list of floats, from a real list or from text as JSON or NumPy writes it."""
        lists = self.raw if self._holds_flat_lists() else self.text().str.extract_all(VECTOR_ELEMENT)
        vectors = lists.cast(pl.List(pl.Float32), strict=False)
        all_finite = vectors.list.eval(pl.element().is_finite().fill_null(False)).list.all()
        any_nonzero = vectors.list.eval(pl.element() != 0).list.any()
        is_valid = (all_finite & any_nonzero).fill_null(False)
        remedy = f"Mend it, or have embeddings computed with {set_columns(embedding='')}."
        refuse_rows(self.rows, ~is_valid, f"{self.header} must be a list of numbers, not all 0. {remedy}")
        return vectors

    def _holds_flat_lists(self) -> bool:
        return isinstance(self.raw.dtype, pl.List | pl.Array) and not self.raw.dtype.inner.is_nested()

    def _parse_written_lists(self, text: pl.Series) -> pl.Series:
        """Return the items of each cell that is JSON or a Python list, and null for the others.

        Parsing runs in Python, so each distinct text is parsed only once.
        """
        bracketed = self.rows.with_columns(cell=text).filter(CELL.str.contains(BRACKETED))
        items_by_text: dict[str, list[str] | None] = {}
        for file, row, cell in bracketed.unique("cell", keep="first", maintain_order=True).iter_rows():
            try:
                items_by_text[cell] = parse_list(cell)
            except RecursionError as error:
                problem = f"{self.header} is nested deeper than the limit of {MAX_NESTING} levels."
                raise row_error(file, row, problem) from error
        distinct_lists = pl.Series(list(items_by_text.values()), dtype=pl.List(pl.String))
        positions = text.replace_strict(
            list(items_by_text), range(len(items_by_text)), default=None, return_dtype=pl.UInt32
        )
        return distinct_lists.gather(positions)

    def _map_words(self, meanings: dict[str, Any], problem: str) -> pl.Series:
        """Return the meaning of each cell's word, or null if it is missing. Raise with `problem` for another word."""
        rows = self.lowercase_rows()
        refuse_rows(rows, ~CELL.is_in(list(meanings)), f"{self.header} is {{}}, which {problem}", CELL)
        dtype = pl.Series(list(meanings.values())).dtype
        return rows["cell"].replace_strict(meanings, default=None, return_dtype=dtype)

    def _refuse_ambiguous_commas(self, rows: pl.DataFrame) -> None:
        """Raise for a `number` such as 1,234, unless another such as 0,5 shows that the column has decimal commas."""
        is_ambiguous = pl.col("number").str.contains(AMBIGUOUS_COMMA)
        has_decimal_comma = pl.col("number").str.contains(",") & ~is_ambiguous
        if not rows.select(has_decimal_comma.any()).item():
            problem = f"{self.header} is {{}}, where the comma may mark decimals or thousands. Write it without one."
            refuse_rows(rows, is_ambiguous, problem, CELL)


def empty_lists_to_null(lists: pl.Series | pl.Expr) -> pl.Series:
    return pl.select(pl.when(lists.list.len() > 0).then(lists)).to_series()


def _trimmed(text: pl.Expr) -> pl.Expr:
    """Return text with Unix line endings, and no white space at either end."""
    return text.str.replace_all("\r\n?", "\n").str.strip_chars()


def parse_list(cell: str) -> list[str] | None:
    """Return the items of a JSON value or of a Python list of strings, or None if the text is neither."""
    try:
        # Numbers stay as they were written, so that 1.50 does not become 1.5.
        return _flatten(json.loads(cell, parse_int=str, parse_float=str), MAX_NESTING)
    except ValueError:
        if not PYTHON_LIST.fullmatch(cell):
            return None
    try:
        return [ast.literal_eval(item) for item in re.findall(QUOTED_STRING, cell)]
    except SyntaxError:
        return None


def _flatten(value: Any, max_depth: int) -> list[str]:
    """Return the scalars within nested lists and objects, as text. Raise `RecursionError` beyond `max_depth`."""
    if not isinstance(value, dict | list):
        return ["" if value is None else str(value)]
    if max_depth == 0:
        raise RecursionError
    # An object's nulls are skipped: a Parquet struct has the keys of all rows, with null for those that this row lacks.
    children = [child for child in value.values() if child is not None] if isinstance(value, dict) else value
    return [item for child in children for item in _flatten(child, max_depth - 1)]


def _without_float_error(value: pl.Expr, original: pl.Expr) -> pl.Expr:
    """Round a value that was computed from `original`, so that 70% is exactly 0.7. An unchanged one is not rounded."""
    return pl.when(value == original).then(original).otherwise(value.round_sig_figs(SIGNIFICANT_DIGITS))
