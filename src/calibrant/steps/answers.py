"""The steps that call models: a question is answered, its answer judged and scored, and its text embedded."""

from dataclasses import dataclass

import polars as pl

from calibrant.calibration.rows import embed
from calibrant.engines.model_pool import ModelPool
from calibrant.judging.extraction import extract_answers
from calibrant.judging.judges import JudgeRunner, judge_answers
from calibrant.scoring.generation import generate
from calibrant.scoring.method import MethodInputs
from calibrant.scoring.scores import score_answers
from calibrant.steps.experiments import Experiment


@dataclass(frozen=True)
class Asking:
    """Each method gives the rows of the table of its name, from that table's inputs."""

    experiment: Experiment
    model_pool: ModelPool

    def generations(self, examples: pl.DataFrame) -> pl.DataFrame:
        experiment = self.experiment
        methods = experiment.select_methods(examples).from_model
        ask = self.model_pool.client(experiment.model).ask if experiment.model else None
        return generate(examples, methods, experiment.dataset.task, experiment.project.settings.sampling, ask)

    def answers(self, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
        return judge_answers(
            extract_answers(examples, generations),
            examples,
            JudgeRunner.from_pool(self.experiment.judge, self.model_pool),
        )

    def scores(
        self, examples: pl.DataFrame, generations: pl.DataFrame, answers: pl.DataFrame, label_scores: pl.DataFrame
    ) -> pl.DataFrame:
        experiment, settings = self.experiment, self.experiment.project.settings
        models = self.model_pool.encoder(settings.encoder), self.model_pool.nli_model(settings.nli)
        evidence = MethodInputs(answers.join(examples, on="example_id"), generations, label_scores, *models)
        judge_runner = JudgeRunner.from_pool(experiment.judge, self.model_pool)
        return score_answers(evidence, experiment.select_methods(examples), experiment.dataset, judge_runner)

    def embeddings(self, examples: pl.DataFrame) -> pl.DataFrame:
        return embed(examples, self.model_pool.encoder(self.experiment.project.settings.encoder).encode)
