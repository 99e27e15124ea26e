-- One row per split and class of a classification. The calibrator's figures for a class are in `metrics`, as the slice `answer=CLASS`.
-- class: One of the labels.
-- predicted, actual: How many labelled answers name the class, and how many should.
-- precision: The share of those that name it which are right.
-- recall: The share of those that should name it which do. It is null if any wrong answer's true class is not known.
-- f1: The harmonic mean of the two.
WITH cells AS (
    SELECT *, bool_or(actual IS NULL) OVER (PARTITION BY experiment, split) AS is_partial
    FROM confusion
),
sums AS (
    SELECT
        experiment, split, class,
        coalesce(sum(n) FILTER (predicted = class), 0)::BIGINT AS n_predicted,
        if(bool_or(is_partial), NULL, coalesce(sum(n) FILTER (actual = class), 0))::BIGINT AS n_actual,
        coalesce(sum(weight) FILTER (predicted = actual), 0) AS hits,
        coalesce(sum(weight) FILTER (predicted = class), 0) AS named,
        if(bool_or(is_partial), NULL, coalesce(sum(weight) FILTER (actual = class), 0)) AS wanted
    FROM (SELECT *, unnest(list_distinct([actual, predicted])) AS class FROM cells)
    GROUP BY ALL
)
SELECT
    experiment, split, class, n_predicted AS predicted, n_actual AS actual,
    hits / nullif(named, 0) AS precision, hits / nullif(wanted, 0) AS recall, 2 * hits / (named + wanted) AS f1
FROM sums
ORDER BY experiment, split, class
