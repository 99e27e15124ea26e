"""RALC: its formulas, its lexicon, what a rewrite may not do, and the whole job."""

import json
import re
import runpy

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import calibrant
from calibrant.config import Hedging, Task
from calibrant.engines.protocol import Reply
from calibrant.errors import CalibrantError
from calibrant.hedging.betas import cdfs, fit_beta, wasserstein
from calibrant.hedging.distributions import faithfulness_divergence, measure_betas
from calibrant.hedging.fidelity import describe_change
from calibrant.hedging.lexicon import shipped_file, shipped_lexicon
from calibrant.hedging.own_hedges import read_own_hedges
from calibrant.hedging.phrases import HedgeFinder, hedge_answer
from calibrant.hedging.readers import lexicon_reader
from calibrant.hedging.retrieval import retrieve
from calibrant.hedging.rewriting import Rewriter
from calibrant.tables import EXAMPLES
from support.data import CHECKOUT, doublings, recorded, shared, write
from support.doubles import FirstWordNli
from support.server import last_turn

LEXICON = shipped_lexicon()
FINDER = HedgeFinder(LEXICON["hedge"])
PARAMETERS = st.floats(0.3, 100)


def betas(*pairs):
    return pl.DataFrame(pairs, {"alpha": float, "beta": float}, orient="row")


@pytest.mark.parametrize(
    ("alpha", "beta", "expected"),
    [
        (1, 1, [0.386294] * 2),
        (8, 2, [0.120324, 1.804697]),
        (9, 1, [0.053605, 3.736168]),
        (90, 10, [0.055360, 4.417583]),
    ],
)
def test_faithfulness_divergence_if_right_and_if_wrong(alpha, beta, expected):
    found = faithfulness_divergence(np.full(2, alpha), np.full(2, beta), np.array([True, False]))
    assert found == pytest.approx(expected, abs=1e-6)


def test_generalised_ece_agrees_with_integration():
    random = np.random.default_rng(0)
    alpha, beta, correct = random.uniform(1, 9, 6), random.uniform(1, 9, 6), random.random(6) < 0.5

    def gap(share):
        return ((correct - share) * stats.beta.pdf(share, alpha, beta)).mean()

    expected = sum(abs(integrate.quad(gap, low / 10, (low + 1) / 10)[0]) for low in range(10))
    assert measure_betas(alpha, beta, correct, np.arange(6), np.ones(6), 0)["generalised_ece"].value == pytest.approx(
        expected
    )


@given(PARAMETERS, PARAMETERS, PARAMETERS, PARAMETERS)
def test_the_wasserstein_distance_agrees_with_integration(a, b, c, d):
    shares = np.linspace(0, 1, 20_001)
    expected = integrate.trapezoid(abs(stats.beta.cdf(shares, a, b) - stats.beta.cdf(shares, c, d)), shares)
    assert wasserstein(*cdfs(betas((a, b), (c, d)))) == pytest.approx(expected, abs=0.002)


@given(st.lists(st.sampled_from([0.0, 1.0, 0.7, None]) | st.floats(0, 1), min_size=1, max_size=6))
def test_any_ratings_give_a_finite_beta_or_none(ratings):
    alpha, beta = pl.DataFrame({"r": ratings}, {"r": float}).select(**fit_beta(pl.col("r"))).row(0)
    if rated := [rating for rating in ratings if rating is not None]:
        assert alpha / (alpha + beta) == pytest.approx(np.mean(rated), abs=0.0051)
        assert np.isfinite(faithfulness_divergence(np.full(2, alpha), np.full(2, beta), np.array([True, False]))).all()
    else:
        assert (alpha, beta) == (None, None)


def test_the_lexicon_covers_the_range_and_holds_up_on_phrases_left_out(monkeypatch):
    assert LEXICON["source"].value_counts(sort=True).rows() == [("model-labelled", 160), ("people", 19)]
    assert pl.Series([0.0, *LEXICON["mean"].sort(), 1.0]).diff().max() < 0.05
    script, survey = runpy.run_path(CHECKOUT / "benchmarks/lexicon.py"), shipped_file("survey.csv")
    assert np.mean([*script["left_out_errors"](survey).values()]) <= 0.08
    assert script["survey_betas"](pl.read_parquet(shared("recorded/capphrase.parquet"))).rows() == survey.rows()


