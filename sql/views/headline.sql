-- One row per experiment, split and method: the main metrics side by side.
-- n: The number of answers that have both a label and a score.
-- accuracy: The share of those answers that are right.
-- auroc, auprc: How well the score ranks right answers above wrong ones. Higher is better.
-- ece, brier: How far the score is from the real chance of being right. Lower is better.
-- ece_floor: The ECE that a perfectly calibrated score would show on this many answers, by chance alone.
SELECT
    experiment,
    split,
    method,
    max(n) AS n,
    max(value) FILTER (metric = 'accuracy') AS accuracy,
    max(value) FILTER (metric = 'auroc') AS auroc,
    max(value) FILTER (metric = 'auprc') AS auprc,
    max(value) FILTER (metric = 'ece') AS ece,
    max(value) FILTER (metric = 'ece_floor') AS ece_floor,
    max(value) FILTER (metric = 'brier') AS brier
FROM metrics
WHERE slice IS NULL
GROUP BY experiment, split, method
ORDER BY experiment, split, auroc DESC NULLS LAST, method
