"""Fitting a challenger when there is cause, and deciding what becomes of it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest
from calibrant.calibration.calibrator import CalibratorVersion, CrossValidatedModel
from calibrant.calibration.champion import find_champion
from calibrant.calibration.fit_version import Plan, fit_version, why_not_fittable
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.rows import HELD, TRAINING, Mask, Rows
from calibrant.calibration.saved import save
from calibrant.metrics.formulas import values
from calibrant.monitoring.arrivals import last_night
from calibrant.monitoring.gate import compare
from calibrant.monitoring.recency import UsableRows, has_key_in, usable_rows
from calibrant.monitoring.rejudging import rejudged_share
from calibrant.steps.calibrator_inputs import costly_methods, describe_inputs, staleness
from calibrant.steps.experiments import Experiment
from calibrant.store.calibrator_registry import STATUS, amend, retire
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CALIBRATORS

Line = dict[str, Any]  # columns of `calibrators`


@dataclass
class Challenge:
    warehouse: Warehouse
    experiment: Experiment
    examples: pl.DataFrame
    rows: Rows
    arrivals: pl.DataFrame

    def settle(self) -> tuple[pl.DataFrame, str | None]:
        """The table `calibrators`, and what happened. Given its own result, this changes nothing."""
        history = amend(self._history, STATUS == "champion", stale=self._stale)
        still_held = pl.col("night").is_in(self.arrivals["held_since"].drop_nulls().implode())
        lapsed = (STATUS == "held") & (pl.col("suspect_labels") > 0) & ~still_held
        history = amend(history, lapsed, "its suspect labels were no longer held", status="rejected")
        stays = f" Version {self._incumbent['version']} stays the champion." if self._incumbent else ""
        if problem := why_not_fittable(self._usable.training):
            return history, f"No calibrator was fitted: {problem}{stays}"
        if self._is_fitted():
            return history, None
        if (missing := self._labels_missing()) > 0:
            return (
                history,
                f"The next challenger waits for {missing} more training labels (nightly.min_new_labels).{stays}",
            )

        version = max(history["version"], default=0) + 1
        fitted, fit = fit_version(version, self._inputs, *self._usable, self._plan)
        line = self._save(fitted, fit) | self._verdict(fit)
        outdated = (STATUS == "held") & (pl.col("suspect_labels") == 0)
        history = amend(history, outdated, f"superseded by version {version}", status="rejected")
        if line["status"] == "champion":
            note = f"Version {version} is the new champion: {line['reason']}." if self._incumbent else None
            history = retire(history, version)
        else:
            note = f"Version {version} is {line['status']}: {line['reason']}.{stays}"
        return history.vstack(pl.DataFrame([line], CALIBRATORS.schema)), note

    def _is_fitted(self) -> bool:
        if not (self._champion and self._incumbent):
            return False
        return self._fingerprint in (self._incumbent["data_fingerprint"], self._history["data_fingerprint"][-1])

    def _labels_missing(self) -> int:
        """None are awaited where something other than labels has changed."""
        if not self._champion or self._takes_over or self._suspects.height:
            return 0
        past = self._champion.training_record.keys
        changes = self._new.sum() + past.height - has_key_in(self.rows.where(TRAINING), past).sum()
        return int(changes and self.experiment.project.settings.nightly.min_new_labels - changes)

    def _verdict(self, fit: CrossValidatedModel) -> Line:
        settings, training = self.experiment.project.settings, self._usable.training
        line: Line = {"status": "champion", "reason": self._takes_over}
        if self._champion and not self._takes_over:
            # Where rows were only removed or reweighted, there are too few new ones to go by.
            enough = self._new.sum() >= settings.nightly.min_new_labels
            used = self._new if enough else np.ones(len(training), bool)
            found = compare(self._champion, fit.out_of_fold["probability"].to_numpy(), training, used, settings.seed)
            line |= {**found._asdict(), "reason": f"no worse than version {self._champion.version}, with {found}"}
            if found.is_worse(settings.nightly.tolerance):
                line |= {"status": "rejected", "reason": f"worse than version {self._champion.version}, with {found}"}
        if self._suspects.height:
            return line | {"status": "held", "reason": "; ".join(self._suspects["reason"].unique().sort())}
        if line["status"] == "champion" and self._champion and self._incumbent and self._incumbent["pinned"]:
            return line | {"status": "held", "reason": f"{line['reason']}, but the champion is pinned"}
        return line

    def _save(self, fitted: CalibratorVersion, fit: CrossValidatedModel) -> Line:
        path = f"calibrators/{self.experiment.name}/v{fitted.version}-{self._fingerprint[:8]}"
        with atomic_write(self.warehouse.root / path) as draft:
            save(fitted, draft)
        weights, training = fit.probability_model.blend.weights, self._usable.training
        return {
            "version": fitted.version,
            "fitted_at": datetime.now(UTC),
            "pinned": False,
            "candidate": " + ".join(sorted(weights, key=lambda name: -weights[name])),
            "weights": weights,
            "cv_losses": fit.cv_losses,
            "cv_metrics": values(fit.out_of_fold["probability"].to_numpy(), training.correct),
            "methods": [*training.methods, *fitted.trained],
            "labelled_rows": len(training),
            "data_fingerprint": self._fingerprint,
            "path": path,
            "night": last_night(self.arrivals),
            "new_labels": int(self._new.sum()),
            "suspect_labels": int(has_key_in(training, self._suspects).sum()),
            "settings_fingerprint": self._settings_fingerprint,
            "pruned": False,
        }

    @cached_property
    def _history(self) -> pl.DataFrame:
        return self.warehouse.read(CALIBRATORS, self.experiment.name)

    @cached_property
    def _incumbent(self) -> Line | None:
        return next(self._history.filter(status="champion").iter_rows(named=True), None)

    @cached_property
    def _champion(self) -> CalibratorVersion | None:
        return find_champion(self.warehouse, self._history, missing_ok=True)

    @cached_property
    def _stale(self) -> str | None:
        if not self._champion:
            return None
        inputs = self._champion.inputs
        mismatch = inputs.mismatch(self.examples, self.experiment.project.settings.encoder)
        if why := staleness(inputs, self.experiment) or (mismatch and "the embeddings changed"):
            return why
        share = rejudged_share(self._champion, self._history, self.rows, self.arrivals, self.experiment.recency)
        return "the answers were judged again" if share else None

    @cached_property
    def _takes_over(self) -> str | None:
        """Why the challenger need not be compared with the champion."""
        if not (self._champion and self._incumbent):
            return "the champion's folder was lost" if self._incumbent else "the first fit"
        same_settings = self._incumbent["settings_fingerprint"] in (None, self._settings_fingerprint)
        same_settings &= self._champion.decisions == self.experiment.decisions
        return self._stale or (None if same_settings else "the settings changed")

    @cached_property
    def _suspects(self) -> pl.DataFrame:
        """The labels that were held tonight. They get one version of their own, for a person to accept."""
        return self.arrivals.filter(held_since=last_night(self.arrivals))

    @cached_property
    def _usable(self) -> UsableRows:
        held_before = self.arrivals.filter(HELD, pl.col("held_since") < last_night(self.arrivals))
        return usable_rows(self.rows, held_before, self.experiment.recency)

    @cached_property
    def _new(self) -> Mask:
        training = self._usable.training
        return ~self._champion.training_record.has_labels(training) if self._champion else np.ones(len(training), bool)

    @cached_property
    def _inputs(self) -> Inputs:
        selection, own = self.experiment.select_methods(self.examples), self.examples["recorded_embedding"].count()
        return describe_inputs(self.experiment, selection, self._usable.training, bool(own))

    @cached_property
    def _plan(self) -> Plan:
        settings, trained = self.experiment.project.settings, self.experiment.select_methods(self.examples).trained
        costly = costly_methods([*self._usable.training.methods, *trained])
        return Plan(settings.calibration, self.experiment.decisions, settings.seed, trained, costly)

    @cached_property
    def _fingerprint(self) -> str:
        return digest([*(rows.fingerprint() for rows in self._usable), self._inputs.identity(), *self._plan.identity()])

    @cached_property
    def _settings_fingerprint(self) -> str:
        experiment = self.experiment
        named = experiment.dataset.methods or experiment.project.settings.methods
        read_as = experiment.dataset.model_dump(include={"columns", "scores", "task"}, exclude_defaults=True)
        sections = (experiment.recency, experiment.project.settings.sampling)
        return digest(
            [*self._plan.identity(), named, read_as, *(each.model_dump(exclude_defaults=True) for each in sections)]
        )