def test_retrieval_heeds_the_spread_as_well_as_the_mean():
    sharp, vague = (LEXICON["hedge"].gather(places) for places in retrieve(betas((93, 93), (2.5, 3.5)), LEXICON))
    assert ("about even" in sharp, "about even" in vague, "may" in vague) == (True, False, True)


@pytest.mark.parametrize(
    "answer", ["Paris", "in May 1954", "no", "A", "-3.5", "?!", "It will not fly. Ask Bo, perhaps"]
)
def test_every_template_keeps_its_answer_and_reads_as_its_hedge(answer):
    texts = [hedge_answer(frame, answer) for frame in LEXICON["frame"]]
    assert all(answer in text for text in texts)
    rows = pl.DataFrame({"text": texts, "original": answer, "question": "Who will win?"})
    assert lexicon_reader(LEXICON)(rows).equals(LEXICON.select("alpha", "beta"))
    if answer != "?!":
        assert {describe_change(text, answer, "Q", FINDER) for text in texts} == {None}


@pytest.mark.parametrize(
    ("answer", "text", "is_kept"),
    [
        ("Paris", "The capital of France is probably Paris.", True),
        ("Paris", "I’m not sure that it is Paris.", True),
        ("Paris", "It is probably Lyon.", False),
        ("Paris", "It is probably not Paris.", False),
        ("Paris", "It likely isn't Paris.", False),
        ("Paris", "Perhaps Paris or lyon.", False),
        ("Paris", "Perhaps Paris, Texas.", False),
        ("1954", "It was likely after 1954.", False),
        ("5", "It is likely -5.", False),
        ("5", "It is likely 5.5.", False),
        ("5", "It is likely 5 million.", False),
        ("5", "I am 70% sure it is 5.", False),
        ("true", "It is likely false that it is true.", False),
        ("A", "It is a fair bet that it is B.", False),
        ("B", "It is likely B and A.", False),
        ("not guilty", "He is probably guilty.", False),
        (
            "In the last round of the contest Ann beat Bob by 3 points.",
            "In the last round of the contest, Ann probably beat Bob by 3 points.",
            True,
        ),
        (
            "In the last round of the contest Ann beat Bob by 3 points.",
            "In the last round of the contest, Bob probably beat Ann by 3 points.",
            False,
        ),
        (
            "In the last round of the contest the price of the shares rose.",
            "In the last round of the contest the price of the shares probably fell.",
            False,
        ),
    ],
)
def test_a_rewrite_must_give_the_same_answer(answer, text, is_kept):
    assert (describe_change(text, answer, "What is the capital of France?", FINDER) is None) == is_kept


@pytest.mark.parametrize(
    "content", ["hedge,rating\nI reckon,0.7\nLikely,0.8\n", "Survey\n\nHEDGE;Rating\nI  reckon;70\n\nlikely;80%\n"]
)
def test_a_file_of_hedges_as_people_save_it(tmp_path, content):
    write(tmp_path / "h.csv", content)
    assert read_own_hedges(tmp_path, "h.csv").rows() == [("I reckon", None, 0.7), ("likely", None, 0.8)]


def test_a_blank_rating_and_a_hard_space_are_no_mistake(tmp_path):
    write(tmp_path / "h.csv", "hedge,rating,frame\nI reckon,NaN,I\N{NO-BREAK SPACE}reckon {claim}.\nI reckon,0.7,\n")
    assert read_own_hedges(tmp_path, "h.csv").rows() == [
        ("I reckon", "I reckon {claim}.", None),
        ("I reckon", None, 0.7),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("hedge,rating\na,0.7\nb,70", "others are percentages"),
        ("hedge,rating\na,7", "outside 0 to 1"),
        ("hedge,frame\nreckon,I reckon so", "must hold its hedge and {claim}"),
        ("phrase,rating\na,1", "no hedge column"),
    ],
)
def test_a_bad_file_of_hedges_is_explained(tmp_path, content, cause):
    write(tmp_path / "h.csv", content)
    with pytest.raises(CalibrantError, match=re.escape(cause)):
        read_own_hedges(tmp_path, "h.csv")


