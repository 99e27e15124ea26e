import gc
import shutil
from contextlib import closing

import dagster as dg
import pytest
from hypothesis import settings

from calibrant.config import Dataset, Model, Settings
from calibrant.config.project import Project
from calibrant.datasets.reading import read_dataset
from calibrant.engines import pacing
from calibrant.engines.model_pool import ModelPool
from support.data import CHECKOUT, recorded, write
from support.doubles import WordEncoder, WordNli
from support.launching import DirectLauncher
from support.projects import Folder
from support.server import Server, running

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SLOWEST_FILES = ("test_unattended.py", "test_docs.py", "test_real_models.py")
WITH_REAL_NETWORKS = (
    "test_architectures.py", "test_cross_fitting.py", "test_gpu_benchmark.py", "test_nli_precision.py", "test_onnx.py",
    "test_ray.py", "test_real_models.py", "test_thinking.py", "test_training.py",
)  # fmt: skip


def pytest_collection_modifyitems(items):
    """Start with the tests that take minutes, or one worker is left to finish them alone.

    `make quick` leaves out those that run a project or a network.
    """
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)
    for item in items:
        if "real_project" in item.fixturenames or item.path.name in WITH_REAL_NETWORKS:
            item.add_marker("slow")
    gc.freeze()  # what has been imported by now lasts, and need not be searched for cycles in every test


@pytest.fixture
def real_project(tmp_path, tmp_path_factory, monkeypatch, capsys):
    replies = tmp_path_factory.mktemp("replies")
    monkeypatch.setattr("calibrant.serving.fitting.user_cache_path", lambda _: replies, raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CALIBRANT_PROJECT", raising=False)
    return Folder(tmp_path, capsys)


@pytest.fixture
def real_history():
    """For a test whose runs are to keep Dagster's history on disk, plots included."""


@pytest.fixture
def through_dagster():
    """For a test whose commands are to run in Dagster, with its history in memory."""


@pytest.fixture
def nightly_report():
    """For a test whose nights are to write the report, as those in Dagster do. It is a third of a small night."""


@pytest.fixture
def project(real_project, monkeypatch, request):
    """With a small published forest, and stand-ins for the encoder, the NLI model and, unless asked for, Dagster."""
    if "real_history" not in request.fixturenames:
        monkeypatch.setattr("calibrant.pipelines.launching._instance", lambda _: dg.DagsterInstance.ephemeral())
        monkeypatch.setattr("calibrant.report.pictures.main_plots", lambda *_: {})
        if "through_dagster" not in request.fixturenames:
            monkeypatch.setattr("calibrant.pipelines.launching.Launcher", DirectLauncher)
            if "nightly_report" not in request.fixturenames:
                monkeypatch.setattr("calibrant.operations.nightly.refresh_report", lambda _: None)
    monkeypatch.setattr("calibrant.calibration.published.FOREST_SIZE", 10)
    monkeypatch.setattr("os.fsync", lambda _: None)  # only a power cut could tell
    monkeypatch.setattr("calibrant.engines.encoder._load", lambda name: WordEncoder())
    monkeypatch.setattr("calibrant.engines.nli._load", lambda name: WordNli())
    return real_project


@pytest.fixture(scope="session")
def first_runs():
    return {}


def run_once(project, first_runs, tmp_path_factory, path, file):
    """Later tests get a copy of the first one's folder."""
    if path in first_runs:
        shutil.copytree(first_runs[path], project.root, dirs_exist_ok=True)
        return project
    write(file, recorded().write_csv())
    project.ok("add", path, "--name", "logs")
    project.ok("run")
    first_runs[path] = shutil.copytree(project.root, tmp_path_factory.mktemp("first") / "project")
    return project


@pytest.fixture
def fitted(project, first_runs, tmp_path_factory):
    """With the experiment `logs`, from logs.csv, run once."""
    return run_once(project, first_runs, tmp_path_factory, "logs.csv", "logs.csv")


@pytest.fixture
def daily(project, first_runs, tmp_path_factory):
    """With the experiment `logs`, from days/*.csv, run once on days/0.csv."""
    return run_once(project, first_runs, tmp_path_factory, "days/*.csv", "days/0.csv")


@pytest.fixture
def trained_and_hedged(project, monkeypatch):
    """A released project with a local model, which no test may call."""
    shutil.copytree(CHECKOUT / "tests/released/trained_and_hedged", project.root, dirs_exist_ok=True)
    monkeypatch.setattr("calibrant.engines.manager.EngineManager.engine", lambda *_: pytest.fail("a model was called"))
    return project


@pytest.fixture
def instance():
    """Definitions load against the last Dagster instance that the process opened, so their tests need a live one."""
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as temporary:
        yield temporary


@pytest.fixture
def server():
    with running(Server()) as started:
        yield started


@pytest.fixture
def read(tmp_path):
    """Writes a file, if given its content, and reads it as a dataset's examples."""

    def reading(name, content=None, **settings):
        if content is not None:
            write(tmp_path / name, content)
        return read_dataset(tmp_path, Dataset(path=name, **settings), 0.3).examples.drop("file", "label_file")

    return reading


@pytest.fixture
def ask(server, tmp_path, monkeypatch):
    """Puts requests to the loopback server, through the client and its cache."""
    monkeypatch.setattr(pacing, "FIRST_PAUSE", 0.002)

    def asking(requests, budget=None, **settings):
        model = Model(**{"engine": "openai", "model": "m", "base_url": server.url} | settings)
        with closing(ModelPool(Project(tmp_path, Settings(max_failed_share=1, budget=budget)))) as model_pool:
            return list(model_pool.client(model).ask(requests, ""))

    return asking
