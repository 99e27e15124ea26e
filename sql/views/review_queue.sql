-- One row per unlabelled answer of the current systems, in the order to label them. The first 100 labels are training rows.
-- position: Its place in the experiment's queue. Label any number of rows from the top.
-- audited: Whether it was drawn at random, as the first few dozen are, and then about every other one. The others check a target error, or are training rows, drawn with a preference for doubtful ones.
-- correct: Empty, for the reviewer to fill in. The rows can then be used as a dataset's `labels` file.
WITH logs AS (
    SELECT
        experiment, system, max(timestamp) AS last_seen,
        -- Numbers are padded with zeros, so that day-10 comes after day-9.
        regexp_replace(regexp_replace(file, '(\d+)', repeat('0', 20) || '\1', 'g'), '0*(\d{20})', '\1', 'g') AS log
    FROM examples
    WHERE system IS NOT NULL
    GROUP BY experiment, system, file
),
-- As in `calibration/systems.py`: those of the last day, or else of the last file.
current_systems AS (
    SELECT DISTINCT experiment, system, true AS is_current
    FROM logs
    WINDOW own AS (PARTITION BY experiment)
    QUALIFY if(count(last_seen) OVER own > 0, last_seen > max(last_seen) OVER own - INTERVAL 24 HOUR, log = max(log) OVER own)
),
holdouts AS (
    SELECT
        experiment,
        try_cast(regexp_extract(arg_max(settings, sequence), '"holdout_share": ([\d.]+)', 1) AS DOUBLE) AS holdout_share
    FROM lineage
    WHERE table_name = 'examples'
    GROUP BY experiment
),
-- The slices that lack labels for a certificate of their own, with the traffic that each label would free.
needy AS (
    SELECT experiment, slice AS target_slice, labels_missing, count(*) / labels_missing AS gain
    FROM thresholds JOIN confidences USING (experiment, version)
    WHERE in_use AND labels_missing > 0 AND slice = target_slice
    GROUP BY experiment, slice, labels_missing
),
-- A few of each recent night's answers that were let through, as in `monitoring/served_error.py`.
watched AS (
    SELECT experiment, example_id, answer_index, true AS is_watched
    FROM arrivals JOIN examples USING (experiment, example_id)
    WHERE first_decision = 'answer' AND target_error IS NOT NULL AND split != 'test'
    QUALIFY night > max(night) OVER (PARTITION BY experiment) - 7
        AND row_number() OVER (PARTITION BY experiment, night ORDER BY sha256('watch:' || example_id)) <= 10
),
unlabelled AS (
    SELECT
        experiment, example_id, answer_index, question, context, answer, probability, unfamiliar, is_watched,
        target_slice, labels_missing, if(examples.split = 'train', gain, NULL) AS slice_gain,
        count(correct) FILTER (examples.split = 'train') OVER (PARTITION BY experiment) AS training_labels,
        -- With a target error, `assign_holdout` takes some training rows out of the fit once they are audited.
        examples.split = 'train' AND if(
            holdout_share > 0, ('0x' || left(sha256('holdout:' || group_id), 8))::BIGINT >= holdout_share * 2 ^ 32, true
        ) AS trains,
        -- Picking test or holdout rows by doubt would bias the metrics and the guarantee.
        CASE
            WHEN examples.split != 'train' THEN NULL
            WHEN unfamiliar THEN 0.25
            ELSE coalesce(probability * (1 - probability), (1 - percentile) / 4)
        END AS doubt,
        -- An exponential draw divided by a weight orders the rows as sampling by that weight would.
        -ln((md5_number_lower('doubt:' || example_id) + 0.5) / 2 ^ 64) / (doubt ^ 2 + 1e-12) AS doubt_draw
    FROM answers
    JOIN examples USING (experiment, example_id)
    LEFT JOIN confidences USING (experiment, example_id, answer_index)
    LEFT JOIN current_systems USING (experiment, system)
    LEFT JOIN holdouts USING (experiment)
    LEFT JOIN needy USING (experiment, target_slice)
    LEFT JOIN watched USING (experiment, example_id, answer_index)
    WHERE answer IS NOT NULL AND (is_current OR system IS NULL)
    QUALIFY correct IS NULL
),
-- Within a slice too the order is random, and `metrics/audit.py` knows it.
wanted AS (
    SELECT
        *,
        if(slice_gain > 0, sha256('slice:' || example_id), NULL) AS slice_draw,
        row_number() OVER (PARTITION BY experiment, target_slice ORDER BY slice_draw NULLS LAST) AS slice_turn,
        if(slice_turn <= labels_missing, slice_gain, NULL) AS gain
    FROM unlabelled
),
-- Each row waits in two lines, and is listed where its turn comes first. `metrics/audit.py` knows the audit's order.
turns AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY experiment ORDER BY sha256('queue:' || example_id), answer_index) AS audit_turn,
        -- The audit has a head start, since only random labels give the accuracy and the level of the probabilities.
        row_number() OVER (
            PARTITION BY experiment
            ORDER BY is_watched NULLS LAST, gain DESC NULLS LAST, if(gain > 0, slice_draw, NULL), doubt_draw NULLS LAST, answer_index
        ) + greatest(40 - training_labels, 0) AS doubt_turn,
        (doubt IS NULL AND is_watched IS NULL) OR audit_turn <= doubt_turn AS audited,
        if(audited, audit_turn, doubt_turn + 0.5) AS turn
    FROM wanted
),
-- Splits are drawn at random too, so the audit stays fair while its other rows wait. They come next.
firsts AS (
    SELECT
        *,
        trains AND training_labels + row_number() OVER (PARTITION BY experiment, trains ORDER BY turn) <= 100 AS is_first
    FROM turns
)
SELECT
    experiment,
    row_number() OVER (PARTITION BY experiment ORDER BY is_first DESC, turn) AS position,
    example_id, answer_index, question, context, answer, probability, unfamiliar, audited, NULL::BOOLEAN AS correct
FROM firsts
ORDER BY experiment, position