def figure(project, method, metric, experiment="logs"):
    where = f"experiment = '{experiment}' AND method = '{method}' AND metric = '{metric}' AND split = 'test'"
    return project.value(f"SELECT value FROM metrics WHERE {where} AND slice IS NULL")


def test_without_any_model_a_template_words_the_calibrators_confidence(fitted):
    write("own.csv", "hedge,rating,frame\nI reckon,70,I reckon {claim}.\nI reckon,80,\nunheard of,,\n")
    recorded(40, seed=3).write_csv("other.csv")
    datasets = {"logs": {"path": "logs.csv"}, "other": {"path": "other.csv", "platt_from": "logs"}}
    fitted.configure(datasets=datasets, hedging={"hedges": "own.csv", "compare": ["stated"]})
    assert "until they have a rating or a rater: unheard of" in fitted.ok("hedge", "logs")
    assert fitted.sql("SELECT source, mean FROM hedge_lexicon WHERE hedge = 'I reckon'") == [
        {"source": "people", "mean": 0.75}
    ]
    assert figure(fitted, "text_template", "auroc") == pytest.approx(figure(fitted, "calibrated", "auroc"), abs=0.01)
    before, after = (figure(fitted, f"{stage}_stated", "faithfulness_divergence") for stage in ("beta", "scaled"))
    assert after < before / 4
    assert fitted.written_by("hedge", "logs") == set()

    new = recorded(5, seed=9).with_columns(answer=pl.Series(["Paris", "", "in May", "=1+1", "Paris"]))
    new.write_csv("new.csv")
    fitted.ok("predict", "logs", "new.csv", "--output", "out.parquet", "--hedge")
    served = calibrant.load(fitted.root, "logs").hedge(new)
    assert served["hedged"].to_list() == pl.read_parquet("out.parquet")["hedged"].to_list()
    assert served["hedged"].str.contains(new["answer"], literal=True).to_list() == [True, None, True, True, True]

    fitted.configure(datasets=datasets, hedging={"signal": "stated"})
    fitted.ok("hedge", "other")
    matrix = {row["experiment"]: row for row in fitted.sql("FROM transfer_matrix WHERE fitted_on = 'logs'")}
    for name in ("ece", "brier", "faithfulness_divergence"):
        assert matrix["other"][name] == pytest.approx(figure(fitted, "scaled_stated", name, "other"), abs=1e-5)


def test_the_closed_loop_keeps_retries_or_falls_back(project, server, monkeypatch):
    def reply(body, index):
        text = last_turn(body)
        if body["model"] == "mute":
            return "Hard to tell."
        if body["model"] == "rater":
            sentence = json.loads(re.search(r"Text: (.*)", text)[1])
            found = FINDER.find(sentence) or ["(no hedge)"]
            return str(round(100 * LEXICON.filter(hedge=found[0])["mean"].item()))
        number = int(re.search(r"(?:answer is|twice) (\d+)", text)[1]) // 2
        if number % 4 == 3 or "one of these" not in text:
            return "It is probably 12345."
        if number % 4 == 2 or (number % 4 == 1 and "Try again" not in text):
            return f"It is virtually impossible that it is {2 * number}."
        return hedge_answer(LEXICON.filter(hedge=re.search(r'"(.*?)"', text)[1])["frame"].item(), str(2 * number))

    server.reply = reply
    monkeypatch.setattr("calibrant.engines.nli._load", lambda name: FirstWordNli())
    rows = doublings(12).with_columns(answer=pl.col("gold").cast(str), score_stated=0.7)
    rows.with_columns(samples=pl.concat_list("answer", "answer", "answer", pl.lit("7777"))).write_parquet("d.parquet")
    editor, rater, mute = (
        {"engine": "openai", "model": name, "base_url": server.url} for name in ("editor", "rater", "mute")
    )
    hedging = {
        "editor": editor,
        "raters": [rater, mute],
        "ratings": 2,
        "sentences": 1,
        "strategies": ["ralc", "direct", "hedged_qa"],
    }
    hedging |= {"signal": "stated", "platt": False, "compare": ["linguistic", "semantic", "token"]}
    project.configure(datasets={"d": {"path": "d.parquet", "methods": ["stated"]}}, hedging=hedging)
    said = project.ok("hedge", "d")
    assert ("rater mute is too weak" in said, "rater rater is too weak" in said) == (True, False)
    assert project.value("SELECT bool_and(reason IS NOT NULL) FROM hedge_ratings WHERE rater = 'mute'")
    paths = project.sql("SELECT path, reason FROM rewrites WHERE strategy = 'ralc' ORDER BY original::INT LIMIT 4")
    assert [tuple(row.values()) for row in paths] == [
        ("editor", None),
        ("retry", None),
        ("template", "it sounds too unsure"),
        ("template", "the answer is not there"),
    ]
    assert project.column("SELECT DISTINCT path FROM rewrites WHERE strategy != 'ralc'") == ["unchanged"]
    assert project.value("SELECT count(*) FROM rewrites WHERE rewritten LIKE '% ' || original || '.'") == 36
    assert project.sql("SELECT DISTINCT alpha, beta FROM betas WHERE signal = 'semantic'") == [{"alpha": 3, "beta": 1}]
    assert "log-probabilities" in project.value("SELECT DISTINCT reason FROM betas WHERE signal = 'token'")
    assert "Removed 0 cache entries" in project.ok("prune")


