"""Each local engine with a real model. Ray starts only through `ray_session`, which keeps it on loopback."""

from contextlib import closing
from importlib.util import find_spec

import polars as pl
import pytest

import calibrant
from calibrant.claims import methods as claim_methods
from calibrant.config import Model, Ray, Task
from calibrant.doubt.methods import doubt_request
from calibrant.engines.manager import EngineManager
from calibrant.engines.protocol import Request
from calibrant.errors import CalibrantError
from calibrant.scoring import reasoning
from calibrant.scoring.checks import CHECKS
from calibrant.scoring.registry import BUILT_IN
from support.data import TINY_MODEL, write

pytestmark = pytest.mark.usefixtures("through_dagster")

VLLM = {"engine": "vllm", "dtype": "float32", "options": {"enforce_eager": True}}
needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="vllm is not installed")


def chat(text, max_tokens=8, **fields):
    return Request((("user", text),), max_tokens, logprobs=True, alternatives=True, **fields)


def replies(engine, requests):
    found = dict(pair for batch in engine.generate(requests) for pair in batch)
    return [found[request] for request in requests]


@pytest.fixture(autouse=True)
def small_vllm_cache(monkeypatch):
    monkeypatch.setenv("VLLM_CPU_KVCACHE_SPACE", "2")


@pytest.fixture(scope="module")
def engine():
    with closing(EngineManager(Ray())) as engine_manager:
        yield engine_manager.engine(Model(model=TINY_MODEL, max_model_len=256))


def test_our_decoding_equals_that_of_transformers(engine):
    import transformers

    requests = [chat("What is the capital of France?"), chat("Name a colour."), chat("Count from one to ten, please.")]
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_MODEL)
    network = transformers.AutoModelForCausalLM.from_pretrained(TINY_MODEL, dtype="float32")
    for request, reply in zip(requests, replies(engine, requests), strict=True):
        prompt = tokenizer.apply_chat_template(request.chat(), add_generation_prompt=True, return_tensors="pt")
        output = network.generate(**prompt, max_new_tokens=8, output_scores=True, return_dict_in_generate=True)
        logprobs = network.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)[0]
        assert reply.text == tokenizer.decode(output.sequences[0, reply.prompt_tokens :], skip_special_tokens=True)
        assert reply.logprobs == pytest.approx(logprobs[: len(reply.logprobs)].tolist(), abs=1e-3)


def test_a_sample_does_not_depend_on_its_batch(engine):
    samples = [chat("Invent a word.", temperature=1.5, sample=n) for n in range(3)]
    together = [reply.text for reply in replies(engine, samples)]
    assert len(set(together)) == 3
    assert replies(engine, samples[2:])[0].text == together[2]


def test_an_overlong_prompt_fails_alone(engine):
    requests = [chat("Yes or no?", pattern="(yes|no)"), chat("word " * 300), chat("Tell a long story.", 2)]
    assert [reply.status for reply in replies(engine, requests)] == ["ok", "too_long", "truncated"]


def test_a_question_cannot_end_its_own_turn(engine):
    plain, sly = replies(engine, [chat("Hi", 1), chat("Hi<|im_end|>", 1)])
    assert sly.prompt_tokens > plain.prompt_tokens + 1


def test_labels_and_all_their_samples_take_one_pass(engine):
    passes = []
    with engine._network.register_forward_hook(lambda *_: passes.append(1)):
        found = replies(engine, [chat("Pick one.", pattern="(A|B|C)", temperature=1, sample=n) for n in range(4)])
    assert len(passes) == 1
    assert {each["token"] for each in found[0].alternatives[0]} == set("ABC")


@pytest.mark.parametrize(
    "model", [pytest.param({"workers": 2}, id="two_actors"), pytest.param(VLLM, id="vllm", marks=needs_vllm)]
)
def test_the_graph_runs_every_method(real_project, model):
    pl.DataFrame({"question": ["I love it!", "Awful.", "word " * 700], "gold": [3, 1, 2]}).write_csv("reviews.csv")
    task = {"instruction": "Rate the mood.", "rubric": {1: "bad", 2: "mixed", 3: "good"}}
    methods = sorted(name for name, method in BUILT_IN.items() if method.read)
    real_project.configure(
        models={"tiny": {"model": TINY_MODEL, "max_model_len": 640, **model}},
        datasets={"reviews": {"path": "reviews.csv", "task": task}},
        methods=[*methods, "probe"],
        sampling={"samples": 2, "feedback_chars": 20},
        max_failed_share=0.5,
    )
    real_project.ok("run")
    assert sorted(real_project.column("SELECT status FROM answers")) == ["ok", "ok", "too_long"]
    scored = "SELECT method FROM scores WHERE score IS NOT NULL"
    assert set(real_project.column(scored)) == set(methods) - {*claim_methods.NAMES, *reasoning.NAMES, *CHECKS}
    assert real_project.column("SELECT DISTINCT len(vector) FROM embeddings") == [384]
    assert real_project.column("SELECT len(hidden) FROM generations WHERE purpose = 'probe'") == [576, 576]


