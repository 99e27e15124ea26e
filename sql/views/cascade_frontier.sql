-- One row per cascade, split and policy that no other beats in both cost and accuracy on the training rows.
-- route: The stages that the policy may ask, in order.
-- accuracy, cost: The share of the split's questions that it gets right, and its mean cost for each.
SELECT experiment, cascade_name, split, unnest(frontier, max_depth := 2)
FROM cascades
WHERE policy = 'chosen'
ORDER BY experiment, cascade_name, split, cost
