"""Whether an answer denies what it mentions."""

import regex

from calibrant.judging.terms import Passage, Term

NEGATION = (
    r"\b(?:not|never|neither|nor|cannot|rather than|instead of|other than|anything but|except|unlike|no longer)|n['’]t"
)
BETWEEN = (
    r"really|actually|exactly|quite|think|believe|say|that|it|it['’]s|is|was|be|been|in|at|on|by|from|to|the|an?"
    r"|called|named|located|considered|written|answer"
)
BEFORE = regex.compile(
    rf"(?i)(?:(?:{NEGATION})(?: (?:{BETWEEN}))*"
    r"|\b(?:no es|no fue|não é|non è|pas|nicht|keine?|niet|не)(?: (?:en|à|in|в|la|le|el))?)[\s\"'“‘*_(]+$"
    r"|(?:不是|并非|而非|不在)\s*$"
)
AFTER = regex.compile(
    r"(?i)[\"'”’*_)]*(?: (?:is|was|are|were)(?: not|n['’]t)(?= the | it\b| correct| right|\W*$)"
    r"| (?:is|was|would be) (?:wrong|incorrect)|\? no\b)|(?:では|じゃ)(?:な|あり)|并?不是|[이가] 아[니닙]"
)
NEGATIVE = regex.compile(r"(?i)\b(?:not|no|non|never|without|cannot)\b|n['’]t\b")
# "Although Sydney is larger", "many think it is Sydney" and "Sydney, but actually" lead on to another answer.
CONCESSION = regex.compile(
    r"(?i)(?:\b(?:although|though|while|whereas|despite|used to be|formerly|mistaken(?:ly| for)?|misconception"
    r"|(?:many|some|people|might|may|often|commonly) (?:think|thought|believed?|assumed?|say|guess))\b)[^,;.!?]*$"
)
CORRECTION = regex.compile(r"(?i)[^,;.!?]{0,30}[,;.] (?:but|however,?) (?:[\w'’]+ ){0,3}(?:actually|in fact|really)\b")
REACH = 60  # characters before a mention


def is_negated(said: Term, wanted: Term, answer: Passage) -> bool:
    """Whether the answer denies this mention of a wanted term."""
    start, end = said.start, said.end
    if said.is_unspaced and wanted.key in said.key:
        start += said.key.rindex(wanted.key)
        end = start + len(wanted.key)
    return bool(BEFORE.search(answer.text[max(start - REACH, 0) : start]) or AFTER.match(answer.text, end))


def is_conceded(said: Term, answer: Passage) -> bool:
    """Whether the answer brings up this mention only to set it aside."""
    before = answer.text[max(said.start - REACH, 0) : said.start]
    return bool(CONCESSION.search(before) or CORRECTION.match(answer.text, said.end))


def is_negative(passage: Passage) -> bool:
    """Whether the text has any negation, as "not guilty" has."""
    return bool(NEGATIVE.search(passage.text))
