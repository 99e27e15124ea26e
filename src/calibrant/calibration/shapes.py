"""Surface features of a question and its answer, such as length and word overlap, that do not depend on the topic."""

import re

import numpy as np
import polars as pl

from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import Rows

WORD = re.compile(r"\w+")
MAX_TEXT_CHARS = 2000
MAX_CAPITALS_PER_WORD = 2


def text_features(rows: Rows, field: str) -> Floats:
    """Return six columns that describe the length and the kinds of characters of a text field."""
    text = pl.first().fill_null("")
    counts = (
        rows.text(field)
        .to_frame()
        .select(
            characters=text.str.len_chars(),
            words=text.str.count_matches(r"\w+"),
            digits=text.str.count_matches(r"\d"),
            capitals=text.str.count_matches(r"\p{Lu}"),
        )
    )
    n_characters, n_words, n_digits, n_capitals = counts.to_numpy().astype(float).T
    is_blank = n_characters == 0
    has_digit = n_digits > 0
    digit_share = n_digits / (n_characters + 1)
    capitals_per_word = np.minimum(n_capitals / (n_words + 1), MAX_CAPITALS_PER_WORD)
    return np.column_stack(
        [np.log1p(n_characters), np.log1p(n_words), is_blank, has_digit, digit_share, capitals_per_word]
    )


def overlap_features(rows: Rows) -> Floats:
    """Return one column: the share of the answer's words that also occur in the question or its context."""
    prompts = rows.frame.select(pl.concat_str("question", "context", separator=" ", ignore_nulls=True)).to_series()
    shares = []
    for answer, prompt in zip(rows.text("answer"), prompts, strict=True):
        answer_words = _words(answer)
        shares.append([len(answer_words & _words(prompt)) / (len(answer_words) + 1)])
    return np.array(shares)


def choice_features(rows: Rows) -> Floats:
    """Return five columns that compare the chosen option with the other options, with NaN where they do not apply.

    They are the number of labels, the chosen one's relative position, the log of its length over the mean length, and
    its largest and its mean similarity to the other options.
    """
    inputs = zip(rows.frame["labels"].list.len(), rows.frame["options"].to_list(), rows.chosen_index, strict=True)
    return np.array([_describe_choice(n_labels, options, chosen) for n_labels, options, chosen in inputs], dtype=float)


def _describe_choice(n_labels: int | None, options: list[str] | None, chosen: int | None) -> list[float | None]:
    if not n_labels or chosen is None:
        return [n_labels, None, None, None, None]
    position = chosen / n_labels
    if not options or len(options) != n_labels:
        return [n_labels, position, None, None, None]
    mean_length = sum(map(len, options)) / n_labels
    log_length_ratio = np.log((len(options[chosen]) + 1) / (mean_length + 1))
    chosen_trigrams = _trigrams(options[chosen])
    other_trigrams = [_trigrams(option) for index, option in enumerate(options) if index != chosen]
    jaccard = [len(chosen_trigrams & other) / len(chosen_trigrams | other) for other in other_trigrams]
    return [n_labels, position, log_length_ratio, max(jaccard), sum(jaccard) / len(jaccard)]


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))


def _trigrams(text: str) -> set[str]:
    """Return the text's character trigrams. A shorter text counts as one trigram, so the set is never empty."""
    lower = text[:MAX_TEXT_CHARS].lower()
    return {lower[start : start + 3] for start in range(max(len(lower) - 2, 1))}
