"""`calibrant nightly`: run the scheduled job now, for cron."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import typer

from calibrant.cli.display import print_status
from calibrant.cli.launching import lazy_launch
from calibrant.cli.status import print_run_results
from calibrant.errors import CalibrantError
from calibrant.operations.nightly import load_for_night, night_name, nightly

ALARM_EXIT_CODE = 3  # 1 is for a failure, and 2 for a mistyped command


def run_night(root: Path, names: Sequence[str]) -> None:
    project = load_for_night(root)
    with lazy_launch(project, night_name(datetime.now(UTC))) as launch:
        alerts = nightly(project, launch, names, on_success=print_run_results)
    if alerts.failures:
        raise CalibrantError("\n".join(alerts.lines))
    if alerts.alarms:
        print_status("\n".join(alerts.lines))
        raise typer.Exit(ALARM_EXIT_CODE)
