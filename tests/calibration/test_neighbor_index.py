"""The approximate index, against the full search."""

import numpy as np
import pytest

from calibrant.calibration.neighbors import Reference
from calibrant.calibration.saved import restore, save

SIZE = 4000


@pytest.fixture(scope="module")
def full():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(40, 32))[random.integers(40, size=SIZE)] + 0.7 * random.normal(size=(SIZE, 32))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    labels = random.integers(2, size=SIZE).astype(np.float32)
    return Reference(ids=list(map(str, range(SIZE))), groups=np.arange(SIZE), labels=labels, vectors=vectors, k=20)


@pytest.fixture
def indexed(full, monkeypatch):
    assert full.indexed().index is None
    monkeypatch.setattr("calibrant.calibration.neighbors.MIN_INDEXED", SIZE)
    return full.indexed()


@pytest.mark.parametrize("groups", [np.arange(SIZE), np.arange(SIZE) % 5, np.arange(SIZE) % 2])
def test_it_finds_nearly_all_the_true_neighbors_and_none_of_a_questions_own_group(full, indexed, groups):
    true, found = (each.model_copy(update={"groups": groups}).search(full.vectors, groups) for each in (full, indexed))
    assert np.mean(true.indices == found.indices) > 0.99
    assert not (groups[found.indices] == groups[:, None]).any()


def test_a_question_whose_cells_hold_too_few_others_is_searched_in_full(full, indexed):
    groups = full.groups.copy()
    groups[np.argsort(-full.vectors @ full.vectors[0])[:100]] = -5
    true, found = (
        each.model_copy(update={"groups": groups}).search(full.vectors[:1], groups[:1]) for each in (full, indexed)
    )
    assert (true.indices == found.indices).all()


def test_a_service_finds_for_one_row_what_the_pipeline_found_for_all(indexed, tmp_path):
    together = indexed.search(indexed.vectors, indexed.groups)
    save(indexed, tmp_path / "saved")
    loaded = restore(Reference, tmp_path / "saved")
    assert loaded.index
    for row in range(0, SIZE, 100):
        alone = loaded.search(indexed.vectors[[row]], indexed.groups[[row]])
        assert (alone.indices == together.indices[row]).all()
        assert (alone.similarities == together.similarities[row]).all()
