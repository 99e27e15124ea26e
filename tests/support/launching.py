"""A stand-in for Dagster's executor, whose record-keeping takes longer than the steps do on a test's few rows."""

from calibrant.operations.repair import repair_tables
from calibrant.pipelines.launching import Launcher
from calibrant.steps.building import Builder
from calibrant.steps.experiments import list_experiments
from calibrant.steps.graph import steps_of
from calibrant.steps.links import build_linked
from calibrant.steps.step import CALIBRATE
from calibrant.store.warehouse import Warehouse


class DirectLauncher:
    """Builds and checks the steps of `calibrate` one by one. Any other job, and publishing, go through Dagster."""

    def __init__(self, project, model_pool, *others):
        self._project, self._model_pool, self._others = project, model_pool, others

    def run(self, experiment, rebuild=(), only=(), job=CALIBRATE, settings=None):
        if job != CALIBRATE or settings or self._project.settings.publish:
            Launcher(self._project, self._model_pool, *self._others).run(experiment, rebuild, only, job, settings)
            return
        warehouse = Warehouse(self._project.warehouse_path)
        builder = Builder(list_experiments(self._project).find(experiment), warehouse, self._model_pool, "direct")
        repair_tables(builder.experiment, warehouse)
        steps = [step for step in steps_of(job) if not only or step.table in only]
        build_linked(builder, steps)
        with warehouse.lock(experiment):
            for step in steps:
                if step.table in rebuild or not builder.is_fresh(step):
                    builder.build(step, from_scratch=step.table in rebuild)
                for check in step.checks:
                    step.run_check(check, warehouse, experiment)
