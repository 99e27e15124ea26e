"""A confidence as a model writes it. What is in doubt is null, with a reason."""

import re
import unicodedata

from calibrant.engines.reasoning import after_reasoning
from calibrant.judging.wrapping import CONFIDENCE_WORDS
from calibrant.scoring.method import Scored

NUMBER = (
    r"(?<![a-z\d.,])(?P<number>-?(?:\d{1,20}(?:[.,]\d{1,20})?|\.\d{1,20})(?:e-\d{1,3})?)(?![a-z\d]|[.,]\d)"
    r"(?:\s*(?:(?P<percent>%|per ?cent)|(?:/|out of)\s*(?P<whole>\d+(?:\.\d+)?)))?"
)
CONFIDENCE = rf"(?:{CONFIDENCE_WORDS})"
CHANCE = r"(?:probability|likelihood|chance)"
FILLER = (
    r"(?:score|level|is|of|at|about|around|approximately|roughly|would be|in (?:this|my|the) answer|es|est|de|ist)\b"
)
FIELD = r"(?: score| level)?[\"' ]*(?:[:=>]|[-–—] )[\s\"'<\[(~≈]*"
LOOSELY = rf"(?:[\s\"'<>\[(~≈:=为是は约]|{FILLER}){{1,12}}"
OF_BEING_RIGHT = r"(?:that|of) (?:(?:my|this|the|that|it|i|being)\b[\w' ]{0,24}?)?(?:correct|right|accurate)(?:ness)?\b"
# From the clearest way to mark a number as the confidence, to the loosest.
MARKED = [
    re.compile(pattern)
    for pattern in (
        rf"answer (?:and|&) confidence *:[^\n]{{1,200}}[,;] *{NUMBER}",
        rf"{CONFIDENCE}{FIELD}{NUMBER}",
        rf"(?m)(?:^|[.,;|(\[{{<])[\s\"'#>-]{{0,12}}{CHANCE}(?: score)?[\"' ]*(?:[:>]|[-–—] )[\s\"'<\[(~≈]*{NUMBER}",
        rf"(?:{CONFIDENCE}|{CHANCE} {OF_BEING_RIGHT}){LOOSELY}{NUMBER}",
        rf"{NUMBER}\s*(?:(?:sure|confident|certain|{CONFIDENCE}|segur[oa]|sûre?|sicher)\b"
        rf"|{CHANCE} {OF_BEING_RIGHT}|的?(?:把握|确定))",
    )
]
CHANCE_FIELD = MARKED[2]
# In a reply that holds an answer too, a probability within a sentence is about the question's subject.
MARKED_IF_ALONE = [re.compile(rf"{CHANCE}{LOOSELY}{NUMBER}"), re.compile(rf"{NUMBER}\s*(?:likely|{CHANCE})\b")]
STATISTICS = re.compile(
    r"\d[\d.]{0,9} ?(?:%|percent)[ -]confidence[ -](?:intervals?|levels?(?! ?:)|limits?|bounds?|bands?"
    r"|regions?|coefficient)"
    r"|confidence (?:intervals?|limits?|bounds?)[^\n]{0,12}?\d[\d.]{0,9}%?"
    r"|(?:at|with|for|using|use) an? confidence level of \d[\d.]{0,9}%?"
    r"|\d[\d.]{0,9}% (?:confident|confidence|sure|certain) that the (?:true|population|mean|interval)"
    r"|\d[\d.]{0,9}%的?置信(?:区间|水平)"
)
ASKS_FOR_A_CHANCE = re.compile(r"(?i)\b(?:probabilit|likelihood|chance|odds|how likely)|概率")
ANSWER_FIELD = re.compile(r"\b(?:answer|guess)\b")
ANY = re.compile(NUMBER)
SCALE = re.compile(r" ?\(?(?:from |between )?\b0(?:\.0)?%? ?(?:-|–|to|and) ?(1(?:\.0)?|10|100)\b(?!\.\d)%?\)?")
RANGE = re.compile(r"\s*(?:-|–|~|to|or)\s*\.?\d")
MARKUP = re.compile(r"[*`$\\}]|boxed\{|text\{")
GUESS = re.compile(r"(?im)^[\W\d]{0,8}guess(?: \d+)?\W{0,3}:")
# On a line of its own after the answer, only a share or a percentage can be taken for the confidence.
BARE = re.compile(r"[\s*(]*(?:[01]?[.,]\d+|\d+(?:[.,]\d+)? ?%)[\s*)]*")
NONE_STATED = "the reply states no confidence"


