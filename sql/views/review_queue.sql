-- One row per unlabelled answer that is worth labelling, in order. Every fifth is drawn at random, for audit.
-- position: Its place in the experiment's queue. Take any number from the top.
-- audited: Whether it was drawn at random. The others are training rows, the most doubtful first.
-- correct: Empty, for the reviewer. Once filled in, the rows are a file of `labels`.
WITH unlabelled AS (
    SELECT
        experiment, example_id, answer_index, examples.split, question, context, answer, probability, unfamiliar,
        md5_number_lower('audit:' || example_id) AS draw,
        -- A fixed fifth is set aside, so that picking doubtful rows takes nothing from the random sample.
        draw % 5 = 0 AS audited
    FROM answers
    JOIN examples USING (experiment, example_id)
    LEFT JOIN confidences USING (experiment, example_id, answer_index)
    WHERE correct IS NULL AND answer IS NOT NULL
),
ranked AS (
    SELECT *, row_number() OVER (
        PARTITION BY experiment, audited
        ORDER BY if(audited, 0, abs(probability - 0.5) - if(unfamiliar, 0.25, 0)), draw, answer_index
    ) AS turn
    FROM unlabelled
    -- Doubtful test or holdout rows would bias the metrics and the guarantee.
    WHERE audited OR split = 'train'
)
SELECT
    experiment,
    row_number() OVER (PARTITION BY experiment ORDER BY if(audited, 4 * turn + 0.5, turn)) AS position,
    example_id, answer_index, question, context, answer, probability, unfamiliar, audited, NULL::BOOLEAN AS correct
FROM ranked
ORDER BY experiment, position
