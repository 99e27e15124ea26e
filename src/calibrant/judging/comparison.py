"""Compares an answer with one accepted answer, the gold.

The answer is right if it mentions enough of the gold's terms, and nothing in it speaks against that: another number or
name, a negation, or a list of candidates.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import regex

from calibrant.judging import candidates, substitutions
from calibrant.judging.mentions import Likeness, Mentions, find_mentions, is_same_kind, spelled_together
from calibrant.judging.negation import is_conceded, is_negated, is_negative
from calibrant.judging.terms import Passage, Term, read_passage
from calibrant.values.polarity import are_opposites, has_opposite


class Verdict(NamedTuple):
    correct: bool | None
    unclear: str | None = None  # the reason, where `correct` is None


RIGHT = Verdict(True)
WRONG = Verdict(False)
PARTIAL = Verdict(None, "the answer holds only a part of the gold")
SEVERAL = Verdict(None, "the answer gives the gold among other candidates")
# An answer is short if it has at most this many terms that are in neither the question nor the gold. Every word of a
# short answer counts as a claim. A longer one explains, and names much that it does not claim.
MAX_SHORT_ANSWER_TERMS = 6
# The share of the gold's terms that makes an answer right, and the share that does if it includes the last term.
MIN_RECALL = 0.5
MIN_RECALL_WITH_LAST_TERM = 0.3
# A question that wants a list: "name two", "which countries".
ASKS_FOR_SEVERAL = regex.compile(r"(?i)\b(?:are|were|list|two|three|four|five|all|(?:which|what) (?!does)\w{3,}s)\b")
ASKS_FOR_THE_DAY = regex.compile(r"(?i)\b(?:(?:what|which|exact|full) (?:date|day)|the date)\b")
# A full stop after one or two letters may end an abbreviation, and so does not count.
FIRST_SENTENCE = regex.compile(r"[^.!\n]*(?<!\b\w{1,2})[.!\n]")
JOINT_WORK = regex.compile(r"\bby $")
ONE_THING_OF_TWO_NAMES = regex.compile(r"\b(?:called|known as|referred to as) (?:the |an? )?[\"“]?$")
# The answer to "Mars or Venus?" comes first, and what follows may go on about the other.
FIRST_CLAUSE = regex.compile(r"(?s).*?(?:(?<!\b\w{1,2})[.!\n]|, (?:while|whereas)\b|$)")
WORDS = regex.compile(r"\p{L}+")
NEIGHBOUR_CHARS = 20  # how far beside a mention the gold's opposite is looked for


class Comparison:
    """The comparison of one answer with one gold. `accepted` has all the question's accepted answers.

    Each `_check_` method returns a verdict if it finds cause for one, and otherwise None.
    """

    def __init__(self, answer: Passage, gold: Passage, question: str, accepted: Sequence[str]) -> None:
        self._answer = answer
        self._gold = gold
        self._question = read_passage(question)
        self._accepted = accepted
        # Repeating the question's words earns nothing, so the gold's other terms are the ones to look for. Where it has
        # no others, the question names the choices, as in "Mars or Venus?".
        new_terms = [term for term in gold.content if not find_mentions(term, self._question).is_same]
        self._gold_is_in_question = len(new_terms) == 0
        self._gold_mentions = {term: find_mentions(term, answer) for term in new_terms or gold.content}

    def verdict(self) -> Verdict:
        """Run the checks in order, and return the verdict of the first that gives one."""
        if together := spelled_together(self._gold.content, self._answer):
            self._gold_mentions = dict.fromkeys(self._gold_mentions, Mentions(Likeness.SAME, together))
            return self._check_negation() or self._check_other_candidates() or RIGHT
        if not self._matched_terms:
            return self._check_range() or WRONG
        return (
            self._check_numbers_and_dates()
            or self._check_opposites()
            or self._check_substitution()
            or self._check_negation()
            or self._check_concession()
            or self._check_other_candidates()
            or self._check_coverage()
        )

    @property
    def _matched_terms(self) -> dict[Term, Term]:
        """Return the answer's terms that mention the gold, each mapped to the gold's term."""
        return {mention: term for term, mentions in self._gold_mentions.items() for mention in mentions.terms}

    @property
    def _recall(self) -> float:
        """Return the share of the gold's terms that the answer mentions."""
        mentioned_count = sum(mentions.likeness >= Likeness.COARSER for mentions in self._gold_mentions.values())
        return mentioned_count / len(self._gold_mentions)

    @cached_property
    def _extra_terms(self) -> list[Term]:
        """Return the answer's terms that are in neither the question nor the gold, without its interjections."""
        known: set[Term] = set()
        for term in (*self._question.content, *self._gold.content):
            mentions = find_mentions(term, self._answer)
            if mentions.likeness >= Likeness.COARSER:
                known.update(mentions.terms)
        return [term for term in self._answer.content if not (term in known or candidates.is_interjection(term))]

    @property
    def _is_short(self) -> bool:
        return len(self._extra_terms) <= MAX_SHORT_ANSWER_TERMS

    def _check_range(self) -> Verdict | None:
        """Leave a number within the gold's range unjudged, since people disagree on 11 for "10 to 12"."""
        bounds = _numeric_values(self._gold_mentions)
        if len(bounds) != 2 or not self._is_short:
            return None
        numbers = _numeric_values(self._extra_terms)
        is_one_number = len(numbers) == 1 and not any(term.is_quantity for term in self._matched_terms)
        if is_one_number and bounds[0] < numbers[0] < bounds[1]:
            return Verdict(None, "the answer lies within the gold's range")
        return None

    def _check_numbers_and_dates(self) -> Verdict | None:
        """Give a verdict unless the answer has every number and date of the gold, exactly enough."""
        facts = {term: mentions for term, mentions in self._gold_mentions.items() if term.is_fact}
        if missing := [term for term, mentions in facts.items() if not mentions.terms]:
            # A number of four digits may be a year or a count, so in a short answer any other number competes.
            has_number = self._is_short and any(term.is_quantity for term in self._extra_terms)
            if has_number or any(is_same_kind(term, other) for term in missing for other in self._extra_terms):
                return self._check_range() or WRONG
            return Verdict(None, "the answer leaves out a number of the gold")
        if self._is_turned_round(facts):
            return WRONG
        for mentions in facts.values():
            if mentions.likeness is Likeness.DOUBTFUL:
                return Verdict(None, "the number or date is in another unit, is rounded, or can be read in two ways")
            if mentions.likeness is Likeness.COARSER and not self._is_exact_enough(mentions.terms[0]):
                return Verdict(None, "the answer's date is less exact than the gold's")
        return None

    def _is_turned_round(self, facts: dict[Term, Mentions]) -> bool:
        """Return whether the answer has "5 in 1" for the gold's "1 in 5"."""
        if len(facts) != 2 or any(len(mentions.terms) != 1 for mentions in facts.values()):
            return False
        (first, of_first), (second, of_second) = facts.items()
        gap = self._gold.between(first, second)
        is_ordered = gap.strip() not in ("", ",", "and", "or", "&")
        return is_ordered and gap == self._answer.between(of_second.terms[0], of_first.terms[0])

    def _is_exact_enough(self, mention: Term) -> bool:
        """Return whether a partial date will do.

        People accept the year for a full date, unless the day was asked for or the answer gives another date too.
        """
        has_year = bool(regex.search(r"\d{3}", mention.written))
        has_another_date = any(term.is_date for term in self._extra_terms)
        return has_year and not has_another_date and not ASKS_FOR_THE_DAY.search(self._question.text)

    def _check_opposites(self) -> Verdict | None:
        """Judge the answer wrong if it has "after" beside the gold's terms where the gold has "before", or the like."""
        words = set(WORDS.findall(self._answer.text.lower()))
        lacking = [word for word in WORDS.findall(self._gold.text.lower()) if has_opposite(word) and word not in words]
        for term in self._matched_terms if lacking else ():
            before = WORDS.findall(self._answer.text[max(term.start - NEIGHBOUR_CHARS, 0) : term.start].lower())
            after = WORDS.findall(self._answer.text[term.end : term.end + NEIGHBOUR_CHARS].lower())
            beside = [word for word in (*before[-2:], *after[:1]) if word not in self._gold.text.lower()]
            if any(are_opposites(word, other) for word in lacking for other in beside):
                return WRONG
        return None

    def _check_substitution(self) -> Verdict | None:
        """Give a verdict if the answer has another word in place of one of the gold's, or changes a name."""
        for replaced, substitute in substitutions.find(self._gold, self._answer, self._extra_terms):
            if substitutions.are_opposites(replaced, substitute):
                return WRONG
            if replaced.is_name and substitute.is_name:
                if verdict := self._check_substituted_name(replaced, substitute):
                    return verdict
            elif self._is_short and not (replaced.is_name or substitute.is_name):
                return Verdict(None, "another word stands in the place of one of the gold's")
        if self._has_other_initials():
            return Verdict(None, "the name has other initials than the gold's")
        first_word = self._gold_mentions.get(self._gold.content[0])
        mentions = first_word.terms if first_word else []
        if mentions and all(substitutions.is_qualified(term, self._answer, self._extra_terms) for term in mentions):
            return WRONG
        return None

    def _check_substituted_name(self, replaced: Term, substitute: Term) -> Verdict | None:
        """Give a verdict if the substitute is another name. An initial or a nickname is recorded as a mention."""
        missing = [term for term, mentions in self._gold_mentions.items() if term.is_name and not mentions.terms]
        differs = {name: substitutions.is_other_name(name, substitute) for name in missing or [replaced]}
        for name, is_different in differs.items():
            if is_different is False:
                self._gold_mentions[name] = Mentions(Likeness.SAME, [substitute])
                return None
        if not self._is_short and self._recall > MIN_RECALL:  # a long answer with most of the gold may name others too
            return None
        return WRONG if all(differs.values()) else Verdict(None, "a name is like the gold's, and not it")

    def _has_other_initials(self) -> bool:
        """Return whether the name has an initial that the gold's lacks, as George H. W. Bush for George W. Bush."""
        if not any(map(substitutions.is_initial, self._gold.content)):
            return False
        first, last = candidates.phrase_around(self._fullest_mention(), self._answer, self._matched_terms)
        letters = {term.written[0] for term in self._gold.content}
        inside = (term for term in self._extra_terms if first.start <= term.start < last.start)
        return any(substitutions.is_initial(term) and term.written not in letters for term in inside)

    def _check_negation(self) -> Verdict | None:
        """Judge the answer wrong if it denies every mention of the gold, unless the gold is itself negative."""
        matched = self._matched_terms
        for mention, gold_term in matched.items():
            phrase_ends = candidates.phrase_around(mention, self._answer, matched)
            if not any(is_negated(end, gold_term, self._answer) for end in phrase_ends):
                return None
        return None if is_negative(self._gold) else WRONG

    def _check_concession(self) -> Verdict | None:
        """Leave the answer unjudged if it mentions the gold only to set it aside, and then names something else."""
        mentioned = list(self._matched_terms)
        if not all(is_conceded(mention, self._answer) for mention in mentioned):
            return None
        last = max(mentioned, key=lambda mention: mention.start)
        has_rival = any(term.start > last.start and is_same_kind(term, last) for term in self._extra_terms)
        return Verdict(None, "the answer mentions the gold, and seems to settle on another") if has_rival else None

    def _check_other_candidates(self) -> Verdict | None:
        """Give a verdict if the answer offers the gold as one of several candidates."""
        mentioned = self._matched_terms
        mention = self._fullest_mention()
        if mention.is_unspaced:
            return SEVERAL if candidates.has_unspaced_rival(mention, mentioned[mention], self._answer) else None
        if self._gold_is_in_question and self._names_another_choice():
            return SEVERAL
        listing = candidates.list_around(mention, self._answer, mentioned)
        others = [term for term in listing.others if is_same_kind(term, mention)]
        rivals = [term for term in others if not self._is_accepted(term)]
        # Where two items are both accepted, the question has several answers, and a list is what it asks for.
        is_enumeration = len(rivals) < len(others) and not listing.is_either_or and len(self._accepted) > 1
        if not rivals or listing.is_address or is_enumeration:
            return self._check_opening(mention)
        if self._are_named_together(listing):
            return None
        outside_list = [term for term in self._extra_terms if not listing.start <= term.start < listing.end]
        is_short = len(outside_list) <= MAX_SHORT_ANSWER_TERMS
        is_plain_word = not (mention.is_name or mention.is_fact)
        if listing.is_either_or:
            # Between plain words, "or" often brings in a synonym.
            if is_plain_word:
                return SEVERAL if is_short else None
            return WRONG if is_short else SEVERAL
        if not is_short:
            return None
        # Three or more items are a guess at everything, unless the question asks for a list.
        return WRONG if len(rivals) > 1 and not ASKS_FOR_SEVERAL.search(self._question.text) else SEVERAL

    def _are_named_together(self, listing: candidates.Listing) -> bool:
        """Return whether two items are no rivals: a work is "by X and Y", and a thing is "called X or Y"."""
        before = self._answer.text[: listing.start]
        opening = ONE_THING_OF_TWO_NAMES if listing.is_either_or else JOINT_WORK
        return len(listing.others) == 1 and bool(opening.search(before[-NEIGHBOUR_CHARS:]))

    def _fullest_mention(self) -> Term:
        """Return a term of the answer's phrase that has most of the gold. Of several such phrases, the first counts."""
        mentioned = self._matched_terms
        indices = self._answer.indices

        def matches_in_phrase(mention: Term) -> int:
            first, last = candidates.phrase_around(mention, self._answer, mentioned)
            return sum(term in mentioned for term in self._answer.content[indices[first] : indices[last] + 1])

        in_order = sorted(mentioned, key=lambda term: indices[term])
        return max(in_order, key=matches_in_phrase)

    def _names_another_choice(self) -> bool:
        """Return whether an answer to a question such as "Mars or Venus?" names the other too, without denying it."""
        asked = find_mentions(self._gold.content[-1], self._question).terms[-1]
        offered = candidates.list_around(asked, self._question, ())
        others = [term for term in offered.others if offered.is_either_or and not self._is_accepted(term)]
        mentions = ((term, mention) for term in others for mention in find_mentions(term, self._answer).terms)
        clause = FIRST_CLAUSE.match(self._answer.text)
        opens_with_gold = clause and self._answer.content[0] in self._matched_terms and not is_negative(self._answer)
        end = clause.end() if clause and opens_with_gold else len(self._answer.text)
        return any(mention.start < end and not is_negated(mention, term, self._answer) for term, mention in mentions)

    def _check_opening(self, mention: Term) -> Verdict | None:
        """Leave the answer unjudged if its first sentence is another candidate, as in "Porto. Lisbon is larger"."""
        sentence = FIRST_SENTENCE.match(self._answer.text)
        opening = [term for term in self._answer.content if sentence and term.end <= sentence.end()]
        if not 0 < len(opening) <= 2:
            return None
        is_bare = all(term in self._extra_terms and is_same_kind(term, mention) for term in opening)
        is_rival = is_bare and mention not in opening and (mention.is_name or mention.is_fact)
        return SEVERAL if is_rival and not self._is_accepted(opening[-1]) else None

    def _is_accepted(self, term: Term) -> bool:
        """Return whether the term occurs in any of the accepted answers."""
        return any(find_mentions(term, read_passage(text)).is_same for text in self._accepted)

    def _check_coverage(self) -> Verdict:
        """Give the last verdict, by how much of the gold the answer has.

        Half of the gold's terms are enough. So is one of its numbers, or its last word, which is usually a surname or
        the head of a phrase.
        """
        if self._recall == 1:
            return RIGHT
        if any(mentions.likeness is Likeness.DOUBTFUL for mentions in self._gold_mentions.values()):
            return Verdict(None, "a word of the answer may be the gold's, or another that is spelled alike")
        covered = [term for term, mentions in self._gold_mentions.items() if mentions.terms]
        last = list(self._gold_mentions)[-1]
        if is_negative(self._gold) and not is_negative(self._answer):
            return WRONG
        if self._is_short and self._lacks_a_part(covered):
            return PARTIAL
        min_recall = MIN_RECALL_WITH_LAST_TERM if last in covered else MIN_RECALL
        if self._recall < min_recall and not any(term.is_fact for term in covered):
            return PARTIAL if self._is_short else WRONG
        # A long answer that uses capitals, but has the gold's names only as ordinary words, has them by chance.
        only_names = all(term.is_name for term in covered)
        names_are_lower_case = only_names and not any(term.is_name for term in self._matched_terms)
        if names_are_lower_case and not self._answer.text.islower() and not self._is_short:
            return WRONG
        return RIGHT

    def _lacks_a_part(self, covered: list[Term]) -> bool:
        """Return whether the answer has only the York of New York, only a first name, or only one side of an "and"."""
        terms = self._gold.content
        if terms[0] not in covered and terms[0] in self._gold_mentions and substitutions.is_qualifier(terms[0]):
            return True
        if len(terms) == 2 and covered == terms[:1] and terms[1].is_name and self._gold.between(*terms) == " ":
            return True
        conjunction = self._gold.text.find(" and ")
        if conjunction <= 0:
            return False
        sides_covered = {term.start < conjunction for term in covered}
        sides_needed = {term.start < conjunction for term in self._gold_mentions}
        return len(sides_covered) < len(sides_needed)


def _numeric_values(terms: Iterable[Term]) -> list[Fraction]:
    return [term.value.number for term in terms if term.value and term.value.number is not None]
