"""The sections on the model's accuracy by week and by slice, and on how far a judge can be trusted."""

import polars as pl

from calibrant.report import charts
from calibrant.report.parts import MAX_TEXT_CHARS, Figure, Section
from calibrant.report.results import Results

MAX_ROWS_DRAWN = 15


def accuracy_section(results: Results) -> Section | None:
    """Return the accuracy of the latest weeks and of the largest slices, where it can be estimated."""
    estimated = results.accuracy.drop_nulls("estimate")
    weeks = estimated.drop_nulls("week").sort("week").with_columns(name=pl.col("week").dt.to_string("Week of %Y-%m-%d"))
    slices = estimated.drop_nulls("slice").sort("rows", "slice", descending=[True, False])
    slices = slices.head(MAX_ROWS_DRAWN).sort("estimate").with_columns(name=pl.col("slice").str.head(MAX_TEXT_CHARS))
    figures = []
    for caption, rows in (("By week", weeks.tail(MAX_ROWS_DRAWN)), ("By slice", slices)):
        if rows.height > 1:
            intervals = rows.select("name", "low", "high", value="estimate", stage=pl.lit("calibrated"))
            figures.append(Figure(caption, charts.interval_chart(intervals, "Share of answers that are right")))
    if not figures:
        return None
    guide = (
        "A slice is a part of the data, such as one category. Each dot is an estimate for all of its answers, labelled "
        "or not, and its bar is the 95% interval. Weeks and slices with too few random labels are left out."
    )
    return Section("Where and when is the model right?", guide, figures)


def judge_section(results: Results) -> Section | None:
    """Return how often the judge's verdicts agree with people's labels."""
    agreement = results.query(
        'SELECT n AS "answers", agreement, false_passes AS "false passes", false_pass_rate AS "of wrong answers", '
        'false_fails AS "false fails", false_fail_rate AS "of right answers" FROM judge_agreement'
    )
    if agreement.is_empty():
        return None
    guide = (
        "A false pass is a wrong answer that the judge accepted, and a false fail is a right one that it rejected. "
        "The judge's verdict is only one of the calibrator's inputs. People's labels decide how far it is trusted."
    )
    return Section("Does the judge agree with people?", guide, table=agreement)
