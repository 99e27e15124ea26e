"""Rewrites numbers that are in words, in other scripts or in LaTeX as plain ASCII digits."""

import re
import unicodedata
from contextlib import suppress

from text_to_num import alpha2digit

SMALL = (
    r"(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)"
)
ORDINAL = (
    r"(?:first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|hundred)th"
    r"|(?:thir|four|fif|six|seven|eigh|nine)teenth|(?:twen|thir|for|fif|six|seven|eigh|nine)tieth)"
)
LARGE = r"(?:hundred|thousand)"
# A number in English words, such as "a hundred and five", "three point one" or "twenty-first".
NUMBER_WORDS = re.compile(
    rf"(?i)\b(?:(?:{SMALL}|a(?= {LARGE}\b))(?:(?:[ -]| point |(?<=[dD]) and )(?:{SMALL}|{LARGE})\b"
    rf"| (?:mi|bi)llion(?= {SMALL}\b))*(?:(?<=ty)[ -]{ORDINAL})?|{ORDINAL})\b"
)
# Here "one" is a pronoun, and "second" a unit.
NOT_A_NUMBER = re.compile(
    r"(?i)\b(?:the|this|that|which|no|any|each|every|right|correct) one\b"
    r"|\bone (?:of|who|can|must|might|should|another)\b"
    r"|(?:\bper|\ba|\d|\bone)[ -]second\b"
)
DENOMINATORS = {
    "half": 2,
    "halves": 2,
    "third": 3,
    "quarter": 4,
    "fourth": 4,
    "fifth": 5,
    "sixth": 6,
    "eighth": 8,
    "tenth": 10,
}
# A fraction in words, such as "two thirds" or "and a half", but not the ordinal in "one third place".
FRACTION_WORDS = re.compile(
    rf"(?i)\b(?:({SMALL})[ -]|(?<=and )a |(?<=and )(?=half))({'|'.join(DENOMINATORS)})s?\b"
    r"(?![ -](?:place|century|grade))"
)
OTHER_LANGUAGES = ("es", "fr", "de", "pt", "it", "nl")
ENGLISH = re.compile(r"(?i)\b(?:the|is|was|are|were|of|it|to|and|upon|i)\b")

HAN_DIGITS = "〇零一二两兩三四五六七八九"
# A number in Han characters, which may be mixed with digits, as in 3万.
HAN_NUMBER = re.compile(
    rf"(?:[{HAN_DIGITS}十]|\d[\d.]*[百千万萬亿億])(?:[{HAN_DIGITS}十百千万萬亿億]|\d+[百千万萬亿億]?|点(?=[{HAN_DIGITS}]))*"
)
# One character alone is more often part of a word, such as 统一 or 四川, unless it counts something.
COUNTER = re.compile(r"[个個年月日号岁歲次人天条只位名种本世つ。]|です|$")
SUPERSCRIPTS = re.compile(r"(?<=[\d)a-z])[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
VULGAR_FRACTION = re.compile(r" ?([¼-¾⅐-⅞])")
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"<<[^<>]{0,80}>>", ""),  # GSM8K's notes to a calculator
        (r"(?<=\d)(?:\{,\}|,?\\[,!;: ])(?=\d{3})", ","),  # LaTeX's thousands separators
        (r"\\(?:text|textbf|mathrm|mathbf|mbox)\{([^{}]*)\}", r" \1"),
        (r"\\(?:boxed|fbox)\{([^{}]*)\}", r"\1"),
        (r"\^\{?\\circ\}?", "°"),
        (r"\\([%$])", r"\1"),
        (r"\\[,!;: ]|\\(?:left|right|displaystyle)\b|\\[()\[\]]", " "),  # LaTeX's spacing and brackets
        (r"\$(?! ?-?\(?\.?\d)([^$]*)\$|(?<=\$)(\d[^$\s]*)\$", r" \1\2 "),  # its dollar signs, which come in pairs
        # Every way to write a minus sign.
        (r"−|(?<![\w%°)] )(?<![\w%°)])[–—](?=\$?\d)|(?i:(?<!\d )\b(?:minus|negative) (?=\d))|[负負](?=\d)", "-"),
        (r"(?<=\d)\*\*(?=\d)", "^"),  # Python's power operator
        (r"\*\*|`", ""),
        (r"(?<![\w*_)}])([*_])(?=\S)([^*_\n]{1,200})(?<=\S)\1(?![\w*_({])", r"\2"),  # italics
        ("⁄", "/"),
        (r"(?<=\d) and (?=\d/\d)", " "),  # 2 and 1/2
        (r"(?<=\d)(?: ?ft\.?|['′]) ?(\d[\d.]*)(?: ?in\b|\"|''|′′)", r" feet \1 inches"),
        (r"百分之(\d[\d.]*)", r"\1%"),
        (r"\b(?:an?|1) (\w+) and 1/2", r"1 1/2 \1"),  # an hour and a half
        (r"\bhalf an? (?=hour|[mb]illion|mile)", "1/2 "),
        (r"\ba (?=[mb]illion\b)", "1 "),
        (r"(\d[\d.]{0,20}(?: degrees)?) below 0\b", r"-\1"),
        (r"(?<=\d)(?: o['’]clock)? in the morning", " am"),
        (r"(?<=\d)(?: o['’]clock)? in the (?:afternoon|evening)", " pm"),
        (r"\b(AB|[ABO])[ -](?:[Nn]egative|minus)\b(?! (?!blood)[a-z])", r"\1-"),
        (r"\b(AB|[ABO])[ -](?:[Pp]ositive|plus)\b(?! (?!blood)[a-z])", r"\1+"),
    )
]
# One quick test that spares most texts all of those.
MAY_BE_REWRITTEN = re.compile(
    r"[<\\{$−–—负負*`_⁄百]|(?i:minus|plus|negative|positive)|/\d|\d ?(?:ft|['′])|half an? "
    r"|a [mb]illion|below 0|\d in the |clock"
)