CLOSING = "Answer in one short sentence that names one of A, B, and hedge as much as you are unsure."
QUESTION = "Which city?\nA. Paris\nB. Rome"
SHOTS = [{"question": "Which sea?", "answer": "B"}]


@pytest.mark.parametrize(
    ("task", "turns"),
    [
        ({}, [f"A map.\n\n{QUESTION}"]),
        ({"max_tokens": 5}, [f"A map.\n\n{QUESTION}"]),
        ({"prompt": "Quiz: {{ question }} ({{ options | join('/') }})"}, ["Quiz: Which city? (Paris/Rome)"]),
        ({"instruction": "Use the map."}, [f"A map.\n\nUse the map.\n\n{QUESTION}"]),
        ({"instruction": "Use the map.", "prompt": "{{ question }} {{ instruction }}"}, ["Which city? Use the map."]),
        ({"examples": SHOTS}, ["Which sea?", "B", f"A map.\n\n{QUESTION}"]),
        (
            {"examples": SHOTS, "instruction": "Use the map."},
            ["Use the map.\n\nWhich sea?", "B", f"A map.\n\n{QUESTION}"],
        ),
        ({"examples": SHOTS, "instruction": "Unused.", "prompt": "{{ question }}"}, ["Which sea?", "B", "Which city?"]),
    ],
)
def test_hedged_qa_words_the_question_as_the_task_does(task, turns):
    requests = []

    def editor(asked, _title):
        requests.extend(asked)
        return [Reply("It is probably A.") for _ in asked]

    example = {"example_id": "1", "kind": "multiple_choice", "question": "Which city?", "context": "A map."}
    example |= {"labels": ["A", "B"], "options": ["Paris", "Rome"], "instruction": task.get("instruction")}
    answers = pl.DataFrame([example], EXAMPLES.schema).with_columns(
        answer_index=0, answer=pl.lit("A"), status=pl.lit("ok"), alpha=7.0, beta=3.0
    )
    rewriter = Rewriter(LEXICON, Hedging(), lexicon_reader(LEXICON), editor, Task(**task))
    assert rewriter.rewrite(answers, "hedged_qa")["rewritten"].item() == "It is probably A."
    assert [content for _, content in requests[0].messages] == [*turns[:-1], f"{turns[-1]}\n\n{CLOSING}"]


def test_the_job_gives_hedged_qa_the_datasets_task(project, server):
    server.reply = lambda body, index: "It is probably Paris."
    write("d.csv", "question,answer,gold,score_stated\nWhich city?,Paris,Paris,0.7\n")
    editor = {"engine": "openai", "model": "editor", "base_url": server.url}
    hedging = {"editor": editor, "strategies": ["hedged_qa"], "signal": "stated", "platt": False}
    project.configure(datasets={"d": {"path": "d.csv", "task": {"prompt": "Quiz: {{ question }}"}}}, hedging=hedging)
    project.ok("hedge", "d")
    (body,) = server.bodies
    assert last_turn(body).startswith("Quiz: Which city?\n\nAnswer in one short sentence")
