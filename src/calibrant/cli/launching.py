"""Launch Dagster runs from a command, and report their failures."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.operations.update import Launch
from calibrant.steps.experiments import ExperimentList
from calibrant.tables import Table


@contextmanager
def lazy_launch(project: Project, night: str | None = None) -> Iterator[Launch]:
    """Give a function that launches runs. Only its first call starts Dagster, which takes seconds."""
    with ExitStack() as stack:

        @cache
        def start_dagster() -> Launch:
            from calibrant.pipelines.launching import launcher

            return stack.enter_context(launcher(project, night)).run

        def launch(experiment: str, rebuild: Sequence[Table] = (), only: Sequence[Table] = ()) -> None:
            start_dagster()(experiment, rebuild, only)

        yield launch


def raise_failures(failures: dict[str, str], chosen: ExperimentList) -> None:
    """Raise one error that lists every failure, if there is any."""
    if not failures:
        return
    lines = [f"{name}: {why}" for name, why in failures.items()]
    total = len(chosen.experiments) + len(chosen.problems)
    if total > 1 and len(failures) <= total:
        lines.insert(0, f"{len(failures)} of {total} failed.")
    raise CalibrantError("\n".join(lines))
