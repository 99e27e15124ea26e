-- One row per wrong answer, starting with those that the calibrator trusted most. Check the top for mistaken labels.
-- label_held: Whether its label is suspect, and so kept out of fits.
SELECT
    experiment, example_id, answer_index, examples.split, question, answer, gold, probability, decision,
    held_since IS NOT NULL AS label_held
FROM confidences
JOIN answers USING (experiment, example_id, answer_index)
JOIN examples USING (experiment, example_id)
LEFT JOIN arrivals USING (experiment, example_id, answer_index)
WHERE NOT answers.correct AND probability IS NOT NULL
ORDER BY probability DESC, experiment, example_id, answer_index
