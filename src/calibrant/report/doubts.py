"""The section that shows the most doubtful answers that nobody has labelled, and what to do next."""

from calibrant.calibration.rows import FEW_LABELS
from calibrant.report.parts import Section, truncate_sql
from calibrant.report.results import Results

SHOWN_ANSWERS = 10
DOUBTFUL_QUERY = f"""
SELECT percentile AS "Percentile", {truncate_sql("question")} AS "Question", {truncate_sql("answer")} AS "Answer",
    example_id AS "Row"
FROM (
    FROM confidences JOIN answers USING (example_id, answer_index)
    WHERE percentile IS NOT NULL AND correct IS NULL ORDER BY percentile, example_id LIMIT {SHOWN_ANSWERS}
) JOIN examples USING (example_id)
ORDER BY percentile, example_id
"""


def doubtful_section(results: Results) -> Section | None:
    answers = results.query(DOUBTFUL_QUERY)
    if answers.is_empty():
        return None
    guide = (
        "These look the least trustworthy of the answers that have no label. A percentile is the share of all answers "
        "that look less trustworthy still. It is not the chance of being right."
    )
    if results.query("SELECT count(correct) FROM answers").item() < FEW_LABELS:
        guide += (
            " Next, run `calibrant review`: ten labels give the first probabilities. To send just the most doubtful "
            "tenth to a person, set decisions.review_share to 0.1."
        )
    return Section("Which answers are most doubtful?", guide, table=answers)
