-- One row per experiment, split and method: the main metrics side by side.
-- n: The labelled, scored answers.
-- accuracy: The share that are right.
-- auroc, auprc: How well it ranks right answers above wrong ones. Higher is better.
-- ece, brier: How far it is from the real chance of being right. Lower is better.
-- ece_floor: The ECE that a perfectly calibrated score would get on so many rows.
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
