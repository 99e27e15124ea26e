"""Remove training rows, or only their text, from a fitted calibrator without fitting it again."""

from collections.abc import Collection

import numpy as np

from calibrant.calibration.calibrator import CalibratorVersion, ProbabilityModel, TrainingRecord
from calibrant.calibration.inputs import Inputs


def without_text(version: CalibratorVersion) -> CalibratorVersion:
    """Return the calibrator without any training question or answer. Its predictions stay the same."""
    record = version.training_record
    blank = [None] * len(record.example_id)
    return version.model_copy(
        update={
            "training_record": record.model_copy(update={"question": blank, "answer": blank}),
            "inputs": _without_sample_text(version.inputs),
        }
    )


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
    return version.model_copy(
        update={
            "training_record": _without_examples(record, ids),
            "claim_record": _without_examples(version.claim_record, ids) if version.claim_record else None,
            "inputs": inputs,
            "probability_model": _without_neighbors(version.probability_model, ids),
            "published": published,
        }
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
    is_erased = np.array([example_id in ids for example_id in reference.ids])
    blanked = {
        "ids": ["" if erased else example_id for example_id, erased in zip(reference.ids, is_erased, strict=True)],
        "vectors": np.where(is_erased[:, None], np.float32(0), reference.vectors),
        "labels": np.where(is_erased, reference.labels.mean(), reference.labels),
        # A group's code is a hash of its question. Each blank gets one that no row has.
        "groups": np.where(is_erased, -2 - np.arange(len(is_erased)), reference.groups),
    }
    claims = _without_neighbors(model.claims, ids) if model.claims else None
    return model.model_copy(update={"reference": reference.model_copy(update=blanked), "claims": claims})
