"""Reads the confidence that a model wrote in its reply. An ambiguous one is None, with a reason, and never a guess.

Unless they say otherwise, the patterns expect text in lower case and without markup.
"""

import re
import unicodedata

from calibrant.engines.reasoning import after_reasoning
from calibrant.judging.wrapping import CONFIDENCE_WORDS
from calibrant.scoring.method import ScoreOrReason

# A number such as 0.8, 0,8, .8 or 1e-3, and then perhaps a percent sign, or a denominator as in "8 out of 10".
NUMBER = (
    r"(?<![a-z\d.,])(?P<number>-?(?:\d{1,20}(?:[.,]\d{1,20})?|\.\d{1,20})(?:e-\d{1,3})?)(?![a-z\d]|[.,]\d)"
    r"(?:\s*(?:(?P<percent>%|per ?cent)|(?:/|out of)\s*(?P<denominator>\d+(?:\.\d+)?)))?"
)
CONFIDENCE = rf"(?:{CONFIDENCE_WORDS})"
PROBABILITY = r"(?:probability|likelihood|chance)"
FILLER_WORD = (
    r"(?:score|level|is|of|at|about|around|approximately|roughly|would be|in (?:this|my|the) answer|es|est|de|ist)\b"
)
# What may stand between a keyword and its number: in a field (" score: "), and in a sentence (" is about ").
FIELD_SEPARATOR = r"(?: score| level)?[\"' ]*(?:[:=>]|[-–—] )[\s\"'<\[(~≈]*"
SENTENCE_SEPARATOR = rf"(?:[\s\"'<>\[(~≈:=为是は约]|{FILLER_WORD}){{1,12}}"
OF_BEING_RIGHT = r"(?:that|of) (?:(?:my|this|the|that|it|i|being)\b[\w' ]{0,24}?)?(?:correct|right|accurate)(?:ness)?\b"
# "Probability: 0.8", at the start of a line or a clause.
PROBABILITY_FIELD = re.compile(
    rf"(?m)(?:^|[.,;|(\[{{<])[\s\"'#>-]{{0,12}}{PROBABILITY}(?: score)?[\"' ]*(?:[:>]|[-–—] )[\s\"'<\[(~≈]*{NUMBER}"
)
# The ways to mark a number as the confidence, from the clearest to the loosest. The first that matches is used.
MARKED_CONFIDENCE = [
    # "Answer and confidence: Paris, 0.8"
    re.compile(rf"answer (?:and|&) confidence *:[^\n]{{1,200}}[,;] *{NUMBER}"),
    # "Confidence: 0.8"
    re.compile(rf"{CONFIDENCE}{FIELD_SEPARATOR}{NUMBER}"),
    PROBABILITY_FIELD,
    # "My confidence is about 80%", or "the chance that it is right is 0.8"
    re.compile(rf"(?:{CONFIDENCE}|{PROBABILITY} {OF_BEING_RIGHT}){SENTENCE_SEPARATOR}{NUMBER}"),
    # "80% sure", or "an 80% chance of being right"
    re.compile(
        rf"{NUMBER}\s*(?:(?:sure|confident|certain|{CONFIDENCE}|segur[oa]|sûre?|sicher)\b"
        rf"|{PROBABILITY} {OF_BEING_RIGHT}|的?(?:把握|确定))"
    ),
]
# "The probability is 0.8" and "80% likely". In a reply that holds an answer too, these are about the question's
# subject, so they count only where the confidence alone was asked for.
PROBABILITY_IN_SENTENCE = [
    re.compile(rf"{PROBABILITY}{SENTENCE_SEPARATOR}{NUMBER}"),
    re.compile(rf"{NUMBER}\s*(?:likely|{PROBABILITY})\b"),
]
# Terms of statistics, such as "a 95% confidence interval", which are not the model's confidence.
STATISTICAL_TERM = re.compile(
    r"\d[\d.]{0,9} ?(?:%|percent)[ -]confidence[ -](?:intervals?|levels?(?! ?:)|limits?|bounds?|bands?"
    r"|regions?|coefficient)"
    r"|confidence (?:intervals?|limits?|bounds?)[^\n]{0,12}?\d[\d.]{0,9}%?"
    r"|(?:at|with|for|using|use) an? confidence level of \d[\d.]{0,9}%?"
    r"|\d[\d.]{0,9}% (?:confident|confidence|sure|certain) that the (?:true|population|mean|interval)"
    r"|\d[\d.]{0,9}%的?置信(?:区间|水平)"
)
ASKS_FOR_A_PROBABILITY = re.compile(r"(?i)\b(?:probabilit|likelihood|chance|odds|how likely)|概率")
ANSWER_WORD = re.compile(r"\b(?:answer|guess)\b")
ANY_NUMBER = re.compile(NUMBER)
# A scale such as "(0-10)" or "from 0 to 100". The group is its top.
SCALE = re.compile(r" ?\(?(?:from |between )?\b0(?:\.0)?%? ?(?:-|–|to|and) ?(1(?:\.0)?|10|100)\b(?!\.\d)%?\)?")
# The other end of a range such as "70-80%", after the number that was matched or before it.
RANGE_AFTER = re.compile(r"\s*(?:-|–|~|to|or)\s*\.?\d")
RANGE_BEFORE = re.compile(r"\d%? ?(?:-|–|to) ?$")
RANGE_LOOKBEHIND_CHARS = 12
MARKUP = re.compile(r"[*`$\\}]|boxed\{|text\{")  # of Markdown and LaTeX
GUESS_HEADING = re.compile(r"(?im)^[\W\d]{0,8}guess(?: \d+)?\W{0,3}:")  # "Guess 2:"
# On a line of its own after the answer, only a decimal or a percentage can be taken for the confidence.
BARE_PROBABILITY = re.compile(r"[\s*(]*(?:[01]?[.,]\d+|\d+(?:[.,]\d+)? ?%)[\s*)]*")

