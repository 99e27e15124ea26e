-- One row per split, true class and predicted class of a classification: its confusion matrix. Held labels and feedback are left out.
-- actual: The true class. It is null for a wrong answer that has no gold, unless there are only two classes.
-- predicted: The class that the answer names.
-- n: The labelled answers.
-- weight: How many rows of real traffic they stand for. It equals `n` unless the file gives weights.
SELECT
    experiment,
    split,
    CASE
        WHEN correct THEN predicted_label
        WHEN gold[1] != predicted_label THEN gold[1]
        WHEN len(labels) = 2 THEN labels[3 - list_position(labels, predicted_label)]
    END AS actual,
    predicted_label AS predicted,
    count(*) AS n,
    sum(coalesce(weight, 1)) AS weight
FROM answers JOIN examples USING (experiment, example_id)
ANTI JOIN (FROM arrivals WHERE NOT measured) USING (experiment, example_id)
WHERE predicted_label IS NOT NULL AND correct IS NOT NULL
GROUP BY ALL
ORDER BY ALL
