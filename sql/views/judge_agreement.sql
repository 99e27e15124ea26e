-- One row per experiment that has the score `judge`: how its verdicts compare with people's labels.
-- n: The answers that have both. If any of them are audited, only those count.
-- agreement: The share on which the judge and the person agree. A score of 0.5 or more is a pass.
-- false_passes, false_fails: How many wrong answers the judge passed, and how many right ones it failed.
-- false_pass_rate: The share of the wrong answers that it passed.
-- false_fail_rate: The share of the right answers that it failed.
WITH graded AS (
    SELECT experiment, correct, score >= 0.5 AS passed
    FROM scores
    JOIN answers USING (experiment, example_id, answer_index)
    JOIN examples USING (experiment, example_id)
    WHERE method = 'judge' AND judge = 'user' AND score IS NOT NULL
    QUALIFY audited OR NOT bool_or(coalesce(audited, false)) OVER (PARTITION BY experiment)
)
SELECT
    experiment,
    count(*) AS n,
    avg((passed = correct)::INTEGER) AS agreement,
    count(*) FILTER (passed AND NOT correct) AS false_passes,
    count(*) FILTER (correct AND NOT passed) AS false_fails,
    avg(passed::INTEGER) FILTER (NOT correct) AS false_pass_rate,
    avg((NOT passed)::INTEGER) FILTER (correct) AS false_fail_rate
FROM graded
GROUP BY experiment
ORDER BY experiment
