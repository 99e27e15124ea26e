-- One row per table and table that it depends on, directly or not.
-- table_name: The table to look up.
-- upstream: A table that `table_name` depends on.
-- distance: 1 for a direct input, 2 for an input's input, and so on.
WITH RECURSIVE
latest_writes AS (FROM lineage QUALIFY sequence = max(sequence) OVER (PARTITION BY experiment, table_name)),
inputs AS (SELECT experiment, table_name, unnest(map_keys(input_fingerprints)) AS upstream FROM latest_writes),
ancestors AS (
    SELECT *, 1 AS distance FROM inputs
    UNION
    SELECT ancestors.experiment, ancestors.table_name, inputs.upstream, distance + 1
    FROM ancestors JOIN inputs ON inputs.experiment = ancestors.experiment AND inputs.table_name = ancestors.upstream
    -- Training makes a loop: an adapter learns from the trusted labels, and their checks read its scores.
    WHERE distance < (SELECT count(DISTINCT table_name) FROM latest_writes)
)
SELECT experiment, table_name, upstream, min(distance) AS distance
FROM ancestors
WHERE upstream != table_name
GROUP BY ALL
ORDER BY experiment, table_name, distance, upstream
