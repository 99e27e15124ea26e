"""Compares whole texts. Their canonical form drops only what cannot change the meaning."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import polars as pl
import regex

from calibrant.values.code import code_form, compare_code, is_code
from calibrant.values.numerals import plain_numerals
from calibrant.values.reading import NOTHING_ASKED, Asked, find_values
from calibrant.values.value import EXACT, Tolerance, Value, are_alike, compare

# What a word may end in: the signs of C++ and C#, or the minus of a grade or a blood group, such as BBB- or o-.
SIGN = r"(?:\+\+|[+#](?![\w(])|(?<=\b(?:\p{Lu}{1,3}|ab|[a-fo]))-(?![-\w>\0]| (?:and|or|to) \w+-))"
# A word, a Han character, or a symbol that is no punctuation. A slash counts only outside a name such as AC/DC.
TOKEN = regex.compile(
    rf"(?V1)\p{{Han}}|[\w--\p{{Han}}--_]+{SIGN}?|!=|[\p{{S}}%#@]|(?<=[\w)] ?)\*(?= ?[\w(])|(?<=\b\w\b ?)[-/](?= ?\w\b)"
)
SILENT = regex.compile(r"[\u0300-\u036f'’`]|(?<=\b\p{L})\.")  # accents, apostrophes, and the full stops of U.S.
ARTICLE = regex.compile(r"(?i)\b(?:an?|the|per) (?=[\w\0])(?!(?:and|or)\b)")  # option A and vitamin A keep theirs
GLUED = regex.compile(r"(?<=\b(?!v\d)[A-Za-z]+)(?=\d+\b(?![.:,]\d))")  # B12 is B-12
ADDRESS = regex.compile(r"[^\s@]+@[^\s@]+\w|\w+://\S+")  # in which every mark counts
LETTER_LIST = regex.compile(r"\(?\b[A-J]\b\)?(?:(?: ?[,;&+/] ?(?:and )?| and | )\(?\b[A-J]\b\)?)+")
MAX_CHARS = 20_000  # of a longer text, only the case and the spacing are dropped
Part = Value | str


def canonical(text: str) -> str:
    """Return a text in a form that is equal for two spellings of one answer: "The $40 fee" is "40 USD fee"."""
    if len(text) > MAX_CHARS:
        return " ".join(text.casefold().split())
    if is_code(text):
        return " ".join(code_form(text))
    if letters := letter_set(text):
        return " ".join(sorted(letters)).lower()
    return " ".join(_spelled(part) for part in parts_of(text)) or text.strip()


def canonical_texts(texts: pl.Series) -> pl.Series:
    """Return the canonical form of each text. Each distinct one is read once."""
    distinct = texts.drop_nulls().unique()
    return texts.replace_strict(distinct, list(map(canonical, distinct)), return_dtype=pl.String)


def letter_set(text: str) -> frozenset[str]:
    """Return the letters of a text such as "A, B and D". It has none unless it is only a list of different ones."""
    letters = regex.findall(r"\b[A-J]\b", text) if LETTER_LIST.fullmatch(text.strip(" .")) else []
    return frozenset(letters if len(set(letters)) == len(letters) else ())


def compare_texts(given: str, wanted: str, asked: Asked = NOTHING_ASKED, tolerance: Tolerance = EXACT) -> bool | None:
    """Return whether two texts have the same words and values, in the same order."""
    if max(len(given), len(wanted)) > MAX_CHARS:
        return canonical(given) == canonical(wanted)
    own, theirs = parts_of(given, asked), parts_of(wanted, asked)
    if len(own) != len(theirs) or not own:
        return given.strip() == wanted.strip()
    verdicts = {
        compare(one, other, tolerance) if isinstance(one, Value) and isinstance(other, Value) else one == other
        for one, other in zip(own, theirs, strict=True)
    }
    return False if False in verdicts else None if None in verdicts else True


def differ(given: str, wanted: str) -> bool:
    """Whether two texts cannot mean the same, however alike their words: in code, in their letters or in a value."""
    if max(len(given), len(wanted)) > MAX_CHARS:
        return False
    if is_code(wanted):
        return compare_code(given, wanted) is False
    if letter_set(given) and letter_set(wanted):
        return letter_set(given) != letter_set(wanted)
    own, theirs = ([part for part in parts_of(text) if isinstance(part, Value)] for text in (given, wanted))
    return any(are_alike(one, other) for one in _unmatched(own, theirs) for other in _unmatched(theirs, own))


@lru_cache(maxsize=2**14)
def parts_of(text: str, asked: Asked = NOTHING_ASKED) -> tuple[Part, ...]:
    """Return a text as its values and its other words and symbols, without case, accents, punctuation or articles."""
    if ADDRESS.fullmatch(text.strip()):
        return (text.strip().casefold().removesuffix("/"),)
    plain = GLUED.sub(" ", plain_numerals(text))
    parts: list[Part] = []
    position = 0
    for value in find_values(plain, asked):
        # The NUL stands for the value, so that an article before it is dropped too.
        parts += _words(plain[position : value.start] + "\0")
        parts.append(value)
        position = value.end
    return (*parts, *_words(plain[position:]))


def _words(text: str) -> Iterator[str]:
    plain = ARTICLE.sub("", SILENT.sub("", unicodedata.normalize("NFKD", text))).replace("&", " and ")
    return map(str.casefold, TOKEN.findall(plain))


def _spelled(part: Part) -> str:
    if isinstance(part, str):
        return part
    return " ".join(filter(None, (part.comparison, *part.figures, part.unit_name)))


def _unmatched(values: list[Value], others: list[Value]) -> list[Value]:
    return [value for value in values if all(compare(value, other) is False for other in others)]
