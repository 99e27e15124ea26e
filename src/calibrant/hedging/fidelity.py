"""Checks that a rewrite still gives the original answer, by comparing their words.

The check is strict on purpose. A rewrite that is rejected by mistake costs little, since a template replaces it.
"""

import re
import unicodedata

from calibrant.hedging.phrases import HedgeFinder, is_short_phrase

# A number with its sign, separators and percent sign; a word, such as "isn't" or "C++"; or a symbol that has meaning.
WORD = re.compile(r"(?<!\w)[-−]?\d+(?:[.,:/]\d+)*\w*%?|\w+(?:['’]\w+)*[+#]*|[$€£¥<>=]")
NEGATION = re.compile(r"\b(?:no|not|never|none|neither|nor|nobody|nothing|cannot|without)\b|n't\b")
# Words that reverse a claim, change its quantity or offer another. A rewrite may add none of them.
MEANING_CHANGING_WORDS = {
    "or", "but", "however", "instead", "rather", "except", "other", "unlike", "wrong", "incorrect", "false", "true",
    "yes", "untrue", "before", "after", "than", "over", "under", "until", "since", "least", "near", "opposite",
    "former", "hundred", "thousand", "million", "billion", "dozen", "half", "minus",
}  # fmt: skip
# Words that only make a sentence of the answer. A rewrite may add any of them.
FILLER_WORDS = {
    "a", "an", "the", "i", "i'm", "i'd", "it", "it's", "its", "this", "that", "there", "is", "are", "was", "were",
    "be", "been", "am", "would", "to", "of", "in", "on", "at", "as", "for", "by", "my", "say", "answer", "correct",
    "right", "option", "choice", "based", "so",
}  # fmt: skip
MAX_NEW_WORDS = 3  # not counting hedges, filler words and the words of the question


def describe_change(rewrite: str, answer: str, question: str, finder: HedgeFinder) -> str | None:
    """Return how the rewrite departs from the answer, or None if it does not. It may repeat the question's words."""
    rewrite_words = _words(rewrite)
    answer_words = _words(answer)
    contains = _contains_phrase if is_short_phrase(answer) else _contains_in_order
    if not contains(rewrite_words, answer_words):
        return "the answer is not there"

    # A hedge may hold a negation, as "not sure" does, so hedges are removed before anything is counted.
    unhedged_rewrite = finder.remove_hedges(rewrite)
    unhedged_answer = finder.remove_hedges(answer)
    if len(NEGATION.findall(unhedged_rewrite)) != len(NEGATION.findall(unhedged_answer)):
        return "a negation was added or dropped"

    added_words = set(_casefold(_words(unhedged_rewrite))) - set(_casefold(answer_words))
    if meaning_changing := added_words & MEANING_CHANGING_WORDS:
        return f"it adds {min(meaning_changing)!r}"
    if rewrite.count("?") > answer.count("?"):
        return "it adds '?'"

    new_words = added_words - set(_casefold(_words(question))) - FILLER_WORDS
    for word in rewrite_words:
        is_name_or_number = not word[0].islower()
        if is_name_or_number and word.casefold() in new_words:
            return f"it adds the name or number {word!r}"
    # "a" is a filler word, but a capital A anywhere after the first word may name another option.
    if "A" in rewrite_words[1:] and "A" not in answer_words:
        return "it adds the name or number 'A'"
    if len(new_words) > MAX_NEW_WORDS:
        return "it says more than the answer"
    return None


def _contains_phrase(words: list[str], phrase: list[str]) -> bool:
    """Return whether the phrase occurs unbroken among the words."""
    if not phrase:
        return False
    # A single letter keeps its case, so that the article "a" is not taken for option A.
    if len("".join(phrase)) > 1:
        words, phrase = _casefold(words), _casefold(phrase)
    return any(words[start : start + len(phrase)] == phrase for start in range(len(words)))


def _contains_in_order(words: list[str], answer_words: list[str]) -> bool:
    """Return whether all of the answer's words but the fillers occur in order. Hedges may stand between them."""
    remaining = iter(_casefold(words))
    # `in` consumes the iterator up to the match, so each word is searched for after the one before it.
    return all(word in remaining for word in _casefold(answer_words) if word not in FILLER_WORDS)


def _words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).replace("’", "'"))


def _casefold(words: list[str]) -> list[str]:
    return [word.casefold() for word in words]
