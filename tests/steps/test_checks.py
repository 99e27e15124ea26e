import polars as pl

from calibrant.steps.checks.calibration import target_certified
from calibrant.steps.checks.metrics import calibration_helps


def test_the_target_is_checked_on_the_champion_and_not_the_latest_version():
    thresholds = pl.LazyFrame(
        {"version": [1, 2], "slice": None, "in_use": True, "reason": ["it takes more labels", None]}
    )

    def finding(*statuses):
        return target_certified(thresholds, pl.LazyFrame({"version": [1, 2], "status": statuses}))

    assert finding("champion", "retired") == "No threshold is certified: it takes more labels."
    assert finding("retired", "champion") is None


def test_a_users_score_is_compared_with_the_calibrator_whatever_its_name():
    def finding(*metrics_of_better_method):
        rows = [("calibrated", "brier", 0.2, 0.3), *(("text_match", name, 0, 0.1) for name in metrics_of_better_method)]
        metrics = pl.LazyFrame(rows, ["method", "metric", "low", "high"], orient="row")
        return calibration_helps(metrics.with_columns(slice=None, split=pl.lit("test")))

    assert "text_match has a better test Brier score" in finding("brier")
    assert finding("brier", "generalised_ece") is None  # that is a hedged text, and no raw score
