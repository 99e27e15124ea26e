import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from calibrant.calibration import neighbors
from calibrant.calibration.ablation import ablate
from calibrant.calibration.baselines import fit_baselines
from calibrant.calibration.calibrator import ProbabilityModel
from calibrant.calibration.classifiers import Trees, logit, sigmoid
from calibrant.calibration.folds import assign_folds, out_of_fold
from calibrant.calibration.learning import fit_signals
from calibrant.calibration.neighbors import Reference
from calibrant.calibration.published import fit_published
from calibrant.calibration.rows import Rows
from calibrant.calibration.saved import restore, save
from calibrant.config import Calibration
from calibrant.metrics.formulas import values
from calibrant.metrics.intervals import measure
from support.rows import blend, chances, fit_with_design, make_rows

recipes = pytest.mark.parametrize(
    "fit", [blend, lambda rows: fit_published(rows, Calibration(), 0)], ids=["ours", "published"]
)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def halves(rows, count):
    first = np.arange(len(rows)) < count
    return rows.where(first), rows.where(~first)


@recipes
def test_questions_alone_find_the_hard_topic_and_survive_saving(random, tmp_path, fit):
    vectors = random.normal(size=(700, 4))
    training, unseen = halves(make_rows(vectors[:, 0] > 0, random.random(700), vectors), 500)
    fitted = fit(training)
    assert values(chances(fitted, unseen), unseen.correct)["auroc"] > 0.95
    save(fitted.probability_model, tmp_path / "saved")
    assert restore(ProbabilityModel, tmp_path / "saved").apply(unseen).equals(fitted.probability_model.apply(unseen))


@recipes
def test_repeated_questions_do_not_leak_random_labels(random, fit):
    group = np.arange(2400) // 3
    labels, vectors = (random.random(800) < 0.5)[group], random.normal(size=(800, 16))[group]
    rows = make_rows(labels, random.random(800)[group], vectors, group, question=[f"word{n} w{n % 97}" for n in group])
    training, unseen = halves(rows, 1800)
    fitted = fit(training)
    for found, part in ((fitted.out_of_fold["probability"].to_numpy(), training), (chances(fitted, unseen), unseen)):
        auroc = measure(found, part.correct, part.frame["group_id"].to_numpy(), True, 0)["auroc"]
        assert auroc.low <= 0.5 <= auroc.high
        assert found.std() < 0.05


def test_a_folds_labels_reach_nothing_that_is_tried_on_it(random):
    words = [f"w{n % 7}" for n in range(120)]
    rows = make_rows(
        random.random(120) < 0.5,
        random.random(120),
        question=words,
        hidden=random.normal(size=(120, 4)).tolist(),
        score_p_true=random.random(120),
    )
    folds = assign_folds(rows, 3, 0)
    flipped = Rows(rows.frame.with_columns(correct=rows.correct ^ (folds == 0)), rows.vectors)

    def nested(each):
        trained = fit_baselines(["probe", "apricot", "p_true_scaled"], each, folds, 0)
        return np.concat(
            [fitted.nested for fitted in (*fit_signals(each, folds, Reference.of(each, 5)), *trained.values())], axis=2
        )

    before, after = nested(rows), nested(flipped)
    assert np.array_equal(before[0], after[0])
    assert not np.array_equal(before[1], after[1])


@recipes
def test_equal_scores_give_the_base_rate(fit):
    rows = make_rows(np.arange(200) % 2 == 0, np.full(200, 0.9), np.ones((200, 4)))
    assert chances(fit(rows), rows) == pytest.approx(np.full(200, 0.5), abs=0.1)


@recipes
def test_one_wrong_answer_is_enough_to_fit(random, fit):
    rows = make_rows(np.arange(30) > 0, random.random(30))
    assert chances(fit(rows), rows).mean() > 0.8