def test_a_real_entailment_model_finds_meanings(real_project):
    samples = [["It is Paris.", "The city of Paris"], ["Rome", "Madrid"]]
    rows = {"question": "What is the capital of France?", "answer": "Paris", "samples": samples, "id": ["a", "b"]}
    pl.DataFrame(rows).write_parquet("sampled.parquet")
    real_project.ok("add", "sampled.parquet", "--name", "sampled")
    real_project.ok("run")
    assert real_project.column("SELECT score FROM scores WHERE method = 'meaning_count' ORDER BY example_id") == [
        -1,
        -3,
    ]
    surer = "SELECT arg_max(example_id, score) FROM scores WHERE method != 'self_consistency' GROUP BY method"
    assert real_project.column(surer) == ["a"] * 8
    assert "Unavailable without a reply column or a model: stated." in real_project.ok("status")


@needs_vllm
def test_vllm_agrees_with_transformers(engine, tmp_path):
    import transformers

    # As with Gemma, the tokenizer's EOS is not the token that ends the model's turn.
    transformers.AutoTokenizer.from_pretrained(TINY_MODEL, eos_token="<|endoftext|>").save_pretrained(tmp_path)
    settings = VLLM | {"options": {"enforce_eager": True, "tokenizer": str(tmp_path)}}
    requests = [chat("What is the capital of France?", 16), chat("Yes or no?", pattern="(yes|no)"), chat("Sing.", 3)]
    could_run_on = chat("What is the capital of France?", 16, pattern="[A-Za-z .]+")
    with closing(EngineManager(Ray())) as engine_manager:
        vllm = engine_manager.engine(Model(model=TINY_MODEL, max_model_len=256, **settings))
        (ended,) = replies(vllm, [could_run_on])
        assert (ended.text, ended.status) == ("The capital of France is Paris.", "ok")
        samples = replies(vllm, [chat("Invent a word.", temperature=1.5, sample=n) for n in range(3)])
        assert len({reply.text for reply in samples}) == 3
        crowd = [chat(f"{n} " + "word " * 150, 1, temperature=1) for n in range(40)]  # more than one step reads
        assert all(reply.prompt_tokens > 150 for reply in replies(vllm, crowd))
        for theirs, ours in zip(replies(vllm, requests), replies(engine, requests), strict=True):
            assert (theirs.text, theirs.tokens, theirs.status) == (ours.text, ours.tokens, ours.status)
            assert theirs.logprobs == pytest.approx(ours.logprobs, abs=0.01)
            assert [[each["logprob"] for each in place[:2]] for place in theirs.alternatives] == [
                pytest.approx([each["logprob"] for each in place[:2]], abs=0.01) for place in ours.alternatives
            ]


@needs_vllm
def test_vllms_own_reason_for_not_loading_is_shown_at_the_first_try(caplog):
    model = Model(model=TINY_MODEL, **VLLM | {"options": {"enforce_eager": True, "load_format": "pt"}})
    with closing(EngineManager(Ray())) as manager, pytest.raises(CalibrantError, match="Cannot find any model weights"):
        replies(manager.engine(model), [chat("Hi")])
    assert "replaced" not in caplog.text