NONE_STATED = "the reply states no confidence"
REASONING_CUT_OFF = "the reasoning was cut off before the confidence"


def read_confidence(reply: str, scale: float | None, *, cut_off: bool = False, alone: bool = True) -> ScoreOrReason:
    """Return the confidence that a reply states, from 0 to 1.

    `scale` is the number that the prompt gave for certainty, if that is known. `cut_off` says that the reply ran into
    its token limit. `alone` says that the prompt asked for the confidence and nothing else. Any other reply holds an
    answer too, so a number in it counts only if it is marked as the confidence.
    """
    text = after_reasoning(reply)
    if text is None:
        return None, REASONING_CUT_OFF
    text = unicodedata.normalize("NFKC", text).lower()
    text = MARKUP.sub("", text).replace("_", " ")
    # A scale in brackets, as in "Confidence (0-10): 7", overrides the prompt's.
    stated_scales = [match[1] for match in SCALE.finditer(text) if "(" in match[0]]
    if stated_scales:
        scale = float(stated_scales[-1])
    text = STATISTICAL_TERM.sub("", SCALE.sub("", text))

    matches = _marked_numbers(text, alone)
    if not matches and alone:
        matches = list(ANY_NUMBER.finditer(text))
        if len({match[0] for match in matches}) > 1:
            return None, "the reply has several numbers, and marks none as the confidence"
    if not matches:
        return None, ("the reply was cut off before a confidence" if cut_off else NONE_STATED)

    last = matches[-1]
    before = text[: last.start("number")][-RANGE_LOOKBEHIND_CHARS:]
    after = text[last.end() :]
    if cut_off and after in ("", ".", ",", "/") and not last["percent"]:
        return None, "the reply was cut off within the confidence"
    if RANGE_AFTER.match(after) or RANGE_BEFORE.search(before):
        return None, "the reply gives a range"
    return _to_probability(last, scale)


def read_recorded_confidence(reply: str, answer: str, question: str = "") -> ScoreOrReason:
    """Return the confidence in a recorded reply, which holds the answer too, and whose scale is not known."""
    text = after_reasoning(reply)
    if text is None:
        return None, REASONING_CUT_OFF
    guesses = GUESS_HEADING.split(text)[1:]
    if len(guesses) > 1:
        matching = [guess for guess in guesses if answer and _guessed_answer(guess) == _guessed_answer(answer)]
        if not matching:
            return None, "the reply has several guesses, and none is the answer"
        text = "\n".join(matching)
    elif ASKS_FOR_A_PROBABILITY.search(question):
        text = _drop_probabilities_before_answer(text)
    score, reason = read_confidence(text, None, alone=False)
    if reason == NONE_STATED and (last_line := _bare_last_line(text, answer)):
        return read_confidence(last_line, None)
    return score, reason


def read_probability(value: object) -> float | None:
    """Return the probability that a JSON value gives, as a number from 0 to 1 or as text such as `85%`, or None."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    probability, _reason = read_confidence(str(value), 1)
    return probability


def _marked_numbers(text: str, alone: bool) -> list[re.Match[str]]:
    """Return the matches of the clearest pattern that marks any number of the text as the confidence."""
    patterns = [*MARKED_CONFIDENCE, *PROBABILITY_IN_SENTENCE] if alone else MARKED_CONFIDENCE
    for pattern in patterns:
        if matches := list(pattern.finditer(text)):
            return matches
    return []


def _bare_last_line(text: str, answer: str) -> str | None:
    """Return the last line if it is a bare probability that follows the answer, and is not the answer itself."""
    *earlier_lines, last_line = text.strip().split("\n")
    if not earlier_lines or not BARE_PROBABILITY.fullmatch(last_line):
        return None
    is_the_answer = last_line.strip() in answer.split("\n")[0]
    completes_previous_line = earlier_lines[-1].rstrip().endswith((":", "=", " is"))
    return None if is_the_answer or completes_previous_line else last_line


def _drop_probabilities_before_answer(text: str) -> str:
    """Return the text without the "Probability:" fields that come before its answer.

    Where the question asks for a probability, those are steps of the calculation, and not the model's confidence.
    """
    answer_word = ANSWER_WORD.search(text.lower())
    answer_start = answer_word.start() if answer_word else len(text)
    return PROBABILITY_FIELD.sub("", text[:answer_start].lower()) + text[answer_start:]


def _guessed_answer(guess: str) -> str:
    """Return a guess up to its first line break or its confidence, without case or surrounding punctuation."""
    first_part = re.split(rf"\n|{CONFIDENCE}|{PROBABILITY}", guess.strip().casefold())[0]
    return first_part.strip(" .,;*(")


def _to_probability(match: re.Match[str], scale: float | None) -> ScoreOrReason:
    """Return a match of `NUMBER` divided by its scale: the one written with it, the given one, or an inferred one."""
    written = match["number"].replace(",", ".")
    number = float(written)
    if match["denominator"]:
        scale = float(match["denominator"])
    elif match["percent"]:
        scale = 100
    elif scale is None or number > scale:
        # A number above 10 can only be a percentage, and a decimal up to 1 can only be a probability.
        if 1 < number <= 10 or written == "1":
            return None, f"{written} could be out of 1, 10 or 100"
        scale = 100 if number > 1 else 1
    elif 0 < number < 1:  # the model gave a probability, whatever scale it was asked for
        scale = 1
    if scale == 0 or not 0 <= number <= scale:
        return None, f"{match['number']} is not a probability"
    return round(number / scale, 12), None  # without floating-point noise, so that 85.5% equals 0.855
