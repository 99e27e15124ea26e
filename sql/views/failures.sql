-- One row per model call, answer, judgement or score that is missing or cut short, with the reason.
-- stage: The step that failed: `call`, `answer`, `judge` or `score`.
-- subject: The call's purpose, the judge's name or the method's name, depending on the stage.
-- status: The status of the call or of the answer. It is null for a score.
-- reason: What went wrong.
SELECT experiment, example_id, answer_index, 'call' AS stage, purpose AS subject, status, reason
FROM generations WHERE status != 'ok'
UNION ALL
SELECT experiment, example_id, answer_index, if(status = 'ok', 'judge', 'answer'), judge, status, reason
FROM answers WHERE reason IS NOT NULL AND (status != 'ok' OR correct IS NULL)
UNION ALL
SELECT experiment, example_id, answer_index, 'score', method, NULL, reason FROM scores WHERE score IS NULL
ORDER BY experiment, example_id, answer_index, stage, subject
