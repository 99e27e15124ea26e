-- The wrong answers that the calibrator trusted most.
SELECT experiment, question, answer, probability FROM confident_errors LIMIT 10;
