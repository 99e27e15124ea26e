"""Each confidence method against values worked out by hand, or by another route."""

import json
import math
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm, logm

from calibrant.config import Dataset, Model, Sampling, Settings
from calibrant.engines.nli import NliModel, _CrossEncoder, say_expected_time
from calibrant.engines.protocol import Reply
from calibrant.scoring import spectra
from calibrant.scoring.batch import ANSWERER, Batch, LanguageModel, Models, Spec
from calibrant.scoring.path import path_steps
from calibrant.scoring.selection import select_methods
from calibrant.tables import EXAMPLES
from support.doubles import FirstWordNli, WordEncoder

RATING = {"kind": "ordinal", "labels": list("01234"), "gold": ["3"]}
CHANCES = dict(zip("01234", (0, 0.05, 0.1, 0.3, 0.05), strict=True))
GRAPH = ["meaning_count", "laplacian_eigv", "degree", "eccentricity", "kernel_entropy"]


def scores(methods, model=None, samples=3, nli_model=None, **fields):
    """The rows of `scores` for one question, by method. `model` gives a request's reply."""

    def ask(requests, _title):
        return [Reply(reply) if isinstance(reply, str) else reply for reply in map(model, requests)]

    row = {"example_id": "1", "question": "Q?", "kind": "short_answer", **fields}
    tables = {EXAMPLES.name: pl.DataFrame([row], EXAMPLES.schema)}
    selection = select_methods(tables[EXAMPLES.name], methods, model and Model(model="m"))
    roles = {ANSWERER: LanguageModel(Model(model="m"), ask)} if model else {}
    spec = Spec(Dataset(path=""), Sampling(samples=samples), selection)
    batch = Batch(spec, Models(WordEncoder(), nli_model or FirstWordNli(), roles), lambda table: tables[table.name])
    for name in ("generations", "answers", "label_scores", "claim_signals", "scores"):
        tables[name] = path_steps()[name].compute(batch)
    return {row["method"]: row for row in tables["scores"].to_dicts()}


def values(methods, *arguments, **fields):
    found = scores(methods, *arguments, **fields)
    return [found[method]["score"] for method in methods]


def spelled(*places):
    """A reply from the chances of the tokens at each place. The first at each is the one chosen."""
    tokens = [next(iter(place)) for place in places]
    alternatives = [[{"token": token, "logprob": math.log(p)} for token, p in place.items()] for place in places]
    logprobs = [each[0]["logprob"] for each in alternatives]
    return Reply("".join(tokens), tokens, logprobs, 10, len(tokens), alternatives=alternatives)


def test_token_probabilities():
    reply = spelled({"Par": 0.5, " par": 0.25, "Ly": 0.25}, {"is": 0.8, "ma": 0.2})
    names = ["log_probability", "sequence_probability", "min_token_probability", "token_entropy", "margin"]
    expected = [0.632456, 0.4, 0.5, -(1.039721 + 0.500402) / 2, 0.75 - 0.25]
    assert values(names, lambda request: reply) == pytest.approx(expected, abs=1e-5)


def test_a_labels_margin_is_over_another_label_and_skips_the_lead_in():
    reply = spelled({"Answer:": 0.1}, {" B": 0.5, " The": 0.3, " A": 0.15})
    choice = {"kind": "multiple_choice", "labels": ["A", "B"], "options": ["x", "y"]}
    assert values(["margin", "log_probability"], lambda request: reply, **choice) == pytest.approx([0.35, 0.5])


def test_a_reply_without_log_probabilities_has_reasons():
    found = scores(["log_probability", "margin"], lambda request: "Paris")
    assert {(row["score"], row["reason"]) for row in found.values()} == {
        (None, "the reply came without log-probabilities")
    }


@pytest.mark.parametrize(
    ("verdict", "score", "calls"),
    [
        (spelled({"True": 0.5, " true": 0.1, "False": 0.2, "Maybe": 0.2}), 0.75, 1),
        (spelled({"**": 0.9}, {"False": 0.9}), 0.1, 1),
        (spelled({"The": 0.9}, {" end": 0.9}), None, 1),
        (Reply("True"), 0.7, 2),
    ],
)
def test_p_true(verdict, score, calls):
    def model(request):
        return verdict if "True or False" in request.messages[-1][1] else "0.7"

    row = scores(["p_true"], model, recorded_answer="Paris")["p_true"]
    assert (row["score"], row["calls"]) == (pytest.approx(score), calls)


