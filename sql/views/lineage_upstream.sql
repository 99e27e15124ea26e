-- One row per table and table that it rests on, however far back.
-- table_name: The table asked about.
-- upstream: A table that it rests on.
-- distance: 1 for a direct input, 2 for an input's input, and so on.
WITH RECURSIVE
latest AS (FROM lineage QUALIFY sequence = max(sequence) OVER (PARTITION BY experiment, table_name)),
inputs AS (SELECT experiment, table_name, unnest(map_keys(input_fingerprints)) AS upstream FROM latest),
reach AS (
    SELECT *, 1 AS distance FROM inputs
    UNION
    SELECT reach.experiment, reach.table_name, inputs.upstream, distance + 1
    FROM reach JOIN inputs ON inputs.experiment = reach.experiment AND inputs.table_name = reach.upstream
)
SELECT experiment, table_name, upstream, min(distance) AS distance
FROM reach
GROUP BY ALL
ORDER BY experiment, table_name, distance, upstream