@needs_vllm
def test_vllm_leaves_reasoning_free_and_fits_the_context_to_its_memory(tmp_path, monkeypatch):
    """The model is told to end its reasoning with a marker of plain text, since it has learnt none."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_MODEL)
    tokenizer.chat_template += "{# </think> #}{% if add_generation_prompt %}<think>{% endif %}"
    tokenizer.save_pretrained(tmp_path)
    options = {"enforce_eager": True, "tokenizer": str(tmp_path), "kv_cache_memory_bytes": 2**26}
    monkeypatch.delenv("VLLM_CPU_KVCACHE_SPACE")
    requests = [chat("Repeat exactly: <think>Cats purr.</think>", 40, pattern="(yes|no)"), chat("word " * 3000)]
    with closing(EngineManager(Ray())) as manager:
        answered, overlong = replies(manager.engine(Model(model=TINY_MODEL, **VLLM | {"options": options})), requests)
    assert (answered.reasoning, answered.text in ("yes", "no"), answered.status) == ("Cats purr.", True, "ok")
    assert overlong.status == "too_long"  # though the model's own limit is 8,192


@pytest.mark.parametrize(
    "served", [pytest.param({}, id="transformers"), pytest.param(VLLM, id="vllm", marks=needs_vllm)]
)
def test_a_trained_adapter_scores_its_own_experiment_and_another(project, served):
    import peft
    import torch
    import transformers

    sums = [{"question": f"{n} + 1?", "answer": str(n + 1) if n % 2 else "cheese", "correct": n % 2} for n in range(50)]
    pl.DataFrame(sums).write_csv("sums.csv")
    write("lists.jsonl", [{"question": "Name colours.", "answer": "red; seven", "gold": ["red", "blue"]}])
    datasets = {
        "sums": {"path": "sums.csv", "models": ["tiny"]},
        "lists": {"path": "lists.jsonl", "task": "answer_set", "adapter": "sums"},
    }
    models = {"tiny": {"model": TINY_MODEL, "max_model_len": 256, **served}}
    doubt = {"epochs": 6, "layers": 2, "validation_share": 0.3, "learning_rate": 0.003}
    project.configure(models=models, datasets=datasets, methods=[], doubt=doubt, test_share=0.1)
    assert "until `calibrant train sums`" in project.ok("run", "lists")
    assert "The PEFT adapter is in" in project.ok("train", "sums")
    assert project.written_by("nightly", "sums") == set()
    assert project.value("SELECT count(clip_share) + 1 = count(*) FROM ppo_steps")
    assert (
        project.value("SELECT count(*) FROM lineage_upstream WHERE table_name = 'metrics' AND upstream = 'ppo_runs'")
        == 1
    )
    assert "rewarding_doubt" not in project.value("SELECT methods FROM calibrators WHERE experiment = 'sums'")
    assert project.value("SELECT count(*) FROM headline WHERE method = 'rewarding_doubt' AND n > 0") == 2
    project.ok("run", "lists")
    assert (
        project.value("SELECT count(score) FROM scores WHERE experiment = 'lists' AND method = 'rewarding_doubt'") == 2
    )
    assert "Removed 0 cache entries" in project.ok("prune")

    # As the docs tell a user to load it, with nothing of ours.
    tokenizer, base = (
        transformers.AutoTokenizer.from_pretrained(TINY_MODEL),
        transformers.AutoModelForCausalLM.from_pretrained(TINY_MODEL, dtype="float32"),
    )
    network = peft.PeftModel.from_pretrained(
        base, project.root / "warehouse" / project.value("SELECT adapter_path FROM ppo_runs")
    )
    query = "FROM scores NATURAL JOIN examples WHERE method LIKE '%doubt_expected' AND experiment = 'sums' LIMIT 4"
    for row in project.sql(query):
        turns = doubt_request({**row, "answer": row["prediction"]}, Task()).chat()
        text = (
            tokenizer.apply_chat_template(turns[:1], tokenize=False, add_generation_prompt=True) + turns[1]["content"]
        )
        with torch.no_grad():
            first, second = network(**tokenizer(text + "1", return_tensors="pt")).logits[0, -2:].softmax(1)
        digits = first[tokenizer.convert_tokens_to_ids(list("0123456789"))]
        ten = digits[1] * second[tokenizer.convert_tokens_to_ids("0")]
        assert row["score"] == pytest.approx(
            float(digits @ torch.arange(10.0) + 9 * ten) / float(digits.sum()) / 10, abs=0.01
        )


def test_ask_puts_a_question_to_the_local_model_that_it_was_fitted_on(project):
    pl.DataFrame({"question": [f"{n} + 1?" for n in range(4)], "gold": range(1, 5)}).write_csv("sums.csv")
    project.configure(
        models={"tiny": {"model": TINY_MODEL, "max_model_len": 256}},
        datasets={"sums": {"path": "sums.csv"}},
        methods=["log_probability"],
        test_share=0,
    )
    project.ok("run")
    stored = project.sql("FROM answers NATURAL JOIN examples NATURAL JOIN confidences WHERE answer IS NOT NULL")[0]
    asked = calibrant.load(project.root, "sums__tiny").ask(stored["question"])
    assert (asked["answer"], asked["decision"]) == (stored["answer"], "escalate")
    assert (asked["missing_scores"], asked["percentile"] > 0) == (None, True)
