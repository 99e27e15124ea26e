"""The sections on how good an experiment's confidences are."""

from collections.abc import Iterator

import polars as pl

from calibrant.report import charts
from calibrant.report.parts import LONGEST_TEXT, Figure, Section, clipped
from calibrant.report.results import CALIBRATED, Results

SLICES_DRAWN, SLICES_LISTED, MISTAKES, NEIGHBOURS, GOLDS = 15, 100, 8, 3, 3

LEADERBOARD = """
SELECT method, n, auroc, auroc_low, auroc_high, auprc, ece, brier, unreadable_share, calls,
    round(prompt_tokens + completion_tokens)::BIGINT AS tokens
FROM leaderboard
WHERE split = ? AND (method IN ('calibrated', 'published') OR method IN (SELECT method FROM scores))
"""
SUREST_MISTAKES = f"""
WITH surest AS (
    SELECT
        errors.*,
        [  -- the answer and the first accepted ones. A letter says little without its option
            concat_ws('. ', said, options[list_position(labels, said)])
            FOR said IN list_prepend(answer, errors.gold[:{GOLDS}])
        ] AS spelled
    FROM (FROM confident_errors LIMIT {MISTAKES}) AS errors JOIN examples USING (example_id)
),
nearest AS (
    SELECT example_id, unnest(neighbor_ids[:{NEIGHBOURS}]) AS neighbor, unnest(labels[:{NEIGHBOURS}]) AS accuracy,
        unnest(similarities[:{NEIGHBOURS}]) AS similarity
    FROM neighbor_features SEMI JOIN surest USING (example_id)
),
described AS (
    SELECT
        nearest.example_id,
        list({{'question': {clipped("question")}, 'accuracy': accuracy, 'similarity': similarity}}
            ORDER BY similarity DESC, neighbor) AS neighbours
    FROM nearest JOIN examples ON neighbor = examples.example_id GROUP BY ALL
)
SELECT
    {clipped("example_id")} AS id, split, probability, decision, label_held, {clipped("question")} AS question,
    {clipped("spelled[1]")} AS answer, {clipped("array_to_string(spelled[2:], '; ')")} AS gold,
    greatest(len(gold) - {GOLDS}, 0) AS more_gold, neighbours
FROM surest LEFT JOIN described USING (example_id)
ORDER BY probability DESC, example_id
"""


def stage(results: Results) -> pl.Expr:
    """Whether a row's `method` is the one before calibration, the one after it, or another."""
    stages = {results.raw or "": "raw", CALIBRATED: "calibrated"}
    return pl.col("method").replace_strict(stages, default="other").alias("stage")


def reliability(results: Results) -> Iterator[Section]:
    figures = []
    for method in results.compared:
        kind, when = ("calibrated", "After") if method == CALIBRATED else ("raw", "Before")
        caption = f"{when}: {method}, ECE {results.figure(method, 'ece')['value']:.3f}"
        figures.append(Figure(caption, charts.reliability(results.reliability(method), kind)))
    guide = (
        "On the diagonal, a confidence means what it says. Below it, the model is too sure. "
        "Bars are 95% intervals, and the numbers on top count the answers in each bin."
    )
    if figures:
        yield Section("Does the confidence mean what it says?", guide, figures)


def risk_coverage(results: Results) -> Iterator[Section]:
    if results.compared:
        curves = results.thinned_risk_coverage().with_columns(stage(results))
        chart = charts.risk_coverage(curves, results.outcomes, (results.certificate or {}).get("target_error"))
        guide = (
            "Answer the surest questions, and hand the rest to a person. The lower the curve, the fewer mistakes "
            "go out."
        ) + " To certify a threshold, set decisions.target_error." * (not results.certificate)
        yield Section("How much can be answered automatically?", guide, [Figure("Risk against coverage", chart)])


def histograms(results: Results) -> Iterator[Section]:
    if figures := [Figure(method, charts.histogram(bins)) for method, bins in results.histograms().items()]:
        guide = (
            "Right answers are green, above the line. Wrong ones are red, below it. "
            "A good score has green on the right and red on the left."
        )
        yield Section("How well does each score part right from wrong?", guide, figures, small=True)


def leaderboard(results: Results) -> Iterator[Section]:
    rows = results.rows(LEADERBOARD, results.split).sort("auroc", "method", descending=[True, False], nulls_last=True)
    ranked, figures = rows.drop_nulls("auroc").with_columns(stage(results)), []
    if ranked.height:
        spans = ranked.select("stage", name="method", value="auroc", low="auroc_low", high="auroc_high")
        figures.append(Figure("Ranking, with 95% intervals", charts.intervals(spans, "AUROC")))
    guide = (
        "AUROC is how often a right answer is put above a wrong one; 0.5 is chance. For ECE and Brier, lower is "
        "better. Calls and tokens are for each question, beyond the answer."
    )
    guide += " The method published is the neighbour calibration paper's own recipe." * ("published" in rows["method"])
    if ranked["tokens"].sum():
        costs = ranked.select("method", "stage", "auroc", "tokens").drop_nulls()
        figures.append(Figure("Quality against tokens spent", charts.quality_against_cost(costs)))
    else:
        guide += " No method here spent tokens."
    if rows.height:
        figures_of = {"answers": "n", "AUROC": "auroc", "AUPRC": "auprc", "ECE": "ece", "Brier": "brier"}
        calls = pl.col("calls").round().cast(pl.Int64)
        table = rows.select("method", **figures_of, unscored="unreadable_share", calls=calls, tokens="tokens")
        yield Section("Which method is best, and at what cost?", guide, figures, table)


def slices(results: Results) -> Iterator[Section]:
    method = results.compared[-1] if results.compared else ""
    metrics = results.metrics.drop_nulls("slice").filter(method=method, split=results.split)
    if metrics.is_empty():
        return
    wide = metrics.pivot("metric", index=["slice", "n"], values="value")
    rows = (
        wide.join(metrics.filter(metric="ece").select("slice", "low", "high"), on="slice")
        .with_columns(pl.col("slice").str.head(LONGEST_TEXT), method=pl.lit(method))
        .sort(pl.col("ece_floor") - pl.col("ece"), "slice")
    )
    spans = rows.head(SLICES_DRAWN).select(stage(results), "low", "high", name="slice", value="ece", floor="ece_floor")
    guide = (
        "The slices that are furthest above their floor come first. The floor, a black tick, is the ECE that a "
        "perfect confidence would show on so few answers. Worry where a whole bar lies to the right of it."
    )
    table = rows.select("slice", answers="n", accuracy="accuracy", AUROC="auroc", ECE="ece", floor="ece_floor")
    figure = Figure(f"{method}, by slice", charts.intervals(spans, "ECE", zero=True))
    yield Section("Where is it off?", guide, [figure], table.head(SLICES_LISTED))


def mistakes(results: Results) -> Iterator[Section]:
    if found := results.rows(SUREST_MISTAKES).to_dicts():
        guide = (
            "The wrong answers that the calibrator trusted most, from every split, each with the labelled questions "
            "most like it. Mistaken labels gather here."
        )
        yield Section("Which mistakes was it surest of?", guide, mistakes=found)
