"""Report alarms and failures to the webhook. Each alarm is reported once, whichever run found it."""

import html
import json
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant.config.project import CONFIG, Project
from calibrant.errors import CalibrantError
from calibrant.operations.update import record_failure
from calibrant.steps.checks.calibration import (
    IS_LAST_NIGHT,
    describe_alarms,
    describe_breaches,
    describe_broken_slices,
    describe_held_batches,
    describe_lost_thresholds,
    describe_stale_champion,
)
from calibrant.steps.checks.examples import describe_rejections
from calibrant.steps.holds import describe_holds
from calibrant.store.warehouse import Warehouse
from calibrant.tables import ARRIVALS, CALIBRATORS, DRIFT, REJECTED_ROWS, SERVED_ERROR, THRESHOLDS

REPORTED = "alarms_told.json"  # for each experiment, when the last alarm that has been reported was found
TIMEOUT = 30
WEBHOOK_SETTING = re.compile(r"""^[^#\n]*\bwebhook_env["']?\s*:\s*["']?(\w+)""", re.MULTILINE)
# The tables that raise alarms, each with the column that says when, and the function that puts its rows into words.
ALARM_SOURCES = (
    (REJECTED_ROWS, "found_at", describe_rejections),
    (DRIFT, "checked_at", describe_alarms),
    (CALIBRATORS, "fitted_at", describe_holds),
    (CALIBRATORS, "stale_at", describe_stale_champion),
    (THRESHOLDS, "lost_at", describe_lost_thresholds),
    (THRESHOLDS, "lost_at", describe_broken_slices),
    (SERVED_ERROR, "found_at", describe_breaches),
)


@dataclass
class Alerts:
    failures: dict[str, str]
    alarms: dict[str, list[str]] = field(default_factory=dict)

    @property
    def lines(self) -> list[str]:
        alarms = (f"{name}: {alarm}" for name, alarms in self.alarms.items() for alarm in alarms)
        return [*alarms, *(f"{name}: {why}" for name, why in self.failures.items())]


def announce(project: Project, experiments: list[str], failures: dict[str, str]) -> Alerts:
    """Post and return the failures and the alarms not yet reported. If the post fails, the next night tries again."""
    alerts = Alerts(dict(failures))
    record = project.warehouse_path / REPORTED
    with ExitStack() as stack:
        reported: dict[str, str] = {}
        # Whatever is wrong with the warehouse, the failures must still be posted.
        with record_failure(alerts.failures, project.root.name):
            warehouse = Warehouse(project.warehouse_path)
            stack.enter_context(warehouse.lock("_alerts"))
            reported = _read_reported(record)
            for name in experiments:
                with record_failure(alerts.failures, name):
                    _add_new_alarms(alerts, reported, warehouse, name)
        alerts.failures |= failures  # the run's own message says more than a second one about the same cause
        try:
            post(project.root.name, project.settings.nightly.webhook_env, alerts)
        except CalibrantError as error:
            alerts.failures["webhook"] = str(error)
            return alerts
        if alerts.alarms:
            with atomic_write(record) as draft:
                draft.write_text(json.dumps(reported))
    return alerts


def announce_broken_config(root: Path, error: CalibrantError) -> None:
    """Post a mistake in calibrant.yaml to the webhook, if the file's text still shows which variable holds it."""
    text = (root / CONFIG).read_text(errors="replace") if (root / CONFIG).is_file() else ""
    if variable := WEBHOOK_SETTING.search(text):
        with suppress(CalibrantError):
            post(root.name, variable[1], Alerts({root.name: str(error)}))


def copy_reported_alarms(warehouse: Warehouse, source: str, target: str) -> None:
    """Count an experiment's alarms as reported under its new name too."""
    with warehouse.lock("_alerts"):
        reported = _read_reported(warehouse.root / REPORTED)
        if source in reported:
            with atomic_write(warehouse.root / REPORTED) as draft:
                draft.write_text(json.dumps({**reported, target: reported[source]}))


def _read_reported(record: Path) -> dict[str, str]:
    """If the record is lost or damaged, the worst that follows is that old alarms are reported once more."""
    try:
        return dict(json.loads(record.read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}


def has_untold_alarms(warehouse: Warehouse, experiment: str) -> bool:
    alerts = Alerts({})
    _add_new_alarms(alerts, _read_reported(warehouse.root / REPORTED), warehouse, experiment)
    return bool(alerts.alarms)


def unmended(project: Project, experiments: Iterable[str]) -> list[str]:
    """Return the alarms whose cause is still there, whether or not people have been told of them."""
    warehouse, lines = Warehouse(project.warehouse_path), []
    for name in experiments:
        with suppress(CalibrantError):  # a table that cannot be read fails the experiment's run
            champion = warehouse.read(CALIBRATORS, name).filter(status="champion")
            found = [
                *describe_rejections(warehouse.read(REJECTED_ROWS, name)),
                *describe_held_batches(warehouse.scan(ARRIVALS, name)),
                *describe_holds(warehouse.read(CALIBRATORS, name)),
                *describe_stale_champion(champion),
                *describe_lost_thresholds(warehouse.read(THRESHOLDS, name).join(champion, on="version", how="semi")),
                *describe_alarms(warehouse.read(DRIFT, name).filter(IS_LAST_NIGHT, pl.col("signal") != "labels")),
            ]
            lines += [f"{name}: {line}" for line in found]
    return lines


def _add_new_alarms(alerts: Alerts, reported: dict[str, str], warehouse: Warehouse, name: str) -> None:
    # By time and not by night, which starts again when an experiment is removed and added back.
    since = reported.get(name, "")
    for table, time_column, describe in ALARM_SOURCES:
        rows = warehouse.read(table, name).with_columns(time=pl.col(time_column).dt.to_string("iso"))
        rows = rows.filter(pl.col("time") > since)
        if alarms := describe(rows):
            alerts.alarms.setdefault(name, []).extend(alarms)
            reported[name] = max(reported.get(name, ""), *rows["time"])


def post(project_name: str, variable: str | None, alerts: Alerts) -> None:
    """Post the alerts to the webhook, if there is one. Its address is a secret, so no message includes it."""
    if not variable:
        return
    # Checked on quiet nights too, so that it is not found missing only when it is needed.
    if not (address := os.environ.get(variable, "").strip()).startswith(("http://", "https://")):
        raise CalibrantError(f"{variable} holds no http or https address. Export the webhook's address in it.")
    if not alerts.lines:
        return
    # Chat services show `text`, and would take <...> in it for a mention or a link.
    text = html.escape("\n".join([f"Calibrant, {project_name}:", *alerts.lines]), quote=False)
    body = json.dumps({"text": text, "project": project_name, **vars(alerts)}).encode()
    try:
        urlopen(Request(address, body, {"Content-Type": "application/json"}), timeout=TIMEOUT).close()
    except HTTPError as error:
        raise CalibrantError(f"The address in {variable} answered HTTP {error.code}. Check it.") from None
    except (HTTPException, OSError, ValueError):
        raise CalibrantError(f"The address in {variable} cannot be reached. Check it.") from None
