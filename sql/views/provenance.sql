-- One row per table and write that led to it, its own included: the files, model, prompts and settings behind it.
-- table_name: The table to look up.
-- upstream: The table that this write made: `table_name` itself, or one that it depends on.
-- files, model, prompts: The source files, model and prompts that the upstream table was made from, if any.
WITH RECURSIVE
-- Link each write to the writes that it read: for each of its inputs, the last write before it.
edges AS (
    SELECT reader.experiment, reader.sequence, max(input.sequence) AS input_sequence
    FROM lineage AS reader
    JOIN lineage AS input
        ON input.experiment = reader.experiment
        AND input.sequence < reader.sequence
        AND list_contains(map_keys(reader.input_fingerprints), input.table_name)
    GROUP BY reader.experiment, reader.sequence, input.table_name
),
-- Start from each table's latest write, and follow those links back.
ancestors AS (
    SELECT experiment, table_name, max(sequence) AS sequence FROM lineage GROUP BY experiment, table_name
    UNION
    SELECT ancestors.experiment, ancestors.table_name, edges.input_sequence
    FROM ancestors JOIN edges USING (experiment, sequence)
)
SELECT
    ancestors.experiment,
    ancestors.table_name,
    source.table_name AS upstream,
    source.fingerprint,
    source.run_id,
    source.written_at,
    json_extract_string(source.settings, '$.files[*].path') AS files,
    json_extract_string(source.settings, '$.model.model') AS model,
    json_extract(source.settings, '$.prompts') AS prompts,
    source.settings
FROM ancestors JOIN lineage AS source USING (experiment, sequence)
ORDER BY ancestors.experiment, ancestors.table_name, source.sequence
