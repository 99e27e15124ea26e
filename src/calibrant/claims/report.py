"""The section that shows long answers and records with their doubtful claims marked, beside the evidence."""

from collections.abc import Sequence
from typing import Any

from calibrant.claims.metrics import describe_claims
from calibrant.claims.tables import SURE_FROM
from calibrant.report.parts import MAX_TEXT_CHARS, Section, truncate_sql
from calibrant.report.results import Results

SHOWN_ANSWERS = 8
DOUBTFUL_SHARE = 0.1
MAX_MARKS = 200  # in one answer, whose text is cut short after them
MAX_LISTED = 5  # of the marks, with their evidence
CUT_SHORT = " [The rest is not shown. It has more doubtful parts.]"
MAX_GAP_CHARS = 400  # of the text between two marks
MARKED_QUERY = f"""
WITH doubtful AS (
    -- Until claims have probabilities, their percentiles are shown.
    SELECT * REPLACE (coalesce(probability, percentile) AS probability), probability IS NULL AS is_percentile
    FROM claims WHERE coalesce(probability < {SURE_FROM}, percentile < {DOUBTFUL_SHARE}) AND start IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY example_id ORDER BY start, percentile, claim_index) <= {MAX_MARKS} + 1
),
shown AS (
    SELECT example_id, min(probability) AS weakest, list(doubtful ORDER BY start, probability) AS marks
    FROM doubtful GROUP BY example_id
    -- Answers with a clear doubt come first, in an order that picks no favourites.
    ORDER BY bool_or(split = ?) DESC, weakest >= 0.5, md5(example_id) LIMIT {SHOWN_ANSWERS}
)
SELECT example_id AS id, {truncate_sql("question")} AS question, answer, marks,
    if(marks[1].is_percentile, confidences.percentile, confidences.probability) AS probability
FROM shown JOIN examples USING (example_id) JOIN answers USING (example_id)
JOIN confidences USING (example_id, answer_index)
ORDER BY weakest, example_id
"""


def leading_section(results: Results) -> Section | None:
    """Return a few answers that have doubtful claims."""
    answers = results.query(MARKED_QUERY, results.split).to_dicts()
    if not answers:
        return None
    for answer in answers:
        marks = answer["marks"]
        text = answer["answer"][: marks[-1]["start"]] + CUT_SHORT if len(marks) > MAX_MARKS else answer["answer"]
        answer["pieces"] = _pieces(text, marks[:MAX_MARKS])
        least_sure = sorted(marks, key=lambda mark: mark["probability"])[:MAX_LISTED]
        answer["marks"] = [mark for mark in marks if mark in least_sure]
        answer["unlisted"] = len(marks) - len(least_sure)
        for mark in answer["marks"]:
            mark["text"] = _shortened(mark["text"], MAX_TEXT_CHARS)
    marked = f"A marked part is less than {SURE_FROM:.0%} likely to be right, and a red one is to be escalated."
    if answers[0]["marks"][0]["is_percentile"]:
        marked = (
            f"A marked part is among the {DOUBTFUL_SHARE:.0%} of claims that look the least trustworthy. "
            "The figures are percentiles, and not chances."
        )
    listed = "The most doubtful are listed with the context's best evidence."
    guide = f"{marked} {listed} {describe_claims(results.metrics) or ''}"
    return Section("Which claims are doubtful?", guide.strip(), marked_answers=answers)


def _pieces(answer: str, marks: Sequence[dict[str, Any]]) -> list[tuple[str, str | None]]:
    """Return the answer in pieces, each with the decision on it if it is marked."""
    pieces: list[tuple[str, str | None]] = []
    position = 0
    for mark in marks:
        if mark["start"] >= position:
            pieces.append((answer[position : mark["start"]], None))
            pieces.append((answer[mark["start"] : mark["end"]], mark["decision"]))
            position = mark["end"]
    pieces.append((answer[position:], None))
    return [(_shortened(text, MAX_GAP_CHARS), decision) for text, decision in pieces if text]


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"
