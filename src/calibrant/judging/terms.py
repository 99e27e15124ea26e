"""Splits a text into terms: words, numbers and dates, each in a form that compares equal across spellings."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

import regex
import Stemmer

from calibrant.values.numerals import plain_numerals
from calibrant.values.reading import NOTHING_ASKED, Asked, find_values, mask
from calibrant.values.texts import SIGN
from calibrant.values.value import Value

# The scripts whose words cannot be found by splitting at spaces.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー々\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[\p{{L}}\p{{M}}--[{UNSPACED}]]"
# A run of such a script; an abbreviation such as U.S.; or a word, which may hold digits and apostrophes and may end as
# C++ and AB- do.
WORD = regex.compile(
    rf"(?V1)(?P<unspaced>[{UNSPACED}]+)|(?:\p{{Lu}}\.){{2,}}|{LETTER}(?:{LETTER}|\d|['’](?={LETTER}))*{SIGN}?"
)
SOURCE = r"(?i:(?:doc(?:ument)?|source|ref|passage|chunk|context|cite)s?[ _:#-]{0,2})"
# A mark such as [1], [1, 2], [doc3], (Passage 2) or 【4†source】.
CITATION = (
    rf"\[\^?{SOURCE}?\d{{1,3}}\^?(?: ?[-–,;] ?{SOURCE}?\d{{1,3}})*\]|【[^【】]{{1,40}}】"
    rf"|\({SOURCE}\d{{1,3}}(?:(?:,| and| &) {SOURCE}?\d{{1,3}})*\)"
)
NOISE = regex.compile(
    rf"\]\(https?://\S{{1,500}}\)|(?!^\[[^]]*\]\W*$)(?:{CITATION})"
)  # a link's address, and a citation
# Text that was copied from a page can lose the space before a link.
RUN_TOGETHER = regex.compile(
    r"(?<=\b(?:\p{Ll}{2,20}|The))(?=\p{Lu}\p{Ll})|(?<=\b(?:in|on|from|by|of|is|was|and|to))(?=\d)"
)
YEAR_RANGE = regex.compile(r"\b(1\d|20)(\d\d ?[-–] ?)(\d\d)\b(?![-/])")  # as in 1979-80
# A footnote's number that is stuck to a word, as in "Paris12".
FOOTNOTE = regex.compile(r"(?<=\p{L}{3})\d{1,5}$")
# A Roman numeral below 90. The groups are its tens and its ones.
ROMAN = regex.compile(r"(?=[IVXL])(XL|L?X{0,3})(IX|IV|V?I{0,3})")
ROMAN_LETTERS = regex.compile("[IVXL]+|[ivx]+")
# A capitalised word just before, other than one that commonly starts a sentence.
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
# Rewrites that drop possessives, apostrophes and full stops, and turn British spellings into American ones.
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
ABBREVIATIONS = {"st": "saint", "mt": "mount", "jr": "junior", "sr": "senior", "bce": "bc", "ce": "ad", "non": "not"}
UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
NAME_LOOKBEHIND_CHARS = 30  # how far back `NAME_BEFORE` is searched
STEMMERS = {language: Stemmer.Stemmer(language) for language in ("english", "russian")}


@dataclass(frozen=True, eq=False)
class Term:
    """A word, number or date of a passage. Two terms are equal only if they are the same occurrence."""

    start: int
    end: int
    written: str
    key: str = ""  # a word's stem
    value: Value | None = None  # a Roman numeral has both a key and a value
    is_unspaced: bool = False  # a whole run of a script that puts no space between words

    @property
    def is_fact(self) -> bool:
        return self.value is not None

    @property
    def is_date(self) -> bool:
        return self.value is not None and self.value.kind == "date"

    @property
    def is_quantity(self) -> bool:
        return self.value is not None and self.value.kind != "date"

    @cached_property
    def is_function_word(self) -> bool:
        is_acronym = len(self.written) > 1 and self.written.isupper()
        word = CONTRACTION.sub("", self.written.lower())
        return word in FUNCTION_WORDS and not (is_acronym or self.is_fact or self.key.isupper())

    @property
    def is_name(self) -> bool:
        return self.written[0].isupper() and not (self.is_function_word or (self.value and not self.key))


@dataclass(frozen=True)
class Passage:
    """A text and its terms."""

    text: str  # after cleaning, which is what the positions of the terms refer to
    content: list[Term]  # its terms in order, without the function words

    @cached_property
    def indices(self) -> dict[Term, int]:
        """Return each term's index in `content`."""
        return {term: index for index, term in enumerate(self.content)}

    @cached_property
    def by_key(self) -> dict[str, list[Term]]:
        """Return the terms by their stems. A word that may end in a footnote's number is also listed without it."""
        terms_by_key = defaultdict(list)
        for term in self.content:
            terms_by_key[term.key.lower()].append(term)
            if term.key[-1:].isdigit() and FOOTNOTE.search(term.written):
                terms_by_key[stem(FOOTNOTE.sub("", term.written))].append(term)
        return dict(terms_by_key)

    def between(self, first: Term, second: Term) -> str:
        return self.text[first.end : second.start]


