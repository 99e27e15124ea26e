-- The paper's comparison: each baseline against its recipe, and against Calibrant's own.
WITH paper(place, name, method) AS (
    VALUES
        (1, 'P(True)', 'p_true'),
        (2, 'P(True), temperature-scaled', 'p_true_scaled'),
        (3, 'APRICOT', 'apricot'),
        (4, 'Semantic entropy', 'semantic_entropy'),
        (5, 'Laplacian EigV', 'laplacian_eigv'),
        (6, 'Kernel entropy', 'kernel_entropy'),
        (7, 'Neighbour calibration', 'published'),
        (8, 'Calibrant', 'calibrated')
)
SELECT experiment, name, n, accuracy, auroc, auroc_low, auroc_high, ece
FROM leaderboard JOIN paper USING (method)
WHERE split = 'test'
ORDER BY experiment, place
