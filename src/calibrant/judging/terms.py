"""A text as a sequence of terms: words, numbers and dates, each in a form that compares across spellings."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

import regex
import snowballstemmer

from calibrant.judging.dates import Date, find_dates
from calibrant.judging.numerals import plain_numerals
from calibrant.judging.quantities import Quantity, find_quantities

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー々\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[\p{{L}}\p{{M}}--[{UNSPACED}]]"
WORD = regex.compile(
    rf"(?V1)(?P<unspaced>[{UNSPACED}]+)|(?:\p{{Lu}}\.){{2,}}|{LETTER}(?:{LETTER}|\d|['’](?={LETTER}))*(?:\+\+|[+#](?![\w(]))?"
)
CODE = regex.compile(r"\b(?!\d)[A-Za-z]+\d[A-Za-z\d]*\b(?!\.\d)")  # such as H2O or B12, whose digits are no number
NOISE = regex.compile(r"\]\(https?://\S{1,500}\)|\[\^?\d{1,3}\^?\]")  # a link's address, and a citation
# Text that was copied from a page can lose the space before a link.
RUN_TOGETHER = regex.compile(
    r"(?<=\b(?:\p{Ll}{2,20}|The))(?=\p{Lu}\p{Ll})|(?<=\b(?:in|on|from|by|of|is|was|and|to))(?=\d)"
)
YEAR_RANGE = regex.compile(r"\b(1\d|20)(\d\d ?[-–] ?)(\d\d)\b(?![-/])")  # as in 1979-80
FOOTNOTE = regex.compile(r"(?<=\p{L}{3})\d{1,5}$")
ROMAN = regex.compile(r"(?=[IVXL])(XL|L?X{0,3})(IX|IV|V?I{0,3})")
ROMAN_LETTERS = regex.compile("[IVXL]+|[ivx]+")
NAME_BEFORE = regex.compile(r"\b(?!(?:Yes|No|Well|But|So|And|As|If|Then|Now|What|Since|Maybe) )\p{Lu}\p{Ll}+ $")
ROMAN_TENS = ["", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX"]
ROMAN_ONES = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
FUNCTION_WORDS = frozenset(
    """a an the of in on at to for from by with as into onto over under about between during through after before since
    until within and or but nor so if than then that this these those there here it its he she they we you i his her
    their our your my him them us is are was were be been being am has have had do does did will would can could may
    might shall should which who whom whose what when where why how also very just approximately around roughly nearly
    such some any each both either s de del la le les el los las un una une des du der die das den ein eine und y et e
    o da dos di il en es est ist von van""".split()  # noqa: SIM905
)
CONTRACTION = regex.compile(r"['’](?:s|m|d|re|ll|ve)$")
SAME_SPELLING = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"['’]s$|['’.]", ""),
        (r"(?<=\w{3})our", "or"),
        (r"(?<=\w{2}[tb])re(s?)$", r"er\1"),
        (r"(?<=\w{3}[iy])s(?=e|ing|ation)", "z"),
        (r"[ao]e(?=\w{3})", "e"),
        (r"sulph", "sulf"),
    )
]
ABBREVIATIONS = {"st": "saint", "mt": "mount", "jr": "junior", "sr": "senior", "bce": "bc", "ce": "ad"}
UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
STEMMERS = {language: snowballstemmer.stemmer(language) for language in ("english", "russian")}


@dataclass(frozen=True, eq=False)
class Term:
    start: int
    end: int
    written: str
    key: str = ""  # a word's stem
    quantity: Quantity | None = None  # a Roman numeral has both
    date: Date | None = None
    is_unspaced: bool = False  # a whole run of a script that puts no space between words

    @property
    def is_fact(self) -> bool:
        return bool(self.quantity or self.date)

    @cached_property
    def is_function_word(self) -> bool:
        is_acronym = len(self.written) > 1 and self.written.isupper()
        word = CONTRACTION.sub("", self.written.lower())
        return word in FUNCTION_WORDS and not (is_acronym or self.is_fact or self.key.isupper())

    @property
    def is_name(self) -> bool:
        return self.written[0].isupper() and not (self.is_function_word or self.date)


@dataclass(frozen=True)
class Passage:
    text: str
    content: list[Term]  # its terms in order, less the function words

    @cached_property
    def places(self) -> dict[Term, int]:
        return {term: at for at, term in enumerate(self.content)}

    @cached_property
    def by_key(self) -> dict[str, list[Term]]:
        """The words by their stems; and where a footnote's number may be stuck to one, by its stem without that."""
        found = defaultdict(list)
        for term in self.content:
            found[term.key.lower()].append(term)
            if term.key[-1:].isdigit() and FOOTNOTE.search(term.written):
                found[stem(FOOTNOTE.sub("", term.written))].append(term)
        return dict(found)

    def between(self, first: Term, second: Term) -> str:
        return self.text[first.end : second.start]


