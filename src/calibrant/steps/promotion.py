"""Fit a challenger when the labels or settings have changed, and decide whether it replaces the champion."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from calibrant._internal.hashing import digest
from calibrant.calibration.calibrator import CalibratorVersion, CrossValidatedModel
from calibrant.calibration.champion import find_champion
from calibrant.calibration.describing import describe_champion
from calibrant.calibration.erasing import without_text
from calibrant.calibration.fit_plan import FitPlan, FitRows, ranks_in_traffic
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.percentiles import with_traffic
from calibrant.calibration.rows import FEW_LABELS, TRAINING, Mask, Rows, why_not_fittable
from calibrant.calibration.systems import describe_systems, favour_current_systems
from calibrant.metrics.audit import HELD, LABELLED, complete_audit
from calibrant.metrics.formulas import values
from calibrant.monitoring.arrivals import last_night
from calibrant.monitoring.gate import compare
from calibrant.monitoring.recency import has_key_in, usable_rows, within_window
from calibrant.monitoring.rejudging import rejudged_share
from calibrant.steps.calibrator_inputs import costly_methods, describe_inputs
from calibrant.steps.contract import keep_contract
from calibrant.steps.fit_settings import (
    fit_settings,
    why_stale,
    why_unusable,
)
from calibrant.steps.holds import NEW_INPUTS, why_labels_are_biased, why_labels_are_lost, why_labels_are_partial
from calibrant.steps.loading import first_example, labelled_rows, load_rows, selection
from calibrant.steps.premises import certifies_on_holdout_only, tighten, why_labels_cannot_certify, with_slice_samples
from calibrant.steps.saved_versions import apply_serving_settings, remove_text, rewrite_versions, save_version
from calibrant.steps.step import StepContext
from calibrant.steps.traffic import traffic
from calibrant.steps.traffic_sample import sample_fingerprint, sample_ids
from calibrant.store.calibrator_registry import STATUS, amend, retire
from calibrant.tables import CALIBRATORS, EXAMPLES, SERVED_ERROR

Record = dict[str, Any]  # a row of `calibrators`, or some of its columns


class Refit:
    """One night's decision about an experiment's calibrator."""

    def __init__(self, context: StepContext, arrivals: pl.DataFrame) -> None:
        rows = labelled_rows(context)
        self._context = context
        self._experiment = context.experiment
        self._example = first_example(context)
        self._rows = with_slice_samples(
            Rows(complete_audit(rows.frame), rows.vectors), context.experiment.decisions.target_by
        )
        self._arrivals = arrivals
        self._night = last_night(arrivals)
        self._selection = selection(context)
        # Labels that were held tonight get one version of their own, for a person to accept. Later fits leave them out.
        self._suspects = arrivals.filter(held_since=self._night)
        held_earlier = arrivals.filter(HELD, pl.col("held_since") < self._night)
        usable = usable_rows(self._rows, held_earlier, self._experiment.recency)
        self._training, self._holdout = favour_current_systems(usable.training, usable.holdout)
        self._history = context.stored(CALIBRATORS)
        self._serving = find_champion(context.warehouse, self._history, missing_ok=True)
        # One that was made without labels is nothing to compare a challenger with.
        self._champion = self._serving if self._serving and self._serving.is_calibrated else None

    def run(self) -> tuple[pl.DataFrame, str | None]:
        """Return the new `calibrators` table, and a note on what happened. A second run changes nothing."""
        warehouse = self._context.warehouse
        if self._context.settings.calibration.store_text is False and "store_text" in self._context.changed:
            self._history = remove_text(warehouse, self._experiment.name, self._history)
        history, outcome = self._challenge()
        systems = describe_systems(traffic(self._context), self._training)
        history = rewrite_versions(warehouse, self._experiment.name, history, self._resample, STATUS == "champion")
        champion = find_champion(warehouse, history, missing_ok=True)
        notes = [note for note in (outcome, systems, *(describe_champion(champion) if champion else [])) if note]
        history = apply_serving_settings(warehouse, self._experiment, history)
        return self._check_premises(history), "\n".join(notes) or None

    def _resample(self, champion: CalibratorVersion) -> CalibratorVersion | None:
        """Refer the champion's percentiles to today's sample of the traffic, if that is another. This needs no fit."""
        is_current = champion.traffic_fingerprint == self._sample_fingerprint
        if is_current or self._sample_ids.is_empty() or why_unusable(champion.inputs, self._example, self._experiment):
            return None
        return with_traffic(champion, self._traffic).model_copy(
            update={"traffic_fingerprint": self._sample_fingerprint}
        )

    def _check_premises(self, history: pl.DataFrame) -> pl.DataFrame:
        """Void the champion's certificate if the labels are no sample of today's traffic, or restore it if they are.

        Tighten it if served answers have broken its target. Both can show on a night with no refit.
        """
        if not self._experiment.decisions.target_error:
            return history
        rows = traffic(self._context)
        rows = Rows(complete_audit(rows.frame), rows.vectors)
        reason = why_labels_cannot_certify(rows, self._experiment.recency, self._holdout_only)
        served_error = self._context.read(SERVED_ERROR)

        def update(champion: CalibratorVersion) -> CalibratorVersion | None:
            is_usable = not why_unusable(champion.inputs, self._example, self._experiment)
            tightened = tighten(champion, self._rows, self._arrivals, served_error) if is_usable else champion.tightened
            if bool(reason) == bool(champion.void_reason) and tightened == champion.tightened:
                return None
            return champion.model_copy(update={"void_reason": reason, "tightened": tightened})

        return rewrite_versions(self._context.warehouse, self._experiment.name, history, update, STATUS == "champion")

    def _challenge(self) -> tuple[pl.DataFrame, str | None]:
        self._history = amend(self._history, STATUS == "champion", stale=self._why_stale).with_columns(
            stale_at=pl.when(pl.col("stale").is_not_null()).then(pl.col("stale_at").fill_null(datetime.now(UTC)))
        )
        self._reject_lapsed_holds()
        incumbent = self._champion_record()
        stays = f" Version {incumbent['version']} stays the champion." if incumbent else ""
        if problem := why_not_fittable(self._training):
            return self._without_probabilities(problem, stays)
        if self._is_already_fitted():
            return self._history, None
        if missing := self._labels_to_wait_for():
            waits = f"The next challenger waits for {missing} more training labels (nightly.min_new_labels)."
            return self._history, waits + stays

        left_out = len(self._training) - len(self._fitted_rows)
        if left_out and (problem := why_not_fittable(self._fitted_rows)):
            return self._without_probabilities(
                f"without {left_out:,} labels that are no random sample, {problem}", stays
            )
        if left_out and self._has_nothing_to_learn():
            idle = f"{left_out:,} labels are left out: they are all alike and no random sample, so they tell nothing."
            return self._history, idle + stays

        rows = FitRows(self._fitted_rows, self._holdout, self._traffic, self._partly_labelled)
        challenger, fit, breaking_inputs = self._fit(self._inputs, rows)
        version = challenger.version
        record = self._save(challenger, fit, self._fingerprints) | self._gate(challenger, fit, breaking_inputs)

        superseded = (STATUS == "held") & (pl.col("suspect_labels") == 0)
        history = amend(self._history, superseded, f"superseded by version {version}", status="rejected")
        if record["status"] == "champion":
            history = retire(history, version)
            note = f"Version {version} is the new champion: {record['reason']}." if incumbent else None
        else:
            note = f"Version {version} is {record['status']}: {record['reason']}.{stays}"
        return history.vstack(pl.DataFrame([record], CALIBRATORS.schema)), note

    def _without_probabilities(self, problem: str, stays: str) -> tuple[pl.DataFrame, str]:
        """The labels allow no fit. Keep a champion that has probabilities, or else rank the answers by the prior."""
        if self._champion or not traffic(self._context):
            return self._history, f"No calibrator was fitted: {problem}{stays}"
        note = f"There are no probabilities yet: {problem} Next: label some answers with `calibrant review`."
        fingerprints = self._fingerprints_of(traffic(self._context).methods, [self._sample_fingerprint])
        if (ranker := self._serving) and (incumbent := self._champion_record()):
            is_current = incumbent["settings_fingerprint"] == fingerprints["settings_fingerprint"] and not (
                why_stale(ranker.inputs, self._experiment)
                or why_unusable(ranker.inputs, self._example, self._experiment)
                or not {*traffic(self._context).methods} <= {*incumbent["methods"]}
                or ranker.traffic_fingerprint != self._sample_fingerprint
            )
            if is_current or incumbent["pinned"]:
                return self._history, note
        no_rows = self._traffic.where(np.zeros(len(self._traffic), bool))
        ranker, fit, _ = self._fit(self._describe_inputs(self._traffic), FitRows(no_rows, no_rows, self._traffic))
        record = self._save(ranker, fit, fingerprints) | {"status": "champion", "reason": "it ranks by the prior"}
        return retire(self._history, ranker.version).vstack(pl.DataFrame([record], CALIBRATORS.schema)), note

    def _fit(self, inputs: Inputs, rows: FitRows) -> tuple[CalibratorVersion, CrossValidatedModel, list[str]]:
        """Return the next version, its cross-validation, and the new inputs that a person must accept."""
        from calibrant.calibration.fit_version import fit_version  # scikit-learn, which most nights do without

        challenger, fit = fit_version(max(self._history["version"], default=0) + 1, inputs, rows, self._plan())
        challenger = challenger.model_copy(update={"traffic_fingerprint": self._sample_fingerprint})
        breaking_inputs: list[str] = []
        if self._serving:
            # A few rows may not show every input, so a champion that was fitted on few holds no later one back.
            is_free = self._settings_changed() or self._has_few_labels()
            challenger, breaking_inputs = keep_contract(challenger, self._serving, is_free)
        if not self._context.settings.calibration.store_text:
            challenger = without_text(challenger)
        return challenger, fit, breaking_inputs

    def _has_few_labels(self) -> bool:
        return not self._champion or len(self._champion.training_record.correct) < FEW_LABELS

    def _has_nothing_to_learn(self) -> bool:
        """Whether the champion has just those labels that are left once the surplus among the chosen is out."""
        if not self._champion or self._why_takes_over():
            return False
        record = self._champion.training_record
        return len(record.example_id) == len(self._fitted_rows) and bool(record.has_labels(self._fitted_rows).all())

    def _reject_lapsed_holds(self) -> None:
        """Reject each version that was held for suspect labels which have since been corrected or removed."""
        still_held = pl.col("night").is_in(self._arrivals["held_since"].drop_nulls().implode())
        lapsed = (STATUS == "held") & (pl.col("suspect_labels") > 0) & ~still_held
        self._history = amend(self._history, lapsed, "its suspect labels were no longer held", status="rejected")

    def _is_already_fitted(self) -> bool:
        """Whether the champion or the last challenger was fitted on exactly these rows and settings."""
        # With no champion, as when its folder was lost, only a version that waits for a person counts.
        is_last = pl.col("version") == pl.col("version").max()
        counts = (STATUS == "champion") | is_last if self._champion else (STATUS == "held") & is_last
        return self._fingerprints["data_fingerprint"] in self._history.filter(counts)["data_fingerprint"]

    def _labels_to_wait_for(self) -> int:
        """Return how many more labels must change before a refit is worthwhile, or 0 to refit now."""
        if not self._champion or self._has_few_labels() or self._why_takes_over() or self._suspects.height:
            return 0
        fitted_on = self._champion.training_record.keys
        removed = fitted_on.height - has_key_in(self._rows.where(TRAINING), fitted_on).sum()
        changed = int(self._is_new_label.sum() + removed)
        if not changed:  # so something other than the labels did, such as the rows' weights
            return 0
        return max(self._context.settings.nightly.min_new_labels - changed, 0)

    def _gate(self, challenger: CalibratorVersion, fit: CrossValidatedModel, breaking_inputs: list[str]) -> Record:
        """Return the challenger's status, the reason for it, and how its loss compares with the champion's."""
        takes_over = self._why_takes_over()
        record: Record = {"status": "champion", "reason": takes_over}
        if self._champion and not takes_over:
            record |= self._compare_with(self._champion, fit)
        if self._suspects.height:
            return record | {"status": "held", "reason": "; ".join(self._suspects["reason"].unique().sort())}
        if record["status"] == "champion" and breaking_inputs:
            return record | {"status": "held", "reason": f"{NEW_INPUTS}: {', '.join(breaking_inputs)}"}
        if reason := why_labels_are_partial(traffic(self._context)) or self._why_unsound(challenger):
            return record | {"status": "held", "reason": reason}
        incumbent = self._champion_record()
        if record["status"] == "champion" and self._serving and incumbent and incumbent["pinned"]:
            return record | {"status": "held", "reason": f"{record['reason']}, but the champion is pinned"}
        return record

    def _why_unsound(self, challenger: CalibratorVersion) -> str | None:
        """A stale champion is no yardstick, and must go in any case."""
        champion, rows = self._champion, self._fitted_rows
        if not champion or self._why_stale:
            return None
        is_new = ~champion.training_record.has_labels(rows)
        return why_labels_are_lost(champion, self._rows, rows, self._experiment.dataset) or why_labels_are_biased(
            champion, challenger, rows, is_new, traffic(self._context), self._arrivals
        )

    def _compare_with(self, champion: CalibratorVersion, fit: CrossValidatedModel) -> Record:
        settings, rows = self._context.settings, self._fitted_rows
        compared = ~champion.training_record.has_labels(rows)
        if compared.sum() < settings.nightly.min_new_labels:  # rows were removed or reweighted, and few are new
            compared = np.ones(len(rows), bool)
        comparison = compare(champion, fit.out_of_fold["probability"].to_numpy(), rows, compared, settings.seed)
        of_parts = {}
        is_compared = pl.col("example_id").is_in(rows.frame["example_id"].filter(compared).implode())
        for name in fit.parts.keys() & champion.parts.keys():
            part = fit.parts[name]
            if (used := part.rows.frame.select(is_compared).to_series().to_numpy()).any():
                probabilities = part.out_of_fold["probability"].to_numpy()
                of_parts[name] = compare(champion.parts[name], probabilities, part.rows, used, settings.seed)
        # On few labels, chance alone would often pass any tolerance.
        tolerance = np.inf if self._has_few_labels() else settings.nightly.tolerance
        is_worse = any(each.is_worse(tolerance) for each in (comparison, *of_parts.values()))
        status, verdict = ("rejected", "worse") if is_worse else ("champion", "no worse")
        reason = f"{verdict} than version {champion.version}, with {comparison}"
        reason += "".join(f", and on its {name} {each}" for name, each in of_parts.items())
        return {**comparison._asdict(), "status": status, "reason": reason}

    def _why_takes_over(self) -> str | None:
        """Say why the challenger replaces the champion without being compared with it, if it does."""
        incumbent = self._champion_record()
        if not incumbent:
            return "the first fit"
        if not self._champion:
            return "the first fit on labels" if self._serving else "the champion's folder was lost"
        if self._why_stale:
            return self._why_stale
        return "the settings changed" if self._settings_changed() else None

    def _settings_changed(self) -> bool:
        incumbent = self._champion_record()
        if not (self._champion and incumbent):
            return False
        return bool(incumbent["settings_fingerprint"] != self._fingerprints["settings_fingerprint"])

    def _save(self, challenger: CalibratorVersion, fit: CrossValidatedModel, fingerprints: Record) -> Record:
        """Save the challenger, and return its row of `calibrators` without the gate's columns."""
        weights = fit.probability_model.blend.weights
        fingerprint = fingerprints["data_fingerprint"]
        return {
            **fingerprints,
            "version": challenger.version,
            "path": save_version(self._context.warehouse, self._experiment.name, challenger, fingerprint),
            "fitted_at": datetime.now(UTC),
            "night": self._night,
            "candidate": " + ".join(sorted(weights, key=lambda name: -weights[name])),
            "weights": weights,
            "cv_losses": fit.cv_losses,
            "cv_metrics": values(fit.out_of_fold["probability"].to_numpy(), fit.rows.correct) if fit.rows else {},
            "methods": [*(self._training if fit.rows else traffic(self._context)).methods, *challenger.trained],
            "labelled_rows": len(fit.rows),
            "new_labels": int(self._is_new_label.sum()) if fit.rows else 0,
            "suspect_labels": int(has_key_in(self._training, self._suspects).sum()) if fit.rows else 0,
            "suspect_signals": list(fit.suspect_signals),
            "pinned": False,
            "pruned": False,
        }

    def _champion_record(self) -> Record | None:
        champions = self._history.filter(status="champion")
        return champions.row(0, named=True) if champions.height else None

    @cached_property
    def _fitted_rows(self) -> Rows:
        """The training rows, less those chosen labels that would move the level."""
        from calibrant.calibration.level import without_surplus  # scikit-learn

        settings = self._context.settings
        champion = self._champion.held_out_probabilities if self._champion and not self._why_stale else None
        return without_surplus(self._training, champion, settings.calibration.folds, settings.seed)

    def _plan(self) -> FitPlan:
        settings, trained = self._context.settings, self._selection.trained
        return FitPlan(
            calibration=settings.calibration,
            decisions=self._experiment.decisions,
            seed=settings.seed,
            trained_methods=trained,
            costly_methods=costly_methods([*self._training.methods, *trained]),
            people_only=settings.hedging.people_only,
            holdout_only=self._holdout_only,
        )

    @cached_property
    def _holdout_only(self) -> bool:
        return certifies_on_holdout_only(self._experiment, self._context.scan(EXAMPLES))

    @cached_property
    def _why_stale(self) -> str | None:
        champion, experiment = self._champion, self._experiment
        if not champion:
            return None
        if reason := why_stale(champion.inputs, experiment):
            return reason
        if why_unusable(champion.inputs, self._example, experiment):
            return "the embeddings changed"
        if rejudged_share(champion, self._history, self._rows, self._arrivals, experiment.recency):
            return "the answers were judged again"
        return None

    @cached_property
    def _is_new_label(self) -> Mask:
        """For each training row, whether the champion has not been fitted on it as it is now."""
        if not self._champion:
            return np.ones(len(self._training), bool)
        # A chosen label that it does not have may have been left out as a surplus, and is then not new.
        fitted_night = self._history.filter(status="champion")["night"].fill_null(0)[0]
        was_there = has_key_in(self._training, self._arrivals.filter(pl.col("label_night") <= fitted_night))
        return ~self._champion.training_record.has_labels(self._training) & ~(self._training.chosen & was_there)

    @cached_property
    def _traffic(self) -> Rows:
        return load_rows(self._context, self._sample_ids)

    @cached_property
    def _sample_ids(self) -> pl.Series:
        return sample_ids(self._context)

    @cached_property
    def _sample_fingerprint(self) -> str:
        return sample_fingerprint(self._sample_ids, self._arrivals)

    @cached_property
    def _inputs(self) -> Inputs:
        return self._describe_inputs(self._training)

    def _describe_inputs(self, rows: Rows) -> Inputs:
        has_own_embeddings = self._example["recorded_embedding"].count() > 0
        encoder = None if has_own_embeddings else self._context.model_pool.encoder(self._context.settings.encoder)
        return describe_inputs(self._experiment, self._selection, rows, encoder)

    @cached_property
    def _row_fingerprints(self) -> list[str]:
        partly_labelled = [self._partly_labelled.fingerprint()] if self._partly_labelled else []
        return [self._training.fingerprint(), self._holdout.fingerprint(), *partly_labelled]

    @cached_property
    def _partly_labelled(self) -> Rows | None:
        """The recent training answers that have no label. Only those with a labelled claim have been loaded."""
        if not self._rows.has_claims:
            return None
        recent = within_window(self._rows, self._experiment.recency)["example_id"].implode()
        return self._rows.where(~LABELLED & (pl.col("split") == "train") & pl.col("example_id").is_in(recent))

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        data: list[Any] = [self._row_fingerprints, self._inputs.all_fields, self._selection.trained]
        data += [self._sample_fingerprint] if ranks_in_traffic(self._training) else []
        return self._fingerprints_of(self._training.methods, data)

    def _fingerprints_of(self, methods: list[str], data: list[Any]) -> dict[str, str]:
        unused = {*self._experiment.method_names} - {*methods, *self._selection.trained}
        settings = digest(fit_settings(self._experiment, unused))
        return {"data_fingerprint": digest([settings, *data]), "settings_fingerprint": settings}
