-- One row per experiment, split, method and distinct score: what comes of answering from that score upward.
-- threshold: The least score that is answered.
-- n: The labelled answers that reach it.
-- coverage: Their share of all.
-- risk: The share of them that are wrong.
SELECT
    experiment,
    split,
    method,
    score AS threshold,
    (sum(count(*)) OVER surest)::BIGINT AS n,
    sum(sum(weight)) OVER surest / sum(sum(weight)) OVER (PARTITION BY experiment, split, method) AS coverage,
    sum(sum(weight * (NOT correct)::INTEGER)) OVER surest / sum(sum(weight)) OVER surest AS risk
FROM judged
GROUP BY experiment, split, method, score
WINDOW surest AS (PARTITION BY experiment, split, method ORDER BY score DESC)
ORDER BY experiment, split, method, threshold DESC