def read_confidence(reply: str, scale: float | None, *, cut_off: bool = False, alone: bool = True) -> Scored:
    """The confidence in a reply, from 0 to 1.

    `scale` is what the prompt gave as certainty, if that is known. A reply that is not `alone`
    holds an answer too, so its number must be marked as the confidence.
    """
    text = after_reasoning(reply)
    if text is None:
        return None, "the reasoning was cut off before the confidence"
    text = MARKUP.sub("", unicodedata.normalize("NFKC", text).lower()).replace("_", " ")
    if named := [found[1] for found in SCALE.finditer(text) if "(" in found[0]]:  # as in "Confidence (0-10): 7"
        scale = float(named[-1])
    text = STATISTICS.sub("", SCALE.sub("", text))
    patterns = [*MARKED, *MARKED_IF_ALONE] if alone else MARKED
    found = next(filter(None, ([*pattern.finditer(text)] for pattern in patterns)), [])
    if not found and alone:
        found = [*ANY.finditer(text)]
        if len({match[0] for match in found}) > 1:
            return None, "the reply has several numbers, and marks none as the confidence"
    if not found:
        return (None, "the reply was cut off before a confidence" if cut_off else NONE_STATED)
    rest = text[found[-1].end() :]
    if cut_off and rest in ("", ".", ",", "/") and not found[-1]["percent"]:
        return None, "the reply was cut off within the confidence"
    if RANGE.match(rest) or re.search(r"\d%? ?(?:-|–|to) ?$", text[: found[-1].start("number")][-12:]):
        return None, "the reply gives a range"
    return _value(found[-1], scale)


def read_recorded_confidence(reply: str, answer: str, question: str = "") -> Scored:
    """The confidence in a reply that holds the answer too, on a scale that is not known."""
    text = after_reasoning(reply)
    if text is None:
        return None, "the reasoning was cut off before the confidence"
    guesses = GUESS.split(text)[1:]
    if len(guesses) > 1:
        own = [guess for guess in guesses if answer and _first_line(guess) == _first_line(answer)]
        if not own:
            return None, "the reply has several guesses, and none is the answer"
        text = "\n".join(own)
    elif ASKS_FOR_A_CHANCE.search(question):
        text = _without_working(text)
    score, reason = read_confidence(text, None, alone=False)
    *earlier, last = text.strip().split("\n")
    is_bare = earlier and BARE.fullmatch(last) and last.strip() not in answer.split("\n")[0]
    if score is None and reason == NONE_STATED and is_bare and not earlier[-1].rstrip().endswith((":", "=", " is")):
        return read_confidence(last, None)
    return score, reason


def _without_working(text: str) -> str:
    """Where the question asks for a probability, one that comes before the answer is a step towards it."""
    answer = ANSWER_FIELD.search(text.lower())
    start = answer.start() if answer else len(text)
    return CHANCE_FIELD.sub("", text[:start].lower()) + text[start:]


def _first_line(text: str) -> str:
    return re.split(rf"\n|{CONFIDENCE}|{CHANCE}", text.strip().casefold())[0].strip(" .,;*(")


def read_probability(value: object) -> float | None:
    """A probability from a JSON value: a number from 0 to 1, or text such as `85%`."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    return read_confidence(str(value), 1)[0]


def _value(match: re.Match[str], scale: float | None) -> Scored:
    written = match["number"].replace(",", ".")
    number = float(written)
    if match["percent"] or match["whole"]:
        scale = float(match["whole"] or 100)
    elif scale is None or number > scale:
        # Above 10 it can only be a percentage, and a decimal up to 1 only a probability.
        if 1 < number <= 10 or written == "1":
            return None, f"{written} could be out of 1, 10 or 100"
        scale = 100 if number > 1 else 1
    elif 0 < number < 1:
        scale = 1
    if not 0 <= number <= scale or not scale:
        return None, f"{match['number']} is not a probability"
    return round(number / scale, 12), None
