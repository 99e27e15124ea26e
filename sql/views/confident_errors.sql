-- One row per wrong answer, those that the calibrator trusted most first. Mistaken labels gather at the top.
-- label_held: Whether its label is held as suspect.
SELECT
    experiment, example_id, answer_index, examples.split, question, answer, gold, probability, decision,
    held_since IS NOT NULL AS label_held
FROM confidences
JOIN answers USING (experiment, example_id, answer_index)
JOIN examples USING (experiment, example_id)
LEFT JOIN arrivals USING (experiment, example_id, answer_index)
WHERE NOT answers.correct AND probability IS NOT NULL
ORDER BY probability DESC, experiment, example_id, answer_index
