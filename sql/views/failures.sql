-- One row per call, answer, verdict or score that is missing or cut short, with the reason.
-- stage: `call`, `answer`, `judge` or `score`.
-- subject: The call's purpose, the judge or the method.
-- status: The call's or the answer's.
-- reason: What went wrong.
SELECT experiment, example_id, answer_index, 'call' AS stage, purpose AS subject, status, reason
FROM generations WHERE status != 'ok'
UNION ALL
SELECT experiment, example_id, answer_index, if(status = 'ok', 'judge', 'answer'), judge, status, reason
FROM answers WHERE reason IS NOT NULL AND (status != 'ok' OR correct IS NULL)
UNION ALL
SELECT experiment, example_id, answer_index, 'score', method, NULL, reason FROM scores WHERE score IS NULL
ORDER BY experiment, example_id, answer_index, stage, subject
