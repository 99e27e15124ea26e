"""Logs, labels and published results on an S3 server, and a warehouse outside the project."""

import gzip
import shutil
import socket
import traceback
from itertools import count
from pathlib import Path
from uuid import uuid4

import dagster as dg
import duckdb
import fsspec
import polars as pl
import pytest
from moto.server import ThreadedMotoServer
from polars.testing import assert_frame_equal
from s3fs import S3FileSystem

import calibrant
from calibrant.errors import CalibrantError
from calibrant.hedging.lexicon import shipped_lexicon
from calibrant.pipelines import definitions_for
from calibrant.store.publishing import Publication
from support.data import embedded, write

SECRET = "made-up-secret-for-tests"


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(endpoint, monkeypatch):
    # Without credentials and an endpoint, the client would ask a cloud's metadata service.
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "made-up-key",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    S3FileSystem.clear_instance_cache()
    return S3FileSystem(skip_instance_cache=True, use_listings_cache=False)  # as another machine's client


@pytest.fixture
def bucket(s3):
    name = f"s3://{uuid4()}"
    s3.mkdir(name)
    return name


@pytest.fixture
def fetched(monkeypatch):
    """The names of the files that are fetched."""
    names, fetch = [], S3FileSystem._cat_file

    async def fetching(self, path, *arguments, **options):
        names.append(path.rpartition("/")[2])
        return await fetch(self, path, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_cat_file", fetching)
    return names


def csv(frame):
    return frame.write_csv().encode()


def test_logs_and_labels_are_read_from_a_bucket_and_only_new_files_are_fetched(project, s3, bucket, fetched):
    first, second = embedded(80), embedded(40, seed=1)
    s3.pipe(f"{bucket}/days/9.csv", csv(first.drop("correct")))
    s3.pipe(f"{bucket}/days/8.csv", csv(embedded(5, seed=2).drop("correct")))
    project.ok("add", f"{bucket}/days/*", "--name", "logs", "--labels", f"{bucket}/labels/*.csv")
    project.ok("run")
    s3.pipe(f"{bucket}/days/10.csv.gz", gzip.compress(csv(second.drop("correct"))))
    s3.pipe(f"{bucket}/labels/1.csv", csv(pl.concat([first, second]).select("id", "correct")))
    fetched.clear()
    project.ok("nightly")
    assert sorted(fetched) == ["1.csv", "10.csv.gz", "8.csv"]  # the first log, for its header
    assert project.value("SELECT count(correct) FROM answers") == 120
    assert project.column("SELECT DISTINCT file FROM examples ORDER BY 1") == [
        f"{bucket}/days/10.csv.gz", f"{bucket}/days/8.csv", f"{bucket}/days/9.csv",
    ]  # fmt: skip
    assert project.written_by("nightly") == set()

    # The same size, and within the same second.
    s3.pipe(f"{bucket}/days/9.csv", csv(first.drop("correct").with_columns(answer=pl.lit("SOMETHING"))))
    project.ok("nightly")
    assert project.value("SELECT count(*) FROM answers WHERE answer = 'SOMETHING'") == 80
    assert not any(SECRET.encode() in path.read_bytes() for path in project.root.rglob("*") if path.is_file())


def test_a_benchmark_is_found_in_a_folder_with_its_companion(project, s3, bucket):
    fact = '{{"sub_label": "{0}", "obj_label": "{1}", "predicate_id": "P36", "uuid": "{0}"}}\n'
    s3.pipe(f"{bucket}/TREx/P36.jsonl", (fact.format("France", "Paris") + fact.format("Peru", "Lima")).encode())
    s3.pipe(
        f"{bucket}/relations.jsonl",
        b'{"relation": "P36", "label": "capital", "template": "The capital of [X] is [Y] ."}',
    )
    assert "The capital of" in project.ok("add", f"{bucket}/TREx", "--name", "facts", "--format", "trex")
    assert "is a folder" in project.fails("add", f"{bucket}/TREx", "--name", "plain")
    assert f"No file matches {bucket}/none/*.csv" in project.fails("add", f"{bucket}/none/*.csv", "--name", "none")


def test_a_fetch_that_fails_sets_no_file_aside_and_shows_no_secret(project, s3, bucket, monkeypatch):
    s3.pipe(f"{bucket}/0.csv", csv(embedded(20)))
    project.configure(datasets={"logs": {"path": f"{bucket}/*.csv"}})
    project.ok("run")
    s3.pipe(f"{bucket}/1.csv", csv(embedded(20, seed=1)))
    project.ok("status")  # which reads the first file's header, so that it is the new file that fails

    def refusing(*_arguments, **_options):
        raise OSError(f"https://user:pass@proxy/?X-Amz-Signature=abc refused {SECRET}")

    with monkeypatch.context() as patch:
        patch.setattr(fsspec.filesystem("s3"), "cat_file", refusing)
        message = project.fails("nightly")
    assert f"Cannot reach {bucket}/1.csv: OSError: https://proxy/ refused [secret]" in message
    project.ok("nightly")
    assert project.value("SELECT count(*) FROM examples") == 40


def test_labels_that_cannot_be_listed_are_not_taken_for_none(project, s3, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
        monkeypatch.setattr(S3FileSystem, "retries", 1)
        embedded(20).drop("correct").write_csv("logs.csv")
        project.configure(datasets={"logs": {"path": "logs.csv", "labels": "s3://labels/*.csv"}})
        assert "Cannot reach s3://labels/*.csv" in project.fails("run")


@pytest.mark.parametrize(
    "url",
    ["s3://key:hunter/2@bucket/a.csv", "https://hunter2@host/a.csv", "https://host/a.csv?X-Amz-Signature=hunter2"],
)
def test_credentials_in_a_url_are_refused_and_never_repeated(project, url):
    assert "hunter" not in project.fails("add", url, "--name", "logs")
    project.configure(datasets={"logs": {"path": "logs.csv", "labels": ["labels.csv", url]}})
    assert "the URL holds a password" in project.fails("run")
    project.configure(publish=url)
    assert "publish: the URL holds a password" in project.fails("run")
    with pytest.raises(CalibrantError, match="the URL holds a password") as refusal:
        calibrant.load(url, "logs")
    assert "hunter" not in "".join(traceback.format_exception(refusal.value))


@pytest.fixture
def publishing(project, bucket):
    write("days/0.csv", embedded(100).write_csv())
    project.configure(datasets={"logs": {"path": "days/*.csv"}}, publish=f"{bucket}/out/")
    project.ok("run")
    embedded(150, seed=1).write_csv("days/1.csv")
    return project


def test_services_and_duckdb_read_what_is_published(publishing, s3, bucket):
    project, url, rows = publishing, f"{bucket}/out", embedded(5, seed=9)
    project.ok("nightly")
    published = calibrant.load(url, "logs")
    assert published.version == 2
    assert_frame_equal(published.predict(rows), calibrant.load(".", "logs").predict(rows))
    assert calibrant.load(f"{url}/{project.value('SELECT path FROM calibrators WHERE version = 1')}").version == 1
    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as client:
        client.register_filesystem(fsspec.filesystem("s3"))
        client.execute(s3.read_text(f"{url}/views.sql"))
        assert client.sql("SELECT count(*), min(version) FROM confidences").fetchall() == [(250, 2)]
        assert client.sql("FROM leaderboard").fetchall()

    project.ok("rollback", "logs")
    assert calibrant.load(url, "logs").version == 1
    erased = project.value("SELECT min(example_id) FROM examples WHERE split = 'train'")
    project.ok("forget", "logs", erased)
    saved = [s3.read_text(path) for path in s3.glob(f"{url}/calibrators/logs/*/*.json")]
    assert saved
    assert not any(f'question 0x{int(erased)}"' in text for text in saved)
    copies = [pl.read_parquet(s3.cat(path)) for path in s3.glob(f"{url}/*/examples/logs*")]
    assert len(copies) == 2  # the table, and its one snapshot
    assert not any(erased in copy["example_id"] for copy in copies)
    project.ok("rename", "logs", "chat")
    assert calibrant.load(url, "chat").version == 1
    with pytest.raises(CalibrantError, match="has no calibrator for 'logs'"):
        calibrant.load(url, "logs")
    s3.pipe(f"{url}/tables/examples/theirs.parquet", b"not ours")
    project.ok("remove", "chat")
    assert [path for path in s3.find(url) if "/_" not in path] == [
        f"{url[5:]}/format.json", f"{url[5:]}/tables/examples/theirs.parquet", f"{url[5:]}/views.sql",
    ]  # fmt: skip


def test_wherever_publishing_stops_a_champion_loads_and_the_next_night_finishes(publishing, bucket, monkeypatch):
    url, put, versions = f"{bucket}/out", Publication._write, []
    paths = []
    for allowed in count(0, 12):
        writes = count()

        def failing(self, *arguments, allowed=allowed, writes=writes):
            if next(writes) > allowed:
                raise OSError("Connection reset")
            put(self, *arguments)
            paths.append(arguments[0])
            versions.append(calibrant.load(url, "logs").version)

        with monkeypatch.context() as patch:
            patch.setattr(Publication, "_write", failing)
            outcome = publishing.call("nightly", code=(0, 1))
        if outcome.code == 0:
            break
        assert "Connection reset" in outcome.err
    assert allowed > 0
    assert versions == sorted(versions)
    assert versions[-1] == 2
    last_table = [path for path in paths if path.startswith("tables/")][-1]
    assert paths[versions.index(2)] == last_table == "tables/calibrators/logs.parquet"


def test_a_reader_of_the_views_sees_one_night_or_the_other(project, monkeypatch):
    def reader():
        client = duckdb.connect(config={"autoinstall_known_extensions": False})
        return client.execute(Path("out/views.sql").read_text())

    def night(client):
        counts = ", ".join(f"(SELECT count(*) FROM {name})" for name in ("examples", "answers", "confidences"))
        return client.sql(f"SELECT {counts}, (SELECT max(version) FROM calibrators)").fetchall()[0]

    def watched(self, path, content, writer):
        put(self, path, content, writer)
        if path.startswith("tables/") or not path.endswith(".parquet"):
            seen.append(night(early))
        if path in ("views.sql", "tables/answers/logs.parquet"):
            seen.append(night(reader()))

    write("days/0.csv", embedded(100).write_csv())
    project.configure(datasets={"logs": {"path": "days/*.csv"}}, publish="out")
    project.ok("run")
    embedded(50, seed=1).write_csv("days/1.csv")
    early, seen, put = reader(), [], Publication._write
    with monkeypatch.context() as patch:
        patch.setattr(Publication, "_write", watched)
        project.ok("run")
    first, second = (100, 100, 100, 1), (150, 150, 150, 2)
    assert set(seen) == {first, second}
    assert (night(early), night(reader())) == (first, second)

    embedded(1, seed=2).write_csv("days/2.csv")
    project.ok("run")
    assert len(list(Path("out/snapshots/examples").iterdir())) == 2  # tonight's and last night's
    Path("out/published/logs.json").unlink()
    project.ok("run")
    assert len(list(Path("out/snapshots/examples").iterdir())) == 1
    assert night(reader())[0] == 151


def test_a_folder_is_published_to_by_a_run_in_dagster(project, instance):
    embedded(100).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}}, publish="served")
    instance.add_dynamic_partitions("experiments", ["logs"])
    definitions = definitions_for(".")
    definitions.resolve_job_def("calibrate").execute_in_process(instance=instance, partition_key="logs")
    shared = [dg.AssetKey("hedge_ratings"), dg.AssetKey("hedge_lexicon")]  # a run of these alone has no experiment
    definitions.resolve_implicit_global_asset_job_def().execute_in_process(instance=instance, asset_selection=shared)
    assert calibrant.load("served", "logs").version == 1
    for path in Path("warehouse/tables").glob("*/*"):
        assert Path("served", *path.parts[1:]).read_bytes() == path.read_bytes()


