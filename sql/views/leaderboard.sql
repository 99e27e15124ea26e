-- One row per experiment, split and method: its metrics with 95% intervals, and what it costs.
-- auroc_low, auprc_low, ece_low, brier_low: The lower end of the metric's 95% interval.
-- auroc_high, auprc_high, ece_high, brier_high: The upper end of the metric's 95% interval.
-- unreadable_share: The share of answers that the method could not score.
-- calls, prompt_tokens, completion_tokens: What the method spends per question, not counting the answer itself.
WITH intervals AS (
    PIVOT (SELECT experiment, split, method, metric, low, high FROM metrics WHERE slice IS NULL)
    ON metric IN ('auroc', 'auprc', 'ece', 'brier')
    USING max(low) AS low, max(high) AS high
),
method_costs AS (
    SELECT
        experiment,
        split,
        method,
        avg((score IS NULL)::INTEGER) AS unreadable_share,
        sum(calls) / count(DISTINCT example_id) AS calls,
        sum(prompt_tokens) / count(DISTINCT example_id) AS prompt_tokens,
        sum(completion_tokens) / count(DISTINCT example_id) AS completion_tokens
    FROM scores JOIN examples USING (experiment, example_id)
    GROUP BY experiment, split, method
    UNION ALL
    -- The calibrator uses every method, so it costs all of their calls. One that they share counts once.
    SELECT
        experiment,
        split,
        'calibrated',
        NULL,
        count(purpose) / count(DISTINCT example_id),
        coalesce(sum(prompt_tokens), 0) / count(DISTINCT example_id),
        coalesce(sum(completion_tokens), 0) / count(DISTINCT example_id)
    FROM examples
    LEFT JOIN (FROM generations WHERE purpose != 'answer' AND prompt IS NOT NULL) USING (experiment, example_id)
    GROUP BY experiment, split
)
SELECT
    experiment, split, method, n, accuracy, auroc, auroc_low, auroc_high, auprc, auprc_low, auprc_high,
    ece, ece_low, ece_high, ece_floor, brier, brier_low, brier_high,
    unreadable_share, calls, prompt_tokens, completion_tokens
FROM headline
JOIN intervals USING (experiment, split, method)
LEFT JOIN method_costs USING (experiment, split, method)
WHERE n > 0 OR unreadable_share = 1
ORDER BY experiment, split, auroc DESC NULLS LAST, method