@lru_cache(maxsize=2**12)
def read_passage(text: str, asked: Asked = NOTHING_ASKED) -> Passage:
    """Return the text as terms: its values, and the words between them. A code such as B12 counts as a word."""
    plain = NOISE.sub(" ", text)
    plain = RUN_TOGETHER.sub(" ", plain)
    plain = plain_numerals(plain)
    plain = YEAR_RANGE.sub(r"\1\2\1\3", plain)  # 1979-80 becomes 1979-1980

    values = [value for value in find_values(plain, asked, formulas=True) if not value.is_word]
    facts = [Term(value.start, value.end, value.written, value=value) for value in values]
    words = [_word_term(match) for match in WORD.finditer(mask(plain, values))]
    terms = sorted([*facts, *words], key=lambda term: term.start)
    return Passage(plain, [term for term in terms if not term.is_function_word])


@lru_cache(maxsize=2**16)
def fold(word: str) -> str:
    """Return the word without case, accents, apostrophes or British spelling."""
    letters = unicodedata.normalize("NFKD", word.casefold().translate(UNACCENTED))
    folded = regex.sub("[\u0300-\u036f]", "", letters)
    for pattern, replacement in SAME_SPELLING:
        folded = pattern.sub(replacement, folded)
    return ABBREVIATIONS.get(folded, folded)


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    folded = fold(word)
    language = "english" if folded.isascii() else "russian"
    return str(STEMMERS[language].stemWord(folded))


def _word_term(match: regex.Match[str]) -> Term:
    """Return the term for a match of `WORD`, telling Roman numerals and single letters from ordinary words."""
    text = match.string
    written = match[0]
    start, end = match.span()
    if match["unspaced"]:
        return Term(start, end, written, written, is_unspaced=True)
    if len(written) > 1 and not ROMAN_LETTERS.fullmatch(written):
        return Term(start, end, written, stem(written))
    # The I of "Elizabeth I" is a numeral and the A of "vitamin A" is a letter, so the words before them matter.
    follows_a_word = bool(regex.fullmatch(r"\w ", text[max(start - 2, 0) : start]))
    follows_a_name = bool(NAME_BEFORE.search(text[max(start - NAME_LOOKBEHIND_CHARS, 0) : start]))
    numeral = ROMAN.fullmatch(written.upper() if len(written) > 1 else written)
    is_initial = bool(regex.match(r"\. \p{Lu}", text[end : end + 3]))
    if numeral and (len(written) > 1 or (follows_a_name and not is_initial)):
        value = Fraction(10 * ROMAN_TENS.index(numeral[1]) + ROMAN_ONES.index(numeral[2]))
        return Term(start, end, written, written.lower(), Value(start, end, written, "number", (value,)))
    if written in ("A", "I", "O", "S", "E", "Y"):
        # In lower case these are function words. A key in upper case marks one as a letter, so that it is kept.
        is_letter = not regex.match(r" +[\w\"]", text[end : end + 3]) or (follows_a_word and written != "I")
        return Term(start, end, written, written if is_letter else written.lower())
    return Term(start, end, written, stem(written))
