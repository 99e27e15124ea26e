-- One row per version of the calibrator, the latest first: its status, the reason for it, and its metrics when fitted.
-- status, reason, night: The same as in `calibrators`.
-- loss_change, loss_change_low, loss_change_high: Its log loss minus the champion's at the time, with a 95% interval.
-- auroc, ece, brier: Cross-validated on its own training rows, so each row is scored by a fit that left it out.
SELECT
    experiment, version, night, fitted_at, status, pinned, reason, stale, labelled_rows, new_labels, suspect_labels,
    loss_change, loss_change_low, loss_change_high,
    cv_metrics['auroc'] AS auroc, cv_metrics['ece'] AS ece, cv_metrics['brier'] AS brier, data_fingerprint, pruned
FROM calibrators
ORDER BY experiment, version DESC
