"""The language model and the encoder of a run."""

from collections.abc import Iterator
from contextlib import closing

import dagster as dg

from calibrant.engines.model_pool import ModelPool


@dg.resource(required_resource_keys={"experiment"}, description="Models, each loaded when first needed.")
def model_pool_resource(context: dg.InitResourceContext) -> Iterator[ModelPool]:
    with closing(ModelPool(context.resources.experiment.project)) as model_pool:
        yield model_pool
