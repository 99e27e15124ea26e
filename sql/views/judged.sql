-- One row per labelled answer and method that scored it, the calibrator included.
-- method: A confidence method, or `calibrated`.
-- score: Higher is surer.
-- correct: Whether the answer is right, or the method's own prediction where it makes one.
-- weight: How many rows of the traffic it stands for.
WITH scored AS (
    SELECT experiment, example_id, answer_index, method, score, is_probability, prediction_correct AS correct FROM scores
    UNION ALL
    SELECT experiment, example_id, answer_index, 'calibrated', probability, true, correct
    FROM confidences JOIN answers USING (experiment, example_id, answer_index)
)
SELECT scored.*, split, coalesce(weight, 1) AS weight
FROM scored JOIN examples USING (experiment, example_id)
WHERE score IS NOT NULL AND correct IS NOT NULL
