"""Runs that a command or the job `nightly` starts in its own process, as Dagster's interface acts on them."""

import signal
import threading
import time
from contextlib import contextmanager

import dagster as dg
import pytest
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster_graphql.test.utils import execute_dagster_graphql

from calibrant.pipelines import definitions_for
from support.data import recorded

pytestmark = pytest.mark.usefixtures("real_history")
CANCELED = dg.DagsterRunStatus.CANCELED
REEXECUTE = """mutation($id: String!) {
    launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: ALL_STEPS}) {
        ... on LaunchRunSuccess { run { parentRunId } } ... on PythonError { message }
    }
}"""


@pytest.fixture
def history(project):
    """Dagster's instance of a project that has a champion, and new labels for the next one."""
    recorded(100).write_csv("0.csv")
    project.ok("add", "*.csv", "--name", "logs")
    project.ok("run")
    recorded(100, seed=1).write_csv("1.csv")
    with dg.DagsterInstance.from_config("warehouse/dagster") as instance:
        yield instance


@contextmanager
def while_fitting(monkeypatch, act):
    """Call `act` from another thread, during a fit that goes on until it is interrupted."""
    is_fitting, results = threading.Event(), []

    def endless_fit(*_):
        is_fitting.set()
        time.sleep(60)
        pytest.fail("the fit was not interrupted")

    monkeypatch.setattr("calibrant.calibration.fit_version.fit_version", endless_fit)
    thread = threading.Thread(target=lambda: is_fitting.wait(60) and results.append(act()))
    thread.start()
    yield results
    thread.join()


@pytest.mark.parametrize("is_forced", [False, True])
def test_a_commands_run_can_be_terminated_and_promotes_nothing(project, history, monkeypatch, is_forced):
    def terminate():
        run = history.get_runs(limit=1)[0]
        return bool(history.report_run_canceled(run) if is_forced else history.run_coordinator.cancel_run(run.run_id))

    with while_fitting(monkeypatch, terminate) as results:
        assert "Its run was cancelled" in project.fails("nightly")
    assert (results, history.get_runs(limit=1)[0].status) == ([True], CANCELED)
    assert project.column("SELECT version FROM calibrators") == [1]


def test_cancelling_the_night_cancels_its_child(project, history, monkeypatch):
    def cancel_as_dagster_does():
        history.report_run_canceling(history.get_runs(dg.RunsFilter(job_name="nightly"))[0])
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    job = definitions_for(project.root).resolve_job_def("nightly")
    with while_fitting(monkeypatch, cancel_as_dagster_does):
        job.execute_in_process(instance=history, raise_on_error=False)
    child, night = history.get_runs(limit=2)
    assert (child.status, night.status) == (CANCELED, CANCELED)
    assert not history.all_logs(child.run_id, of_type=dg.DagsterEventType.RUN_FAILURE)


def test_a_commands_run_can_be_executed_again(project, history):
    (run,) = history.get_runs()
    with WorkspaceProcessContext(history, WorkspaceFileTarget(["workspace.yaml"])) as workspace:
        reply = execute_dagster_graphql(workspace.create_request_context(), REEXECUTE, {"id": run.run_id})
    assert reply.data["launchRunReexecution"] == {"run": {"parentRunId": run.run_id}}
    assert history.get_runs(limit=1)[0].tags["dagster/partition"] == "logs"
