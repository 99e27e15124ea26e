-- One row per thing that happened, the latest first: what arrived, each alarm, and each decision on a calibrator.
-- happened_at: When.
-- topic: `arrivals`, `alarm` or `calibrators`.
-- event: What happened, in words.
SELECT experiment, written_at AS happened_at, table_name AS topic, note AS event
FROM lineage
WHERE table_name IN ('arrivals', 'calibrators')
QUALIFY note IS NOT NULL AND note IS DISTINCT FROM lag(note) OVER (PARTITION BY experiment, table_name ORDER BY sequence)
UNION ALL
SELECT experiment, checked_at, 'alarm', signal || ': ' || detail FROM drift WHERE alarm
ORDER BY happened_at DESC
