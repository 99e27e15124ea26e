"""Remove training rows from a fitted calibrator, or remove or restore their text, without fitting it again."""

from collections.abc import Collection

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion, Fitted, ProbabilityModel, TrainingRecord
from calibrant.calibration.inputs import SAMPLE_TEXT, Inputs
from calibrant.store.warehouse import Warehouse
from calibrant.tables import ANSWERS, EXAMPLES

SHOWN_CHARS = 300  # of each training question and answer, which `explain` shows as similar rows


def without_text(version: CalibratorVersion) -> CalibratorVersion:
    """Return the calibrator without any training question or answer. Its predictions stay the same."""
    record, inputs = version.training_record, version.inputs
    blank = [None] * len(record.example_id)
    return version.model_copy(
        update={
            "training_record": record.model_copy(update={"question": blank, "answer": blank}),
            "inputs": inputs if inputs.sample_embedding[0] == SAMPLE_TEXT else _without_sample_text(inputs),
        }
    )


def with_text(version: CalibratorVersion, warehouse: Warehouse, experiment: str) -> CalibratorVersion:
    """Return the calibrator with the start of each training question and answer that the warehouse still has."""
    if has_text(version) or not version.shows_text:
        return version
    record = version.training_record
    texts = record.keys
    for table, column in ((EXAMPLES, "question"), (ANSWERS, "answer")):
        parts = (warehouse.read_part(table, experiment, part) for part in warehouse.parts(table, experiment) or [0])
        found = pl.concat(
            part.join(texts, on=table.key, how="semi").select(*table.key, pl.col(column).str.head(SHOWN_CHARS))
            for part in parts
        )
        texts = texts.join(found, on=table.key, how="left", maintain_order="left")
    record = record.model_copy(update=texts.select("question", "answer").to_dict(as_series=False))
    return version.model_copy(update={"training_record": record})


def has_text(version: CalibratorVersion) -> bool:
    return any(version.training_record.question)


def without_rows(version: CalibratorVersion, ids: Collection[str]) -> CalibratorVersion:
    """Return the calibrator without these examples' text, embeddings and labels.

    They are no longer anyone's neighbours. Their small share in the classifiers' weights lasts until the next fit.
    """
    record = version.training_record
    is_kept = np.array([example_id not in ids for example_id in record.example_id])
    inputs = version.inputs
    sample_text, _ = inputs.sample_embedding
    erased_questions = [question for question, kept in zip(record.question, is_kept, strict=True) if not kept]
    if any(question and sample_text.startswith(question) for question in erased_questions):
        inputs = _without_sample_text(inputs)
    published = _without_neighbors(version.published, ids) if version.published else None
    return version.model_copy(update={**dict(_erased(version, ids)), "inputs": inputs, "published": published})


def _erased(fitted: Fitted, ids: Collection[str]) -> Fitted:
    model = fitted.probability_model
    stages = [stage.with_inner(_erased(stage.inner, ids)) if stage.inner else stage for stage in model.stages]
    return Fitted(
        probability_model=_without_neighbors(model, ids).model_copy(update={"stages": stages}),
        training_record=_without_examples(fitted.training_record, ids),
        certificates=fitted.certificates,
    )


def _without_sample_text(inputs: Inputs) -> Inputs:
    _, vector = inputs.sample_embedding
    return inputs.model_copy(update={"sample_embedding": ("", np.zeros_like(vector))})


def _without_examples(record: TrainingRecord, ids: Collection[str]) -> TrainingRecord:
    indices = np.flatnonzero([example_id not in ids for example_id in record.example_id])
    return TrainingRecord(
        example_id=[record.example_id[index] for index in indices],
        answer_index=record.answer_index[indices],
        question=[record.question[index] for index in indices],
        answer=[record.answer[index] for index in indices],
        correct=record.correct[indices],
        out_of_fold={name: values[indices] for name, values in record.out_of_fold.items()},
        signature=None if record.signature is None else record.signature[indices],
    )


def _without_neighbors(model: ProbabilityModel, ids: Collection[str]) -> ProbabilityModel:
    """Blank the examples' entries in the reference set. They keep their places, since a search needs `k` of them."""
    reference = model.reference
    is_erased = np.array([example_id in ids for example_id in reference.ids], bool)
    blanked = {
        "ids": ["" if erased else example_id for example_id, erased in zip(reference.ids, is_erased, strict=True)],
        "vectors": np.where(is_erased[:, None], np.float32(0), reference.vectors),
        "labels": np.where(is_erased, reference.labels.sum() / max(len(is_erased), 1), reference.labels),
        # A group's code is a hash of its question. Each blank gets one that no row has.
        "groups": np.where(is_erased, -2 - np.arange(len(is_erased)), reference.groups),
    }
    return model.model_copy(update={"reference": reference.model_copy(update=blanked)})
