-- One row per experiment, split, method and bin of confidence that has answers: the data of a reliability diagram.
-- bin_low, bin_high: The bin's edges. A score on an edge belongs to the bin above it, and a score of 1 to the last bin.
-- n: The number of labelled answers in the bin.
-- confidence: The mean score of those answers.
-- accuracy: The share of those answers that are right.
-- accuracy_low, accuracy_high: Wilson's 95% interval for `accuracy`, which assumes that the answers are independent.
WITH bins AS (
    SELECT
        experiment,
        split,
        method,
        -- Rounding first keeps floating-point error from dropping a score on an edge into the bin below.
        least(floor(round(score * 10, 9)), 9) / 10 AS bin_low,
        count(*) AS n,
        weighted_avg(score, weight) AS confidence,
        weighted_avg(correct::INTEGER, weight) AS accuracy,
        -- The term z² / n of Wilson's interval. With weights, n is the effective sample size (Σw)² / Σw².
        1.96 ** 2 * sum(weight ** 2) / sum(weight) ** 2 AS z2_n
    FROM judged
    WHERE is_probability
    GROUP BY ALL
)
SELECT
    experiment, split, method, bin_low, round(bin_low + 0.1, 1) AS bin_high, n, confidence, accuracy,
    (accuracy + z2_n / 2 - sqrt(z2_n * (accuracy * (1 - accuracy) + z2_n / 4))) / (1 + z2_n) AS accuracy_low,
    (accuracy + z2_n / 2 + sqrt(z2_n * (accuracy * (1 - accuracy) + z2_n / 4))) / (1 + z2_n) AS accuracy_high
FROM bins
ORDER BY experiment, split, method, bin_low
