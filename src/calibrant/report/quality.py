"""The sections on how good an experiment's confidences are."""

from typing import Any

import polars as pl

from calibrant.metrics.headlines import percent
from calibrant.report import charts
from calibrant.report.parts import MAX_TEXT_CHARS, Figure, Section, truncate_sql
from calibrant.report.results import CALIBRATED, Results
from calibrant.report.verdict import best_coverage

MAX_SLICES_DRAWN = 15
MAX_SLICES_LISTED = 100
MAX_MISTAKES = 8
NEIGHBOURS_PER_MISTAKE = 3
GOLDS_PER_MISTAKE = 3

LEADERBOARD_QUERY = """
SELECT method, n, auroc, auroc_low, auroc_high, ece, brier, unreadable_share, calls,
    round(prompt_tokens + completion_tokens)::BIGINT AS tokens
FROM leaderboard
WHERE split = ? AND (method IN ('calibrated', 'published') OR method IN (SELECT method FROM scores))
"""
MISTAKES_QUERY = f"""
WITH mistakes AS (
    SELECT
        errors.*,
        [  -- The answer, and then the first accepted answers. A letter gets its option's text, as in "B. Paris".
            concat_ws('. ', label, options[list_position(labels, label)])
            FOR label IN list_prepend(answer, errors.gold[:{GOLDS_PER_MISTAKE}])
        ] AS answer_then_golds
    FROM (FROM confident_errors LIMIT {MAX_MISTAKES}) AS errors JOIN examples USING (example_id)
),
nearest AS (
    SELECT
        example_id,
        unnest(neighbor_ids[:{NEIGHBOURS_PER_MISTAKE}]) AS neighbor_id,
        unnest(labels[:{NEIGHBOURS_PER_MISTAKE}]) AS accuracy,
        unnest(similarities[:{NEIGHBOURS_PER_MISTAKE}]) AS similarity
    FROM neighbor_features SEMI JOIN mistakes USING (example_id)
),
neighbour_lists AS (
    SELECT
        nearest.example_id,
        list({{'question': {truncate_sql("question")}, 'accuracy': accuracy, 'similarity': similarity}}
            ORDER BY similarity DESC, neighbor_id) AS neighbours
    FROM nearest JOIN examples ON neighbor_id = examples.example_id GROUP BY ALL
)
SELECT
    {truncate_sql("example_id")} AS id, split, probability, decision, label_held,
    {truncate_sql("question")} AS question,
    {truncate_sql("answer_then_golds[1]")} AS answer,
    {truncate_sql("array_to_string(answer_then_golds[2:], '; ')")} AS gold,
    greatest(len(gold) - {GOLDS_PER_MISTAKE}, 0) AS golds_not_shown, neighbours
FROM mistakes LEFT JOIN neighbour_lists USING (example_id)
ORDER BY probability DESC, example_id
"""


def reliability_section(results: Results) -> Section | None:
    """Return the reliability diagrams before and after calibration."""
    if not results.compared_methods:
        return None
    figures = []
    for method in results.compared_methods:
        ece = results.metric_row(method, "ece")["value"]
        stage = "calibrated" if method == CALIBRATED else "raw"
        when = "After" if method == CALIBRATED else "Before"
        chart = charts.reliability_diagram(results.reliability_bins(method), stage)
        figures.append(Figure(f"{when}: {method}, calibration error {percent(ece)}", chart))
    guide = (
        f"The labelled {results.split_name} answers are grouped by their confidence. On the diagonal, a confidence "
        "means what it says: of those given 80%, 80% are right. Below it, the confidence is too sure. "
        "Bars are 95% intervals, and the numbers on top count the answers in each group."
    )
    return Section("Does the confidence mean what it says?", guide, figures)


def risk_coverage_section(results: Results) -> Section | None:
    """Return the risk-coverage curves before and after calibration."""
    if not results.compared_methods:
        return None
    guide = (
        "Answer the surest questions, and hand the rest to a person. "
        "The lower the curve, the fewer wrong answers go out. "
        f"It is drawn from the labelled {results.split_name} answers."
    )
    if results.certificate:
        target_error = results.certificate["target_error"]
        guide += _explain_gap(results, results.certificate)
    else:
        target_error = None
        guide += " To certify a threshold, set decisions.target_error."
    curves = results.thinned_risk_coverage().with_columns(_stage(results))
    chart = charts.risk_coverage_chart(curves, results.outcomes, target_error)
    return Section(
        "How much can be answered automatically?",
        guide,
        [Figure("Risk against coverage: the share wrong, by the share answered", chart)],
    )


def _explain_gap(results: Results, certificate: dict[str, Any]) -> str:
    """Say why less is certified than the curve seems to allow."""
    hindsight = best_coverage(results, certificate["target_error"])
    if hindsight <= certificate["coverage"]:
        return ""
    seen = f" By the curve, {percent(hindsight)} could be answered within the target, but that is hindsight."
    if certificate["reason"]:
        return f"{seen} Nothing is certified, because {certificate['reason']}."
    return (
        f"{seen} A promise must allow for luck in its {certificate['n']:,} labels, so the threshold is set where only "
        f"{percent(certificate['observed_error'])} were wrong. Four times as many labels would halve that margin."
    )


