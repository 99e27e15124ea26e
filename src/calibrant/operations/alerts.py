"""Report alarms and failures to the webhook. Each alarm is reported once, whichever run found it."""

import html
import json
import os
from dataclasses import dataclass, field
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.steps.checks.calibration import describe_alarms
from calibrant.store.warehouse import Warehouse
from calibrant.tables import DRIFT

REPORTED = "alarms_told.json"  # for each experiment, when the last alarm that has been reported was found
TIMEOUT = 30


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
    warehouse, alerts = Warehouse(project.warehouse_path), Alerts(dict(failures))
    with warehouse.lock("_alerts"):
        record = warehouse.root / REPORTED
        reported: dict[str, str] = json.loads(record.read_text()) if record.exists() else {}
        for name in experiments:
            # By time and not by night, which starts again when an experiment is removed and added back.
            drift = warehouse.read(DRIFT, name).with_columns(pl.col("checked_at").dt.to_string("iso"))
            if alarms := describe_alarms(drift.filter(pl.col("checked_at") > reported.get(name, ""))):
                alerts.alarms[name] = alarms
                reported[name] = max(drift["checked_at"])
        try:
            _post(project, alerts)
        except CalibrantError as error:
            alerts.failures["webhook"] = str(error)
            return alerts
        if alerts.alarms:
            with atomic_write(record) as draft:
                draft.write_text(json.dumps(reported))
    return alerts


def _post(project: Project, alerts: Alerts) -> None:
    """Post the alerts to the webhook, if there is one. Its address is a secret, so no message includes it."""
    if not (variable := project.settings.nightly.webhook_env):
        return
    # Checked on quiet nights too, so that it is not found missing only when it is needed.
    if not (address := os.environ.get(variable, "").strip()).startswith(("http://", "https://")):
        raise CalibrantError(f"{variable} holds no http or https address. Export the webhook's address in it.")
    if not alerts.lines:
        return
    # Chat services show `text`, and would take <...> in it for a mention or a link.
    text = html.escape("\n".join([f"Calibrant, {project.root.name}:", *alerts.lines]), quote=False)
    body = json.dumps({"text": text, "project": project.root.name, **vars(alerts)}).encode()
    try:
        urlopen(Request(address, body, {"Content-Type": "application/json"}), timeout=TIMEOUT).close()
    except HTTPError as error:
        raise CalibrantError(f"The address in {variable} answered HTTP {error.code}. Check it.") from None
    except (HTTPException, OSError, ValueError):
        raise CalibrantError(f"The address in {variable} cannot be reached. Check it.") from None