@pytest.mark.parametrize(
    ("method", "reply", "score"),
    [
        ("stated_few_shot", "Probability: 0.35", 0.35),
        ("stated_cot", '{"reasoning": "my confidence: 10% at first", "probability": 0.8}', 0.8),
        ("stated_debate", '```json\n{"argument_for": "1 or 2", "Confidence": "85%"}\n```', 0.85),
        ("stated_reflection", "It was 1969, I think.\n**Probability:** 0,6", 0.6),
        ("stated_cot", "It was in year 1.", None),
        ("stated_cot", Reply('{"reasoning": "a probability of 0.9 is too', status="truncated"), None),
    ],
)
def test_stated_forms(method, reply, score):
    assert values([method], lambda request: reply, recorded_answer="Paris") == [score]


@pytest.mark.parametrize("names", [("mcs", "mcs_c"), ("mcs_r", "mcs_rc"), ("mcs_debate", "mcs_debate_c")])
def test_one_call_gives_the_raw_normalised_and_weighted_forms(names):
    asked = set()

    def model(request):
        asked.add(request)
        return json.dumps(CHANCES if names[0] == "mcs" else {k: {"probability": p} for k, p in CHANCES.items()})

    methods = [names[0], f"{names[0]}_normalized", names[1]]
    found = scores(methods, model, recorded_answer="2", **RATING)
    assert [found[name]["score"] for name in methods] == pytest.approx([0.3, 0.6, 0.78333], abs=1e-5)
    assert [found[name]["answer_score"] for name in methods] == pytest.approx([0.1, 0.2, 0.58333], abs=1e-5)
    assert {(row["prediction"], row["prediction_correct"]) for row in found.values()} == {("3", True)}
    assert len(asked) == 1


def test_recorded_probabilities_need_no_model():
    given = {"recorded_answer": "3", "recorded_probabilities": CHANCES, **RATING}
    assert values(["mcs", "mcs_normalized", "mcs_c"], **given) == pytest.approx([0.3, 0.6, 0.78333], abs=1e-5)


@pytest.mark.parametrize(("answer", "answer_score"), [("lyon.", 0.2), ("Nice", 0)])
def test_top_k_is_judged_on_its_own_best_guess(answer, answer_score):
    reply = json.dumps({"guesses": [{"guess": "Lyon", "probability": 0.2}, {"guess": "Paris", "probability": "70%"}]})
    for row in scores(["top_2", "top_4"], lambda request: reply, recorded_answer=answer, gold=["paris"]).values():
        assert (row["score"], row["prediction"], row["prediction_correct"]) == (0.7, "Paris", True)
        assert row["answer_score"] == answer_score


def test_the_sampling_family_shares_each_distinct_pair():
    """Four texts in two meanings, of three and one. The double entails with 0.8 and contradicts with 0.1 within one."""
    nli_model = FirstWordNli()
    names = ["self_consistency", "non_contradiction", "semantic_entropy", *GRAPH]
    found = values(
        names, nli_model=nli_model, recorded_answer="Paris", recorded_samples=["paris.", "Paris city", "Rome"]
    )
    similarity = np.array([[1, 1, 0.8, 0], [1, 1, 0.8, 0], [0.8, 0.8, 1, 0], [0, 0, 0, 1]])
    walk = np.linalg.eigvals(similarity / similarity.sum(1, keepdims=True)).real
    laplacian = 2 * np.array([[2, -1, -1, 0], [-1, 2, -1, 0], [-1, -1, 2, 0], [0, 0, 0, 0]])
    kernel = expm(-0.3 * laplacian) / np.trace(expm(-0.3 * laplacian))
    # The eigenvectors below 0.9 are the square roots of each meaning's degrees, scaled to unit length.
    places = np.array([[2.8, 2.8, 2.6, 0], [0, 0, 0, 8.2]]).T ** 0.5 / 8.2**0.5
    expected = [1 / 3, (1 + 0.9 + 0) / 3, -0.562335, -2, -walk.clip(0).sum(), 9.2 / 16 - 1]
    expected += [-np.linalg.norm(places - places.mean(0)), np.trace(kernel @ logm(kernel)).real]
    assert found == pytest.approx(expected, abs=1e-5)
    assert len(nli_model.pairs) == len(set(nli_model.pairs)) == 4  # "Paris city" stands to Rome as Paris does
    assert ("Q? Paris", "Q? Rome") in nli_model.pairs