def histograms_section(results: Results) -> Section | None:
    """Return a histogram of each method's scores, with right and wrong answers apart."""
    figures = [Figure(method, charts.score_histogram(bins)) for method, bins in results.histograms().items()]
    if not figures:
        return None
    guide = (
        f"Among the labelled {results.split_name} answers, right ones are green, above the line. "
        "Wrong ones are red, below it. "
        "A good score has green on the right and red on the left."
    )
    return Section("How well does each score separate right from wrong?", guide, figures, small_figures=True)


def leaderboard_section(results: Results) -> Section | None:
    """Return the methods ranked by AUROC, with their other metrics and what they cost."""
    rows = results.query(LEADERBOARD_QUERY, results.split)
    if rows.is_empty():
        return None
    rows = rows.sort("auroc", "method", descending=[True, False], nulls_last=True)
    guide = (
        "A method is one way to get a confidence. AUROC is how often it ranks a right answer above a wrong one; 50% is "
        "chance. ECE is its calibration error. The Brier score is its mean squared error, which sums up both; lower is "
        "better. Calls and tokens are per question, and do not count the answer itself. "
        f"All figures are from the labelled {results.split_name} answers."
    )
    if "published" in rows["method"]:
        guide += " The method called published is a calibrator from the literature, for comparison."

    figures = []
    ranked = rows.drop_nulls("auroc").with_columns(_stage(results))
    if not ranked.is_empty():
        intervals = ranked.select("stage", name="method", value="auroc", low="auroc_low", high="auroc_high")
        figures.append(Figure("Ranking, with 95% intervals", charts.interval_chart(intervals, "AUROC")))
    if ranked["tokens"].sum():
        costs = ranked.select("method", "stage", "auroc", "tokens").drop_nulls()
        figures.append(Figure("Quality against tokens spent", charts.quality_against_cost(costs)))
    else:
        guide += " No method here spent tokens."

    table = rows.select(
        "method",
        answers="n",
        AUROC="auroc",
        ECE="ece",
        Brier="brier",
        unscored="unreadable_share",
        calls=pl.col("calls").round().cast(pl.Int64),
        tokens="tokens",
    )
    return Section("Which method is best, and at what cost?", guide, figures, table)


def slices_section(results: Results) -> Section | None:
    """Return the ECE on each slice, worst first: of the calibrator, or of the best raw method if there is none."""
    if not results.compared_methods:
        return None
    method = results.compared_methods[-1]
    metrics = results.metrics.drop_nulls("slice").filter(method=method, split=results.split)
    if set(metrics["slice"]) <= {"audited=true"}:  # that one alone has nothing to be compared with
        return None
    ece_intervals = metrics.filter(metric="ece").select("slice", "low", "high")
    slices = (
        metrics.pivot("metric", index=["slice", "n"], values="value")
        .join(ece_intervals, on="slice")
        .with_columns(pl.col("slice").str.head(MAX_TEXT_CHARS), method=pl.lit(method))
        .sort(pl.col("ece_floor") - pl.col("ece"), "slice")
    )
    worst = slices.head(MAX_SLICES_DRAWN)
    intervals = worst.select(_stage(results), "low", "high", name="slice", value="ece", floor="ece_floor")
    figure = Figure(f"{method}, by slice", charts.interval_chart(intervals, "Calibration error (ECE)", from_zero=True))
    table = slices.select("slice", answers="n", accuracy="accuracy", AUROC="auroc", ECE="ece", floor="ece_floor")
    guide = (
        "A slice is a part of the data, such as one category. Its floor, the black tick, is the error that a perfectly "
        "calibrated confidence would show on that many answers. The slices furthest above their floor come first. "
        "Look into any whose whole bar lies to the right of the tick. "
        f"The figures are from the labelled {results.split_name} answers."
    )
    return Section("Which slices are worst calibrated?", guide, [figure], table.head(MAX_SLICES_LISTED))


def mistakes_section(results: Results) -> Section | None:
    """Return the wrong answers with the highest probabilities, each with its most similar labelled questions."""
    mistakes = results.query(MISTAKES_QUERY).to_dicts()
    if not mistakes:
        return None
    guide = (
        "These are the wrong answers that the calibrator trusted most, from every split, each with the labelled "
        "questions most like it. Check their labels, because mistaken ones tend to end up here."
    )
    return Section("Which mistakes was it surest of?", guide, mistakes=mistakes)


def _stage(results: Results) -> pl.Expr:
    """Return the column `stage`, which colours a row by its `method`: "raw", "calibrated" or "other"."""
    stages = {results.best_raw_method or "": "raw", CALIBRATED: "calibrated"}
    return pl.col("method").replace_strict(stages, default="other").alias("stage")
