-- One row per unlabelled answer that is worth labelling, in order. Every fifth is drawn at random, as an audit.
-- position: Its place in the experiment's queue. Label any number of rows from the top.
-- audited: Whether it was drawn at random. The others are training rows, with the most uncertain first.
-- correct: Empty, for the reviewer to fill in. The rows can then be used as a dataset's `labels` file.
WITH unlabelled AS (
    SELECT
        experiment, example_id, answer_index, examples.split, question, context, answer, probability, unfamiliar,
        md5_number_lower('audit:' || example_id) AS id_hash,
        -- A fixed fifth of the rows is reserved for the audit, so that picking uncertain rows cannot bias it.
        id_hash % 5 = 0 AS audited
    FROM answers
    JOIN examples USING (experiment, example_id)
    LEFT JOIN confidences USING (experiment, example_id, answer_index)
    WHERE correct IS NULL AND answer IS NOT NULL
),
ranked AS (
    SELECT *, row_number() OVER (
        PARTITION BY experiment, audited
        -- Audit rows come in random order. The others come nearest to 0.5 first, and unfamiliar ones move up.
        ORDER BY if(audited, 0, abs(probability - 0.5) - if(unfamiliar, 0.25, 0)), id_hash, answer_index
    ) AS queue_rank
    FROM unlabelled
    -- Picking test or holdout rows for their uncertainty would bias the metrics and the guarantee.
    WHERE audited OR split = 'train'
)
SELECT
    experiment,
    -- Merge the two queues, with an audit row after every four others.
    row_number() OVER (PARTITION BY experiment ORDER BY if(audited, 4 * queue_rank + 0.5, queue_rank)) AS position,
    example_id, answer_index, question, context, answer, probability, unfamiliar, audited, NULL::BOOLEAN AS correct
FROM ranked
ORDER BY experiment, position
