"""What a run would spend on a model, without calling it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from calibrant.config import Model
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.protocol import Reply, Request, by_prompt
from calibrant.engines.spending import Spent
from calibrant.judging.extraction import extract_answers
from calibrant.judging.judges import JudgeRunner, judge_answers
from calibrant.scoring.generation import generate
from calibrant.steps.experiments import Experiment


@dataclass
class Estimate:
    """Prompts are measured roughly, and count once for all their samples."""

    least: Spent = Spent()  # noqa: RUF009  # if every reply is one token long
    most: Spent = Spent()  # noqa: RUF009  # if every reply runs to its limit

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.least + other.least, self.most + other.most)


def estimate(experiment: Experiment, model_pool: ModelPool) -> Estimate:
    """The calls of the answering model, and of a judge that is a language model."""
    total, judge, examples = Estimate(), experiment.judge, experiment.read().examples
    # Stands in for an answer that is not known yet, so that the calls about it can be counted.
    unknown = Reply(str(examples["labels"].list.first().drop_nulls().first() or "?"), logprobs=[])

    def count(model: Model, requests: Iterable[Request], _title: str) -> Iterator[Reply]:
        replies, unpaid = model_pool.client(model).peek(requests)
        read = sum(group[0].rough_tokens for group in by_prompt(unpaid))
        total.least += Spent.on(model, len(unpaid), read, len(unpaid))
        total.most += Spent.on(model, len(unpaid), read, sum(request.max_tokens for request in unpaid))
        return (reply or unknown for reply in replies)

    methods, sampling = experiment.select_methods(examples).from_model, experiment.project.settings.sampling
    ask = partial(count, experiment.model) if experiment.model else None
    generations = generate(examples, methods, experiment.dataset.task, sampling, ask)
    if isinstance(judge.model, Model):
        judge_runner = replace(JudgeRunner.from_pool(judge, model_pool), ask=partial(count, judge.model))
        judge_answers(extract_answers(examples, generations), examples, judge_runner)
    return total
