import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import HashingVectorizer

from calibrant.calibration.terms import N_BUCKETS, hash_terms


@pytest.mark.parametrize(("whole", "pattern", "longest"), [(True, r"(?s).+", 1), (False, r"\w+|[^\w\s]", 2)])
@given(texts=st.lists(st.text() | st.text("ab É,\n"), min_size=1))
def test_terms_are_hashed_as_released_calibrators_hashed_them(whole, pattern, longest, texts):
    released = HashingVectorizer(
        token_pattern=pattern, ngram_range=(1, longest), n_features=N_BUCKETS, norm=None, alternate_sign=False
    ).transform(texts)
    ours = hash_terms(texts, whole)
    for part in ("data", "indices", "indptr"):
        assert getattr(ours, part).tolist() == getattr(released, part).tolist()
