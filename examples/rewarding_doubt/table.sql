-- The paper's results: the trained model against the baselines. MedQA and CommonsenseQA use TriviaQA's adapter.
WITH paper(place, name, method) AS (
    VALUES
        (1, 'Stated, untrained', 'stated'),
        (2, 'P(True)', 'p_true'),
        (3, 'Sequence probability', 'sequence_probability'),
        (4, 'Trained probe', 'probe'),
        (5, 'Rewarding Doubt', 'rewarding_doubt')
)
SELECT experiment, name, n, accuracy, ece, auroc, auroc_low, auroc_high
FROM leaderboard JOIN paper USING (method)
WHERE split = 'test'
ORDER BY experiment, place