def test_fifty_labels_get_a_simple_sound_fit(random):
    truth = sigmoid(random.normal(0, 1.5, 2050))
    training, unseen = halves(make_rows(random.random(2050) < truth, truth**0.3), 50)
    fitted = blend(training)
    assert not any("trees" in name for name in fitted.cv_losses)
    ours, best = (values(each, unseen.correct) for each in (chances(fitted, unseen), truth[50:]))
    assert ours["auroc"] > best["auroc"] - 0.02
    assert ours["brier"] < best["brier"] + 0.02


def test_the_trained_baselines(random):
    topic, states = random.integers(2, size=390), random.normal(size=(390, 6))
    truth = sigmoid(random.normal(0, 2, 390))
    vectors = np.eye(8)[topic]

    def learn(name, correct):
        rows = make_rows(
            correct, truth, vectors, hidden=states.tolist(), score_p_true=sigmoid(3 * logit(truth)).round(3)
        )
        folds = assign_folds(rows, 3, 0)
        signal, nested = fit_baselines([name], rows, folds, 0)[name]
        return signal, out_of_fold(nested, folds)[:, 0]

    assert values(learn("probe", states[:, 0] > 0)[1], states[:, 0] > 0)["auroc"] > 0.97
    correct = random.random(390) < np.array([0.2, 0.9])[topic]
    accuracies = np.array([correct[topic == each].mean() for each in (0, 1)])
    assert learn("apricot", correct)[1] == pytest.approx(accuracies[topic], abs=0.05)
    assert learn("p_true_scaled", random.random(390) < truth)[0].temperature == pytest.approx(3, abs=0.6)


def biased(random, count):
    """Traffic that is 70% right, of which people label every wrong answer and a fifth of the right ones."""
    correct = random.random(count) < 0.7
    return correct[~correct | (random.random(count) < 0.2)]


def test_weights_undo_a_biased_choice_of_labels(random):
    correct = biased(random, 800)
    rows = make_rows(correct, random.random(len(correct)), weight=np.where(correct, 5.0, 1.0))
    assert correct.mean() < 0.4
    assert chances(blend(rows), rows).mean() == pytest.approx(0.7, abs=0.05)


def test_audited_rows_undo_it_too(random):
    correct = np.concat([np.arange(100) < 70, biased(random, 640)])
    rows = make_rows(correct, random.random(len(correct)), audited=np.arange(len(correct)) < 100)
    assert chances(blend(rows), rows).mean() == pytest.approx(0.7, abs=0.05)


def test_an_ablation_tells_a_useful_score_from_noise(random):
    truth = sigmoid(random.normal(0, 2, 390))
    rows = make_rows(random.random(390) < truth, truth, score_noise=random.random(390))
    design = fit_with_design(rows)[1]
    whole, useful, noise = ablate(design, rows, {"s": ["s"], "noise": ["noise"]})
    assert useful.loss_change_low > 0.05
    assert useful.auroc < 0.6 < whole.auroc
    assert abs(noise.loss_change) < 0.01


def test_search_in_batches_equals_brute_force(random, monkeypatch):
    monkeypatch.setattr(neighbors, "MAX_PAIRS_PER_BATCH", 100)
    group = np.arange(40) // 2
    rows = make_rows(random.random(40) < 0.5, random.random(40), random.normal(size=(40, 8)), group)
    similarity = np.where(group[:, None] == group, -2, rows.vectors @ rows.vectors.T)
    found = neighbors.Reference.of(rows, 5).search(rows.vectors, neighbors.group_codes(rows))
    assert (found.indices == np.argsort(-similarity)[:, :5]).all()


def test_trees_as_arrays_equal_scikit_learns(random):
    features, correct = random.normal(size=(300, 5)).astype(np.float32), random.random(300) < 0.5
    forest = ExtraTreesClassifier(20, min_samples_leaf=5, random_state=0).fit(features, correct)
    boosting = HistGradientBoostingClassifier(max_iter=10).fit(features, correct)
    for ours, theirs in ((Trees.from_forest(forest), forest), (Trees.from_boosting(boosting), boosting)):
        assert sigmoid(ours.logits(features)) == pytest.approx(theirs.predict_proba(features)[:, 1])
