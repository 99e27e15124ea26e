"""The steps that call models: a question is answered, its answer judged and scored, and its text embedded."""

from dataclasses import dataclass

import polars as pl

from calibrant.calibration.rows import embed
from calibrant.experiments import Experiment
from calibrant.judging.extraction import extract_answers
from calibrant.judging.judges import judge_answers
from calibrant.scoring.generation import generate
from calibrant.scoring.method import Evidence
from calibrant.scoring.scores import score_answers
from calibrant.tools import Tools


@dataclass(frozen=True)
class Asking:
    """Each method gives the rows of the table of its name, from that table's inputs."""

    experiment: Experiment
    tools: Tools

    def generations(self, examples: pl.DataFrame) -> pl.DataFrame:
        experiment = self.experiment
        methods = experiment.select_methods(examples).from_model
        ask = self.tools.client(experiment.model).ask if experiment.model else None
        return generate(examples, methods, experiment.dataset.task, experiment.project.settings.sampling, ask)

    def answers(self, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
        return judge_answers(extract_answers(examples, generations), examples, self.tools.bench(self.experiment.judge))

    def scores(
        self, examples: pl.DataFrame, generations: pl.DataFrame, answers: pl.DataFrame, label_scores: pl.DataFrame
    ) -> pl.DataFrame:
        experiment, settings = self.experiment, self.experiment.project.settings
        models = self.tools.encoder(settings.encoder), self.tools.entailer(settings.nli)
        evidence = Evidence(answers.join(examples, on="example_id"), generations, label_scores, *models)
        bench = self.tools.bench(experiment.judge)
        return score_answers(evidence, experiment.select_methods(examples), experiment.dataset, bench)

    def embeddings(self, examples: pl.DataFrame) -> pl.DataFrame:
        return embed(examples, self.tools.encoder(self.experiment.project.settings.encoder).encode)
