-- One row per signal and pair of experiments: the test figures of one under the Platt scaling of the other.
-- fitted_on: The experiment whose scaling is applied. Run `calibrant hedge` on both.
-- n: The labelled test answers.
-- ece, brier: Of the scaled mean.
-- faithfulness_divergence: Of the scaled Beta.
WITH scalings AS (
    SELECT DISTINCT experiment AS fitted_on, signal, slope, intercept FROM betas WHERE scaled_by = experiment
),
scaled AS (
    SELECT
        fitted_on, experiment, signal, correct::INTEGER AS label, coalesce(weight, 1) AS weight, alpha + beta AS k,
        least(greatest(1 / (1 + exp(-scalings.intercept - scalings.slope * alpha / k)), 0.005), 0.995) AS mean,
        k * if(correct, mean, 1 - mean) AS backing
    FROM betas
    JOIN answers USING (experiment, example_id, answer_index, answer)
    JOIN examples USING (experiment, example_id)
    JOIN scalings USING (signal)
    WHERE split = 'test' AND correct IS NOT NULL AND alpha IS NOT NULL
),
bins AS (
    SELECT
        fitted_on, experiment, signal, floor(round(mean * 10, 9)) AS bin, count(*) AS n, sum(weight) AS total,
        sum(weight * (label - mean)) AS gap,
        sum(weight * (label - mean) ** 2) AS squares,
        -- DuckDB has no digamma, which is the slope of lgamma.
        sum(weight * k * (
            ln(k / backing) + (lgamma(backing + 1.0001) - lgamma(backing + 0.9999) - lgamma(k + 1.0001) + lgamma(k + 0.9999)) / 0.0002
        )) AS surprise
    FROM scaled
    GROUP BY ALL
)
SELECT
    signal, fitted_on, experiment, sum(n)::BIGINT AS n, sum(abs(gap)) / sum(total) AS ece, sum(squares) / sum(total) AS brier,
    sum(surprise) / sum(total) AS faithfulness_divergence
FROM bins
GROUP BY ALL
ORDER BY signal, fitted_on, experiment