def test_entailment_one_way_is_another_meaning():
    class OneWay:
        def relate(self, pairs):
            return np.eye(3)[[0 if hypothesis in premise else 1 for premise, hypothesis in pairs]]

    given = {"recorded_answer": "Paris Texas", "recorded_samples": ["Paris", "Paris"]}
    assert values(["meaning_count"], nli_model=OneWay(), **given) == [-2]


def test_likelihoods_weight_meanings_in_log_space():
    def model(request):
        text, logprob = [("Paris", -1000), ("Paris city", -1000), ("Rome", -1000 + math.log(2))][request.sample]
        return Reply(text, [text], [logprob])

    assert values(["semantic_entropy_weighted"], model) == pytest.approx([-math.log(2)])


def test_embedding_agreement_is_a_mean_cosine():
    vectors = WordEncoder().encode(["red apple", "red pear"])
    given = {"recorded_answer": "red apple", "recorded_samples": ["red apple", "red pear", ""]}
    assert values(["embedding_agreement"], **given) == pytest.approx([(1 + vectors[0] @ vectors[1] + 0) / 3])


def test_blanks_earn_no_agreement():
    names = ["self_consistency", "embedding_agreement", "non_contradiction", "semantic_entropy"]
    assert values(names, recorded_answer="Paris", recorded_samples=[""] * 3) == pytest.approx([0, 0, 0, -math.log(4)])
    assert values(names, recorded_answer="", recorded_samples=[""] * 3) == [None] * 4


def test_labels_need_no_entailment_model():
    nli_model = FirstWordNli()
    given = {"recorded_answer": "3", "recorded_samples": ["3", "Rating: 3", "1"], **RATING}
    assert values(["meaning_count", "degree"], nli_model=nli_model, **given) == [-2, -6 / 16]
    assert not nli_model.pairs


@pytest.mark.parametrize(("count", "reason"), [(1, "fewer than 2"), (101, "limit of 100")])
def test_too_few_or_too_many_samples(count, reason):
    row = scores(["degree"], recorded_answer="a", recorded_samples=[*map(str, range(count))])["degree"]
    assert row["score"] is None
    assert reason in row["reason"]


@given(st.lists(st.integers(0, 4), min_size=2, max_size=12))
def test_eigv_counts_clean_clusters(clusters):
    similarity = np.equal.outer(clusters, clusters).astype(float)
    assert spectra.eigv(similarity) == pytest.approx(len(set(clusters)))


@given(
    st.recursive(
        st.none() | st.floats() | st.text(max_size=4),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from(["guesses", "guess", "probability", "0", "1"]), inner, max_size=2)
        ),
        max_leaves=5,
    )
)
def test_any_json_reply_gives_a_score_or_a_reason(document):
    task = {"kind": "classification", "labels": ["0", "1"], "recorded_answer": "0"}
    for row in scores(["mcs", "top_2", "stated_cot"], lambda request: json.dumps(document), **task).values():
        assert bool(row["reason"]) if row["score"] is None else 0 <= row["score"] <= 1


def test_a_long_nli_step_says_its_time_and_the_remedy(caplog, monkeypatch):
    clock = iter([0, 3.2])  # for the 32 pairs that are timed
    monkeypatch.setattr("calibrant.engines.nli.time", SimpleNamespace(perf_counter=lambda: next(clock)))
    say_expected_time(FirstWordNli(), [("Q? a", "Q? b")] * 3300, "Set methods.")
    assert "about 6 min for 3,300 pairs of texts. Set methods." in caplog.text


def test_the_converted_nli_model_agrees_with_pytorch():
    premise = "The museum, which opened in 1911, is closed on Mondays."
    pairs = [(premise, claim) for claim in ("It opened in 1911.", "It is open every day.", "Entry is free.")]
    converted = NliModel(Settings().nli).relate(pairs)
    assert converted.argmax(axis=1).tolist() == [0, 2, 1]
    assert converted == pytest.approx(_CrossEncoder(Settings().nli).relate(pairs), abs=0.05)
