"""Estimate what a run would spend on language models, by rehearsing the steps that call them."""

from contextlib import closing
from dataclasses import dataclass, field

import polars as pl

from calibrant import tables
from calibrant.config import Model
from calibrant.engines.protocol import group_by_prompt
from calibrant.engines.spending import Spent
from calibrant.steps.experiments import Experiment
from calibrant.steps.freshness import stale_tables
from calibrant.steps.graph import steps_of
from calibrant.steps.rehearsal import PlaceholderReplies, RehearsalPool
from calibrant.steps.step import CALIBRATE
from calibrant.store.warehouse import Warehouse
from calibrant.tables.listing import TABLES


@dataclass
class Estimate:
    stale_tables: int = 0
    least: Spent = field(default_factory=Spent)  # if every reply is one token long
    most: Spent = field(default_factory=Spent)  # if every reply runs to its limit
    local_models: list[Model] = field(default_factory=list)  # that would be loaded

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def estimate(experiment: Experiment, retry_failed: bool = False) -> Estimate:
    """Count the calls that the job `calibrate` would make. A prompt's tokens count once for all of its samples."""
    warehouse = Warehouse(experiment.project.warehouse_path)
    stale = stale_tables(experiment, warehouse)
    steps = {step.name: step for step in steps_of(CALIBRATE)}
    paying = [name for name in steps if (retry_failed or name in stale) and steps[name].language_models(experiment)]
    placeholders = PlaceholderReplies()
    frames: dict[str, pl.DataFrame] = {}

    def rehearse(name: str) -> pl.DataFrame:
        """Build a table in memory, after its inputs. One that is fresh or keeps a history is read as it is stored."""
        if name in frames:
            return frames[name]
        if name in paying or (name in stale and not steps[name].keeps_history):
            for table in steps[name].inputs:
                rehearse(table.name)
            context = steps[name].context(experiment, warehouse, model_pool, is_rehearsal=True, unstored=frames)
            frames[name] = steps[name].table.conform(steps[name].build(context))
        else:
            frames[name] = warehouse.read(TABLES[name], experiment.name)
        return frames[name]

    with closing(RehearsalPool(experiment.project, placeholders)) as model_pool:
        if paying:
            first_label = rehearse(tables.EXAMPLES.name)["labels"].list.first().drop_nulls().first()
            placeholders.answer = str(first_label or placeholders.answer)
        for name in paying:
            rehearse(name)

    total = Estimate(len(stale))
    for model, requests in model_pool.unpaid:
        if requests and model.engine != "openai":
            total.local_models.append(model)
        prompt_tokens = sum(group[0].estimated_prompt_tokens for group in group_by_prompt(requests))
        total.least += Spent.for_calls(model, len(requests), prompt_tokens, len(requests))
        total.most += Spent.for_calls(
            model, len(requests), prompt_tokens, sum(request.max_tokens for request in requests)
        )
    return total
