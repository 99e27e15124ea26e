"""A project within a team's own Dagster deployment."""

import json
import os
from pathlib import Path

import dagster as dg
import polars as pl
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from calibrant import tables
from calibrant.config.project import load_project
from calibrant.pipelines import definitions_for
from calibrant.resources.pools import GPU_POOL, Slots, pools_of
from calibrant.steps.experiments import list_experiments
from calibrant.steps.graph import all_steps
from calibrant.store.warehouse import Warehouse
from support.data import CHECKOUT, doublings, embedded, write


def make_project(folder, **datasets):
    for name, rows in datasets.items():
        write(f"{folder}/{name}.csv", rows.write_csv())
    write(f"{folder}/calibrant.yaml", {"datasets": {name: {"path": f"{name}.csv"} for name in datasets}})


def materialize(definitions, instance, keys, **arguments):
    """As the interface's button does: through the job that has every asset."""
    job = definitions.resolve_implicit_global_asset_job_def()
    return job.execute_in_process(instance=instance, asset_selection=list(keys), **arguments)


def keys_of(definitions, prefix=None):
    return [key for key in definitions.resolve_all_asset_keys() if prefix in (None, key.path[0])]


def test_two_projects_merge_with_a_teams_own_assets_and_io_manager(project, instance):
    make_project("one", logs=embedded(60), more=embedded(50, seed=1))
    make_project("two", logs=embedded(70, seed=2))
    stored = {}

    class TeamIOManager(dg.IOManager):
        def handle_output(self, context, obj):
            stored[context.asset_key.to_user_string()] = obj

        def load_input(self, context):
            return stored[context.asset_key.to_user_string()]

    @dg.asset(ins={"rows": dg.AssetIn(["a", "confidences"])})
    def metrics(rows: pl.DataFrame):
        return dict(rows["experiment"].value_counts().rows())

    experiments = dg.DynamicPartitionsDefinition(name="b_experiments")

    @dg.asset(ins={"rows": dg.AssetIn(["b", "answers"])}, partitions_def=experiments)
    def answered(rows: pl.LazyFrame):
        return rows.collect().height

    team = dg.Definitions(
        assets=[metrics, answered],
        jobs=[dg.define_asset_job("calibrate", [metrics])],
        resources={"io_manager": TeamIOManager(), "warehouse": "theirs"},
        executor=dg.in_process_executor,
    )
    merged = dg.Definitions.merge(definitions_for("one", "a"), definitions_for("two", "b"), team)
    dg.Definitions.validate_loadable(merged)
    instance.add_dynamic_partitions("a_experiments", ["logs", "more"])
    instance.add_dynamic_partitions("b_experiments", ["logs"])
    for prefix, name in (("a", "logs"), ("a", "more"), ("b", "logs")):
        assert materialize(merged, instance, keys_of(merged, prefix), partition_key=name).success
    materialize(merged, instance, [metrics.key])
    materialize(merged, instance, [answered.key], partition_key="logs")
    assert stored == {"metrics": {"logs": 60, "more": 50}, "answered": 70}
    # "Materialize all" neither trained nor hedged.
    written = Warehouse(Path("two/warehouse")).current("logs")
    assert set(written) == {step.name for step in all_steps() if step.job == "calibrate"}


def test_a_backfill_of_everything_builds_metrics_and_trains_nothing(project, instance):
    """The daemon splits such a backfill into runs. This one has the optional assets alone."""
    make_project(".", logs=embedded(60))
    definitions = definitions_for(".")
    instance.add_dynamic_partitions("experiments", ["logs"])
    everything = keys_of(definitions)
    instance.add_backfill(
        PartitionBackfill("all", BulkActionStatus.REQUESTED, False, {}, 0.0, asset_selection=everything)
    )
    optional = [dg.AssetKey(step.name) for step in all_steps() if step.job != "calibrate"]
    for keys in ([key for key in everything if key not in optional], optional):
        assert materialize(definitions, instance, keys, partition_key="logs", tags={"dagster/backfill": "all"}).success
    written = Warehouse(Path("warehouse")).current("logs")
    assert set(written) == {step.name for step in all_steps() if step.job == "calibrate"}
    assert {key.path[-1] for key in everything if instance.get_latest_materialization_event(key)} == set(written)


def test_an_optional_table_is_built_when_it_is_picked_out_and_metrics_follow(fitted, instance):
    definitions = definitions_for(fitted.root)
    instance.add_dynamic_partitions("experiments", ["logs"])
    hedging = [dg.AssetKey(name) for name in ("hedge_ratings", "hedge_lexicon", "betas", "rewrites")]
    materialize(definitions, instance, hedging, partition_key="logs")
    assert fitted.value("SELECT count(*) FROM metrics WHERE method LIKE 'text_%'")
    assert "logs: fresh" in fitted.ok("status")


