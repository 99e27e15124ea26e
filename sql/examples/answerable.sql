-- The share of test questions that each method could have answered with at most 20% of those wrong.
-- The threshold is picked in hindsight, so this is no guarantee.
SELECT experiment, method, max(coverage) FILTER (risk <= 0.2) AS coverage
FROM risk_coverage
WHERE split = 'test'
GROUP BY ALL
ORDER BY experiment, coverage DESC;
