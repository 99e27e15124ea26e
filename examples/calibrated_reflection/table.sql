-- The paper's Table 3, on ratings, and its Table 4, on facts.
WITH paper(dataset, place, name, method) AS (
    VALUES
        ('helpsteer2', 1, 'MCS', 'mcs'),
        ('helpsteer2', 2, 'MCS + debate', 'mcs_debate'),
        ('helpsteer2', 3, 'MCS + reflection', 'mcs_r'),
        ('helpsteer2', 4, 'MCS + debate + calibration', 'mcs_debate_c'),
        ('helpsteer2', 5, 'MCS + reflection + calibration', 'mcs_rc'),
        ('trex', 1, 'Stated', 'stated'),
        ('trex', 2, 'Log probability', 'log_probability'),
        ('trex', 3, 'Trained probe', 'probe'),
        ('trex', 4, 'Stated + debate', 'stated_debate'),
        ('trex', 5, 'Stated + reflection', 'stated_reflection')
)
SELECT experiment, name, n, accuracy, brier, ece, auroc, auprc
FROM headline JOIN paper USING (method)
WHERE split = 'test' AND starts_with(experiment, dataset)
ORDER BY experiment, place