def test_each_experiment_has_its_own_checks(project, instance):
    make_project(".", enough=embedded(100), few=embedded(10))
    instance.add_dynamic_partitions("experiments", ["enough", "few"])
    job = definitions_for(".").resolve_job_def("calibrate")
    outcomes = {}
    for name in ("few", "enough"):
        checks = job.execute_in_process(instance=instance, partition_key=name).get_asset_check_evaluations()
        outcomes |= {check.partition: check.passed for check in checks if check.check_name == "has_champion"}
    assert outcomes == {"few": False, "enough": True}


def test_a_rebuild_is_run_config(fitted, instance):
    instance.add_dynamic_partitions("experiments", ["logs"])
    job = definitions_for(fitted.root).resolve_job_def("calibrate")

    def rebuilt(*names):
        config = {"resources": {"calibrant": {"config": {"rebuild": list(names)}}}}
        events = job.execute_in_process(config, instance, "logs").get_asset_materialization_events()
        return [event.asset_key.path[0] for event in events if event.materialization.metadata["rebuilt"].value]

    assert rebuilt("scores") == ["scores"]
    with pytest.raises(dg.Failure, match="Did you mean 'scores'"):
        rebuilt("score")


def in_several_processes():
    definitions = definitions_for(os.environ["CALIBRANT_PROJECT"], "p")
    job = dg.define_asset_job("theirs", [dg.AssetKey(["p", name]) for name in ("examples", "generations", "answers")])
    team = dg.Definitions(jobs=[job], executor=dg.multiprocess_executor)
    return dg.Definitions.merge(definitions, team).resolve_job_def("theirs")


def test_steps_in_their_own_processes_share_one_budget(project, instance, server, monkeypatch):
    """The answers take 10 calls, and judging them would take 10 more."""
    server.reply = lambda body, index: "CORRECT" if "CORRECT" in json.dumps(body) else "a lot"
    doublings(10).write_csv("sums.csv")
    project.configure(
        models={"m": {"engine": "openai", "model": "m", "base_url": server.url}},
        datasets={"sums": {"path": "sums.csv", "methods": [], "judge": {"kind": "llm", "model": "m"}}},
    )
    monkeypatch.setenv("CALIBRANT_PROJECT", str(project.root))
    instance.add_dynamic_partitions("p_experiments", ["sums__m"])
    config = {"resources": {"p_calibrant": {"config": {"budget": {"calls": 14}}}}}
    tags = {"dagster/partition": "sums__m"}
    job = dg.build_reconstructable_job(
        "pipelines.test_deployment", "in_several_processes", reconstructor_working_directory=str(CHECKOUT / "tests")
    )
    with dg.execute_job(job, instance, run_config=config, tags=tags) as result:
        (failure,) = result.get_step_failure_events()
        assert len({event.pid for event in result.get_step_success_events()} - {os.getpid()}) == 2
    assert "The budget (calls: 14) is used up" in failure.step_failure_data.user_failure_data.description
    assert len(server.bodies) == 14


def test_a_step_waits_only_for_the_models_that_it_calls(project):
    doublings(5).write_csv("sums.csv")
    hosted = {name: {"engine": "openai", "model": name, "base_url": "http://127.0.0.1:9/v1"} for name in ("x", "y")}

    def pools(table, **models):
        project.configure(models=models, datasets={"sums": {"path": "sums.csv"}})
        step = next(step for step in all_steps() if step.table is table)
        return [pools_of(step, each) for each in list_experiments(load_project()).experiments.values()]

    local = {"model": "org/local"}
    assert pools(tables.GENERATIONS, **hosted, z=local) == [
        ["calibrant_127_0_0_1_9_x"], ["calibrant_127_0_0_1_9_y"], [GPU_POOL],
    ]  # fmt: skip
    assert pools(tables.EMBEDDINGS, **hosted) == [[], []]
    assert pools(tables.EMBEDDINGS, x=hosted["x"], z=local) == [[GPU_POOL], [GPU_POOL]]


def test_the_gpu_is_held_to_the_runs_end_and_an_endpoint_to_the_steps(tmp_path, instance):
    first, second = (Slots(instance, run_id, Warehouse(tmp_path)) for run_id in ("first", "second"))
    with first.holding([GPU_POOL, "endpoint"], pytest.fail):
        pass
    with second.holding(["endpoint"], pytest.fail):
        pass
    waits = []
    with second.holding([GPU_POOL], lambda message: (waits.append(message), first.close())):
        assert waits == ["Waiting for another run to leave the pool calibrant_gpu."]
