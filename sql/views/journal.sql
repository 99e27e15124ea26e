-- One row per event, the latest first: each arrival of rows or labels, each alarm, and each decision on a calibrator.
-- happened_at: When it happened.
-- topic: The kind of event: `arrivals`, `alarm` or `calibrators`.
-- event: What happened, in words.
SELECT experiment, written_at AS happened_at, table_name AS topic, note AS event
FROM lineage
WHERE table_name IN ('arrivals', 'calibrators')
-- A write whose note repeats the previous one is not a new event.
QUALIFY note IS NOT NULL
    AND note IS DISTINCT FROM lag(note) OVER (PARTITION BY experiment, table_name ORDER BY sequence)
UNION ALL
SELECT experiment, checked_at, 'alarm', signal || ': ' || detail FROM drift WHERE alarm
ORDER BY happened_at DESC