@lru_cache(maxsize=2**12)
def read_passage(text: str) -> Passage:
    plain = YEAR_RANGE.sub(r"\1\2\1\3", plain_numerals(RUN_TOGETHER.sub(" ", NOISE.sub(" ", text))))
    terms = [Term(date.start, date.end, plain[date.start : date.end], date=date) for date in find_dates(plain)]
    rest = _without(plain, terms)
    quantities = find_quantities(CODE.sub(lambda code: "\0" * len(code[0]), rest))
    numbers = [Term(each.start, each.end, each.written, quantity=each) for each in quantities]
    terms += numbers + [_word(found) for found in WORD.finditer(_without(rest, numbers))]
    terms.sort(key=lambda term: term.start)
    return Passage(plain, [term for term in terms if not term.is_function_word])


@lru_cache(maxsize=2**16)
def fold(word: str) -> str:
    """The word without case, accents, apostrophes or British spelling."""
    letters = unicodedata.normalize("NFKD", word.casefold().translate(UNACCENTED))
    folded = regex.sub("[\u0300-\u036f]", "", letters)
    for pattern, replacement in SAME_SPELLING:
        folded = pattern.sub(replacement, folded)
    return ABBREVIATIONS.get(folded, folded)


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    folded = fold(word)
    return str(STEMMERS["english" if folded.isascii() else "russian"].stemWord(folded))


def _word(found: regex.Match[str]) -> Term:
    written, (start, end), text = found[0], found.span(), found.string
    if found["unspaced"]:
        return Term(start, end, written, written, is_unspaced=True)
    if len(written) > 1 and not ROMAN_LETTERS.fullmatch(written):
        return Term(start, end, written, stem(written))
    # "Elizabeth I" and "vitamin A" end in no pronoun or article.
    follows_a_word = bool(regex.fullmatch(r"\w ", text[max(start - 2, 0) : start]))
    follows_a_name = bool(NAME_BEFORE.search(text[max(start - 30, 0) : start]))
    numeral = ROMAN.fullmatch(written.upper() if len(written) > 1 else written)
    if numeral and (len(written) > 1 or (follows_a_name and not regex.match(r"\. \p{Lu}", text[end : end + 3]))):
        value = Fraction(10 * ROMAN_TENS.index(numeral[1]) + ROMAN_ONES.index(numeral[2]))
        return Term(start, end, written, written.lower(), Quantity(start, end, written, value, is_ordinal=True))
    if written in ("A", "I", "O", "S", "E", "Y"):
        is_letter = not regex.match(r" +[\w\"]", text[end : end + 3]) or (follows_a_word and written != "I")
        return Term(start, end, written, written if is_letter else written.lower())
    return Term(start, end, written, stem(written))


def _without(text: str, terms: list[Term]) -> str:
    parts, at = [], 0
    for term in terms:
        parts += [text[at : term.start], "\0" * (term.end - term.start)]
        at = term.end
    return "".join([*parts, text[at:]])
