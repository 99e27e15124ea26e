"""The review page's refit, in its own process."""

from contextlib import closing
from threading import Event

import pytest

from calibrant import CalibrantError
from calibrant.cli.refit_process import RefitProcess
from calibrant.review.refitting import Refitter
from support.data import embedded, write


def test_the_page_has_its_fit_before_the_run_that_dagster_records(project):
    rows = embedded(80)
    write("logs.csv", rows.drop("correct").write_csv())
    project.configure(datasets={"logs": {"path": "logs.csv", "labels": "labels.csv"}})
    with closing(RefitProcess(project.root)) as process:
        project.ok("run")
        rows.select("id", "correct").head(28).write_csv("labels.csv")
        process.refit(["logs"])
        assert project.value("SELECT count(probability) FROM confidences") == 80
        assert "stale" in project.ok("status")
        process.finish(["logs"])
        assert "logs: fresh" in project.ok("status")
        assert (project.root / "warehouse/report.html").exists()
        assert list(project.root.glob("warehouse/dagster/history/runs/*-*.db"))

        process.close()  # as if it were killed: the next refit starts another
        with pytest.raises(CalibrantError, match="There is no experiment 'gone'"):
            process.refit(["gone"])


def test_a_refit_that_is_asked_for_during_a_report_is_not_taken_for_done():
    reporting, may_end, refitting, may_fit = Event(), Event(), Event(), Event()

    def refit():
        if reporting.is_set():
            refitting.set()
            may_fit.wait(10)

    refitter = Refitter(refit, lambda: (reporting.set(), may_end.wait(10)))
    refitter.start()
    assert reporting.wait(10)
    assert refitter.last.state == "reporting"
    refitter.start()
    may_end.set()
    assert refitting.wait(10)
    assert refitter.last.state == "running"
    may_fit.set()
