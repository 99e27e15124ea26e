-- One row per labelled answer and method that scored it, the calibrator included. Held labels and feedback are left out.
-- method: A confidence method, or `calibrated` for the calibrator's probability.
-- score: The method's confidence in the answer. Higher is surer.
-- correct: Whether the answer is right. For a method that makes a prediction of its own, whether that is right.
-- weight: How many rows of real traffic this row stands for. It is 1 unless the file gives weights.
WITH scored AS (
    SELECT experiment, example_id, answer_index, method, score, is_probability, prediction_correct AS correct
    FROM scores
    UNION ALL
    SELECT experiment, example_id, answer_index, 'calibrated', probability, true, correct
    FROM confidences JOIN answers USING (experiment, example_id, answer_index)
)
SELECT scored.*, split, coalesce(weight, 1) AS weight
FROM scored JOIN examples USING (experiment, example_id)
ANTI JOIN (FROM arrivals WHERE NOT measured) USING (experiment, example_id)
WHERE score IS NOT NULL AND correct IS NOT NULL