def plain_numerals(text: str) -> str:
    """Return the text with its numbers in ASCII digits, and without markup that does not change their value."""
    if not text.isascii():
        # Before NFKC, which would turn 3½ into 31/2 and 2⁸ into 28.
        text = VULGAR_FRACTION.sub(r" \1", text)
        text = SUPERSCRIPTS.sub(lambda match: f"^{{{match[0]}}}", text)
        text = unicodedata.normalize("NFKC", text)
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)  # the digits of other scripts
        text = HAN_NUMBER.sub(_han_digits, text)
    text = FRACTION_WORDS.sub(_fraction_digits, text)
    protected = {position for match in NOT_A_NUMBER.finditer(text) for position in range(*match.span())}
    text = NUMBER_WORDS.sub(lambda match: match[0] if match.start() in protected else _english_digits(match[0]), text)
    for pattern, replacement in REWRITES if MAY_BE_REWRITTEN.search(text) else ():
        text = pattern.sub(replacement, text)
    return text


def foreign_numerals(text: str) -> str:
    """Return the text with the number words of another European language in digits.

    Every language is tried, and the one that leaves the fewest letters is taken.
    """
    threshold = 1 if " " in text else 0  # within a sentence, a lone word for zero is left as it is
    readings = [alpha2digit(text, language, threshold) for language in OTHER_LANGUAGES]
    if ENGLISH.search(text):  # a lone "once" or "elf" is English, so only numbers of several words count
        readings = [reading for reading in readings if len(reading.split()) < len(text.split())]
    return str(min(readings, key=_letter_count, default=text))


def _letter_count(text: str) -> int:
    return sum(map(str.isalpha, text))


def _fraction_digits(match: re.Match[str]) -> str:
    numerator = alpha2digit(match[1] or "1", "en", 0)
    return f"{numerator}/{DENOMINATORS[match[2].lower()]}"


def _english_digits(words: str) -> str:
    digits = alpha2digit(re.sub(r"(?i)^a ", "one ", words), "en", 0)
    return re.sub(r"^(1[1-9]|20) (\d\d)$", r"\1\2", digits)  # a year, as in nineteen eighty-four


def _han_digits(match: re.Match[str]) -> str:
    """Return a match of `HAN_NUMBER` in digits, or unchanged if it is not a number after all."""
    import cn2an  # only for text in Han characters

    if len(match[0]) > 1 or COUNTER.match(match.string, match.end()):
        with suppress(ValueError, KeyError, OverflowError):
            simplified = match[0].translate(str.maketrans("兩萬億", "两万亿"))
            return str(cn2an.cn2an(simplified, "smart")).removesuffix(".0")
    return match[0]
