-- One row per table and write behind it, itself included: back to the files, model, prompts and settings.
-- table_name: The table asked about.
-- upstream: A table that it rests on.
-- files, model, prompts: Those that the upstream table was made from, if any.
WITH RECURSIVE
-- Each write, and the write of each input that it read: the last one before it.
edges AS (
    SELECT reader.experiment, reader.sequence, max(input.sequence) AS input_sequence
    FROM lineage AS reader
    JOIN lineage AS input
        ON input.experiment = reader.experiment
        AND input.sequence < reader.sequence
        AND list_contains(map_keys(reader.input_fingerprints), input.table_name)
    GROUP BY reader.experiment, reader.sequence, input.table_name
),
behind AS (
    SELECT experiment, table_name, max(sequence) AS sequence FROM lineage GROUP BY experiment, table_name
    UNION
    SELECT behind.experiment, behind.table_name, edges.input_sequence
    FROM behind JOIN edges USING (experiment, sequence)
)
SELECT
    behind.experiment,
    behind.table_name,
    source.table_name AS upstream,
    source.fingerprint,
    source.run_id,
    source.written_at,
    json_extract_string(source.settings, '$.files[*].path') AS files,
    json_extract_string(source.settings, '$.model.model') AS model,
    json_extract(source.settings, '$.prompts') AS prompts,
    source.settings
FROM behind JOIN lineage AS source USING (experiment, sequence)
ORDER BY behind.experiment, behind.table_name, source.sequence
