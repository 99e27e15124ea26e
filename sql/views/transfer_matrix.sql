-- One row per signal and pair of experiments: one experiment's test metrics under the other's Platt scaling.
-- fitted_on: The experiment whose Platt scaling is applied. Run `calibrant hedge` on both experiments first.
-- n: The number of labelled test answers.
-- ece, brier: The ECE and Brier score of the mean confidence, after scaling.
-- faithfulness_divergence: The Faithfulness Divergence of the Beta distribution, after scaling.
WITH scalings AS (
    SELECT DISTINCT experiment AS fitted_on, signal, slope, intercept FROM betas WHERE scaled_by = experiment
),
-- Apply every scaling to every experiment. It moves a Beta's mean, and keeps its concentration k.
scaled AS (
    SELECT
        fitted_on, experiment, signal, correct::INTEGER AS label, coalesce(weight, 1) AS weight, alpha + beta AS k,
        least(greatest(1 / (1 + exp(-scalings.intercept - scalings.slope * alpha / k)), 0.005), 0.995) AS mean,
        -- The scaled Beta's alpha if the answer is right, and its beta if it is wrong.
        k * if(correct, mean, 1 - mean) AS k_true
    FROM betas
    JOIN answers USING (experiment, example_id, answer_index, answer)
    JOIN examples USING (experiment, example_id)
    JOIN scalings USING (signal)
    WHERE split = 'test' AND correct IS NOT NULL AND alpha IS NOT NULL
),
bins AS (
    SELECT
        fitted_on, experiment, signal, floor(round(mean * 10, 9)) AS bin, count(*) AS n,
        sum(weight) AS total_weight,
        sum(weight * (label - mean)) AS error_sum,
        sum(weight * (label - mean) ** 2) AS squared_error_sum,
        -- k (ln(k / a) + digamma(a + 1) - digamma(k + 1)), where a is k_true.
        -- DuckDB has no digamma, so it is computed as the slope of lgamma, by a central difference.
        sum(weight * k * (
            ln(k / k_true)
            + (lgamma(k_true + 1.0001) - lgamma(k_true + 0.9999) - lgamma(k + 1.0001) + lgamma(k + 0.9999)) / 0.0002
        )) AS divergence_sum
    FROM scaled
    GROUP BY ALL
)
SELECT
    signal, fitted_on, experiment, sum(n)::BIGINT AS n,
    sum(abs(error_sum)) / sum(total_weight) AS ece,
    sum(squared_error_sum) / sum(total_weight) AS brier,
    sum(divergence_sum) / sum(total_weight) AS faithfulness_divergence
FROM bins
GROUP BY ALL
ORDER BY signal, fitted_on, experiment
