"""What a person should be told about a table. Each is an asset check, and shows in `calibrant status`."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from calibrant import tables
from calibrant.steps.checks import monitoring, on_request, pipeline
from calibrant.steps.checks.findings import Finding, null_scores
from calibrant.tables import Table


@dataclass(frozen=True)
class Check:
    name: str
    table: Table
    description: str
    problem: Callable[[pl.LazyFrame], Finding]


CHECKS = (
    Check(
        "groups_keep_to_one_split", tables.EXAMPLES, "No group is in both train and test.", pipeline.straddling_groups
    ),
    Check("calls_succeeded", tables.GENERATIONS, "No model call failed.", pipeline.failed_calls),
    Check("parameters_accepted", tables.GENERATIONS, "The server took every parameter.", pipeline.dropped_parameters),
    Check("questions_answered", tables.ANSWERS, "Every reply gave an answer.", pipeline.missing_answers),
    Check("answers_judged", tables.ANSWERS, "The judge was clear about every answer.", pipeline.unjudged),
    Check("probabilities_valid", tables.LABEL_SCORES, "Each lies in 0 to 1.", pipeline.outside_unit("probability")),
    Check("scores_present", tables.SCORES, "Each method scores four answers in five.", null_scores),
    Check("vectors_alike", tables.EMBEDDINGS, "All vectors have one length.", pipeline.mixed_widths),
    Check("labels_trusted", tables.ARRIVALS, "No label is held as inverted or random.", monitoring.held_labels),
    Check(
        "questions_steady", tables.DRIFT, "The new questions are like earlier ones.", monitoring.drifted("questions")
    ),
    Check("scores_steady", tables.DRIFT, "So is each of their scores.", monitoring.drifted("score_")),
    Check("accuracy_steady", tables.DRIFT, "The model is right as often as before.", monitoring.drifted("accuracy")),
    Check(
        "calibration_holds",
        tables.DRIFT,
        "The champion was calibrated on the new labels.",
        monitoring.drifted("calibration"),
    ),
    Check("no_own_neighbor", tables.NEIGHBOR_FEATURES, "No example is its own neighbour.", pipeline.own_neighbor),
    Check("has_champion", tables.CALIBRATORS, "A calibrator is in use.", pipeline.no_champion),
    Check(
        "champion_current", tables.CALIBRATORS, "It was fitted on today's model and prompt.", monitoring.stale_champion
    ),
    Check("probabilities_valid", tables.CONFIDENCES, "Each lies in 0 to 1.", pipeline.outside_unit("probability")),
    Check("probabilities_valid", tables.TRAINED_SCORES, "Each lies in 0 to 1.", pipeline.outside_unit("score")),
    Check("target_certified", tables.THRESHOLDS, "A target that is set has a threshold.", pipeline.uncertified),
    Check("calls_pay_off", tables.ABLATIONS, "No call makes the calibrator clearly worse.", pipeline.wasted_calls),
    Check(
        "policy_not_collapsed", tables.PPO_RUNS, "The policy in use states more than one number.", on_request.collapsed
    ),
    Check("training_stable", tables.PPO_STEPS, "The last run's reward stayed finite.", on_request.diverged),
    Check("scores_present", tables.DOUBT_SCORES, "The model states a number for four answers in five.", null_scores),
    Check(
        "raters_agree_with_people",
        tables.HEDGE_RATINGS,
        "Each is within 0.15 of the survey, and ranks alike.",
        on_request.weak_raters,
    ),
    Check("range_covered", tables.HEDGE_LEXICON, "There is a hedge near every confidence.", on_request.gaps),
    Check("betas_present", tables.BETAS, "Each signal covers four answers in five.", on_request.missing_betas),
    Check("editor_succeeds", tables.REWRITES, "The editor words most answers.", on_request.editor_fails),
    Check("calibration_helps", tables.METRICS, "No raw score is clearly better.", pipeline.worse_than_raw),
    Check("slices_calibrated", tables.METRICS, "No slice is clearly miscalibrated.", pipeline.bad_slices),
)
