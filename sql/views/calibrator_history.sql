-- One row per version, the latest first: what became of it and why, and its figures when it was fitted.
-- status, reason, night: As in `calibrators`.
-- loss_change, loss_change_low, loss_change_high: Its log loss less the champion's at the gate, with a 95% interval.
-- auroc, ece, brier: Out of fold, on its own training rows.
SELECT
    experiment, version, night, fitted_at, status, pinned, reason, stale, labelled_rows, new_labels, suspect_labels,
    loss_change, loss_change_low, loss_change_high,
    cv_metrics['auroc'] AS auroc, cv_metrics['ece'] AS ece, cv_metrics['brier'] AS brier, data_fingerprint, pruned
FROM calibrators
ORDER BY experiment, version DESC
