-- One row per experiment, split, method and distinct score: the result of answering only at that score or above.
-- threshold: The lowest score that is answered.
-- n: The number of labelled answers with that score or a higher one.
-- coverage: Their share of all the labelled answers that the method scored.
-- risk: The share of them that are wrong.
SELECT
    experiment,
    split,
    method,
    score AS threshold,
    (sum(count(*)) OVER from_highest)::BIGINT AS n,
    sum(sum(weight)) OVER from_highest / sum(sum(weight)) OVER (PARTITION BY experiment, split, method) AS coverage,
    sum(sum(weight * (NOT correct)::INTEGER)) OVER from_highest / sum(sum(weight)) OVER from_highest AS risk
FROM judged
GROUP BY experiment, split, method, score
WINDOW from_highest AS (PARTITION BY experiment, split, method ORDER BY score DESC)
ORDER BY experiment, split, method, threshold DESC
