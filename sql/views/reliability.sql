-- One row per experiment, split, method and bin that has answers: confidence against accuracy, with counts.
-- bin_low, bin_high: The bin's edges. An edge belongs to the bin above it, and 1 to the last.
-- n: The labelled answers in it.
-- confidence: Their mean score.
-- accuracy: The share that are right.
-- accuracy_low, accuracy_high: Wilson's 95% interval, which takes the answers to be independent.
WITH bins AS (
    SELECT
        experiment,
        split,
        method,
        least(floor(round(score * 10, 9)), 9) / 10 AS bin_low,
        count(*) AS n,
        weighted_avg(score, weight) AS confidence,
        weighted_avg(correct::INTEGER, weight) AS accuracy,
        1.96 ** 2 * sum(weight ** 2) / sum(weight) ** 2 AS pull
    FROM judged
    WHERE is_probability
    GROUP BY ALL
)
SELECT
    experiment, split, method, bin_low, round(bin_low + 0.1, 1) AS bin_high, n, confidence, accuracy,
    (accuracy + pull / 2 - sqrt(pull * (accuracy * (1 - accuracy) + pull / 4))) / (1 + pull) AS accuracy_low,
    (accuracy + pull / 2 + sqrt(pull * (accuracy * (1 - accuracy) + pull / 4))) / (1 + pull) AS accuracy_high
FROM bins
ORDER BY experiment, split, method, bin_low
