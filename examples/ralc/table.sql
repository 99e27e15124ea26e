-- The paper's comparison: each signal before and after Platt scaling, and each wording as the raters read it back.
WITH paper(place, name, method) AS (
    VALUES
        (1, 'The answer as it reads', 'beta_linguistic'),
        (2, 'The same, scaled', 'scaled_linguistic'),
        (3, 'Token signal', 'beta_token'),
        (4, 'Token signal, scaled', 'scaled_token'),
        (5, 'Semantic signal', 'beta_semantic'),
        (6, 'Semantic signal, scaled', 'scaled_semantic'),
        (7, 'Text: hedged QA', 'text_hedged_qa'),
        (8, 'Text: direct rewrite', 'text_direct'),
        (9, 'Text: RALC as published', 'text_retrieval'),
        (10, 'Text: RALC with its read-back', 'text_ralc')
)
SELECT
    experiment,
    name,
    max(n) AS n,
    max(value) FILTER (metric = 'generalised_ece') AS generalised_ece,
    max(value) FILTER (metric = 'faithfulness_divergence') AS faithfulness_divergence,
    max(value) FILTER (metric = 'auroc') AS auroc
FROM metrics JOIN paper USING (method)
WHERE split = 'test' AND slice IS NULL
GROUP BY experiment, place, name
ORDER BY experiment, place
