-- One row per unlabelled answer, in the order to label them. About every other one is drawn at random, as an audit.
-- position: Its place in the experiment's queue. Label any number of rows from the top.
-- audited: Whether it was drawn at random. The others are training rows, drawn with a preference for doubtful ones.
-- correct: Empty, for the reviewer to fill in. The rows can then be used as a dataset's `labels` file.
WITH unlabelled AS (
    SELECT
        experiment, example_id, answer_index, question, context, answer, probability, unfamiliar,
        -- Picking test or holdout rows by doubt would bias the metrics and the guarantee.
        if(examples.split = 'train', if(unfamiliar, 0.25, probability * (1 - probability)), NULL) AS doubt,
        -- An exponential draw divided by a weight orders the rows as sampling by that weight would.
        -ln((md5_number_lower('doubt:' || example_id) + 0.5) / 2 ^ 64) / (doubt ^ 2 + 1e-12) AS doubt_draw
    FROM answers
    JOIN examples USING (experiment, example_id)
    LEFT JOIN confidences USING (experiment, example_id, answer_index)
    WHERE correct IS NULL AND answer IS NOT NULL
),
-- Each row waits in two lines, and is listed where its turn comes first. `metrics/audit.py` knows the audit's order.
turns AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY experiment ORDER BY sha256('queue:' || example_id), answer_index) AS audit_turn,
        row_number() OVER (PARTITION BY experiment ORDER BY doubt_draw NULLS LAST, answer_index) AS doubt_turn,
        doubt IS NULL OR audit_turn <= doubt_turn AS audited
    FROM unlabelled
)
SELECT
    experiment,
    row_number() OVER (PARTITION BY experiment ORDER BY if(audited, audit_turn, doubt_turn + 0.5)) AS position,
    example_id, answer_index, question, context, answer, probability, unfamiliar, audited, NULL::BOOLEAN AS correct
FROM turns
ORDER BY experiment, position
