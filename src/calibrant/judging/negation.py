"""Detects whether an answer denies something that it mentions, or sets it aside."""

import regex

from calibrant.judging.terms import Passage, Term

NEGATION = (
    r"\b(?:not|never|neither|nor|cannot|rather than|instead of|other than|anything but|except|unlike|no longer)|n['’]t"
)
# Words that may stand between a negation and what it denies, as in "I don't think it is Sydney".
LINKING_WORD = (
    r"really|actually|exactly|quite|think|believe|say|that|it|it['’]s|is|was|be|been|in|at|on|by|from|to|the|an?"
    r"|called|named|located|considered|written|answer"
)
# A negation that ends just before a mention, in several languages.
DENIAL_BEFORE = regex.compile(
    rf"(?i)(?:(?:{NEGATION})(?: (?:{LINKING_WORD}))*"
    r"|\b(?:without|(?-i:no)|no es|no fue|não é|non è|pas|nicht|keine?|niet|не)(?: (?:en|à|in|в|la|le|el))?)"
    r"[\s\"'“‘*_(]+$"
    r"|\bnon-$|(?:不是|并非|而非|不在)\s*$"
)
# A denial just after a mention: "Sydney is not the capital", "Sydney is wrong", "Sydney? No".
DENIAL_AFTER = regex.compile(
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
LOOKBEHIND_CHARS = 60  # how far before a mention a denial or a concession is looked for


def is_negated(mention: Term, gold_term: Term, answer: Passage) -> bool:
    """Return whether the answer denies this mention of a term of the gold."""
    start, end = mention.start, mention.end
    if mention.is_unspaced and gold_term.key in mention.key:
        # The mention is a whole run of characters, so narrow it to the gold's word.
        start += mention.key.rindex(gold_term.key)
        end = start + len(gold_term.key)
    before = answer.text[max(start - LOOKBEHIND_CHARS, 0) : start]
    return bool(DENIAL_BEFORE.search(before) or DENIAL_AFTER.match(answer.text, end))


def is_conceded(mention: Term, answer: Passage) -> bool:
    """Return whether the answer brings up this mention only to set it aside."""
    before = answer.text[max(mention.start - LOOKBEHIND_CHARS, 0) : mention.start]
    return bool(CONCESSION.search(before) or CORRECTION.match(answer.text, mention.end))


def is_negative(passage: Passage) -> bool:
    """Return whether the text has any negation, as "not guilty" has."""
    return bool(NEGATIVE.search(passage.text))