def test_the_warehouse_may_be_elsewhere(project, nightly_report, tmp_path_factory):
    volume = tmp_path_factory.mktemp("volume")
    embedded(100).write_csv("logs.csv")
    write("calibrant.yaml", f"warehouse: {volume}\n")
    project.ok("add", "logs.csv", "--name", "logs")
    project.ok("nightly")
    assert not Path("warehouse").exists()
    assert (volume / "report.html").exists()
    settings = Path("calibrant.yaml").read_text()
    write("calibrant.yaml", settings + "nightly: [broken")
    assert [calibrant.load(place, "logs").version for place in (".", volume)] == [1, 1]

    write("calibrant.yaml", settings)
    shutil.move(volume, "warehouse")
    assert "stop and move them there" in project.call("run").err
    project.configure(warehouse="s3://bucket/warehouse")
    assert "For a URL, set publish" in project.fails("run")


@pytest.mark.parametrize("pattern", ["days/*/*.csv", "days/0*/*.csv"])
def test_a_subfolder_that_fails_to_list_fails_the_run_and_changes_nothing(project, s3, bucket, monkeypatch, pattern):
    for day in (1, 2):
        s3.pipe(f"{bucket}/days/0{day}/log.csv", csv(embedded(10, seed=day).drop("correct")))
    project.configure(datasets={"logs": {"path": f"{bucket}/{pattern}"}})
    project.ok("run")
    list_folder = S3FileSystem._lsdir

    async def failing(self, path, *arguments, **options):
        if path.rstrip("/").endswith("days/02"):
            raise OSError(16, "Please reduce your request rate")
        return await list_folder(self, path, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_lsdir", failing)
    assert "reduce your request rate" in project.fails("nightly")
    assert project.value("SELECT count(*) FROM examples") == 20


def test_a_saved_calibrator_at_a_url_keeps_its_lexicon_and_its_figures(project, s3, bucket):
    embedded(100).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}})
    project.ok("run")
    calibrant.load(project.root, "logs").save("saved")
    lexicon = shipped_lexicon()
    lexicon.filter(pl.col("hedge").str.len_chars() % 2 == 0).write_parquet("saved/hedge_lexicon.parquet")
    s3.put("saved", f"{bucket}/saved", recursive=True)
    local, remote, rows = calibrant.load("saved"), calibrant.load(f"{bucket}/saved"), embedded(20, seed=1)
    assert remote.hedge(rows).equals(local.hedge(rows))
    assert not remote.hedge(rows).equals(calibrant.load(project.root, "logs").hedge(rows))
    assert remote.metrics.equals(local.metrics)
