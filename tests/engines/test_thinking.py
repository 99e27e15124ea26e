"""Models that reason. A tiny network is steered to write a script, as far as the engine's grammar lets it."""

import json
import re
from contextlib import closing

import polars as pl
import pytest
import torch

import calibrant
from calibrant.config import Model, Settings
from calibrant.config.project import Project
from calibrant.engines import transformers_engine
from calibrant.engines.decoding import extend
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.protocol import OUT_OF_THINKING, Request
from calibrant.errors import CalibrantError
from support.data import shared
from support.networks import save_network, tokenizer

CHAT = "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
THOUGHT = "Is it A? No. Hmm."
HARMONY = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"]
FINAL = "<|channel|>final<|message|>"
# For each: the tokens that it adds, whether they are special, what its template opens a reply with, and its reasoning.
STYLES = {
    "qwen3": (
        ["<think>", "</think>"],
        False,
        "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}",
        f"<think>\n{THOUGHT}\n</think>\n\n",
    ),
    "deepseek_r1": (["<think>", "</think>"], False, "<think>{{ '\\n' }}", f"{THOUGHT}\n</think>\n\n"),
    "markers_as_text": ([], False, "{# </think> #}<think>{{ '\\n' }}", f"{THOUGHT}\n</think>\n\n"),
    "mistral": (["[THINK]", "[/THINK]"], True, "", f"[THINK]{THOUGHT}[/THINK]"),
    "gemma4": (["<|channel>", "<channel|>"], True, "", f"<|channel>thought\n{THOUGHT}<channel|>"),
    "gpt_oss": (HARMONY, True, "", f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant{FINAL}"),
}


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """Gives a model of a style that writes the script. Where its next token is forbidden, it prefers "B"."""

    def model_of(style, script, **settings):
        added, are_special, opening, _ = STYLES[style]
        chat_tokenizer = tokenizer()
        chat_tokenizer.add_tokens(added, special_tokens=are_special)
        chat_tokenizer.chat_template = (
            f"{CHAT}{{% if add_generation_prompt %}}<|im_start|>assistant\n{opening}{{% endif %}}"
        )
        chat_tokenizer.save_pretrained(save_network(tmp_path / style, "llama"))
        tokens = [token for part in re.split("(\n\n)", script) for token in chat_tokenizer.encode(part)]

        def steered(generations, logits, *others):
            logits = torch.zeros_like(logits)
            logits[:, chat_tokenizer.convert_tokens_to_ids("B")] = 2
            for row, generation in enumerate(generations):
                logits[row, next(iter(tokens[len(generation.tokens) :]), chat_tokenizer.eos_token_id)] = 30
            extend(generations, logits, *others)

        monkeypatch.setattr(transformers_engine, "extend", steered)
        return Model(model=str(tmp_path / style), **settings)

    return model_of


def question(max_tokens=40, **fields):
    return Request((("user", "A or B?"),), max_tokens, logprobs=True, alternatives=True, **fields)


def replies(model, *requests):
    found = dict(transformers_engine.TransformersEngine(model).exchange(requests))
    return [found[request] for request in requests]


@pytest.mark.parametrize("style", STYLES)
def test_reasoning_is_free_and_apart_and_only_the_answer_is_constrained(scripted, style):
    model = scripted(style, STYLES[style][3] + "Surely not")
    schema = json.dumps({"type": "object", "properties": {"B": {"const": 1}}, "required": ["B"], "maxProperties": 1})
    free, chosen, filled, cut = replies(
        model, question(), question(pattern="(A|B)"), question(schema=schema), question(5)
    )
    assert (free.reasoning, free.text, "".join(free.tokens)) == (THOUGHT, "Surely not", "Surely not")
    assert (chosen.reasoning, chosen.text, chosen.status, len(chosen.logprobs)) == (THOUGHT, "B", "ok", 1)
    assert {each["token"] for each in chosen.alternatives[0]} == {"A", "B"}
    assert chosen.completion_tokens > 8
    assert (filled.reasoning, json.loads(filled.text)) == (THOUGHT, {"B": 1})
    assert (cut.text, cut.status, cut.reason) == ("", "truncated", OUT_OF_THINKING)


@pytest.mark.parametrize(("style", "script"), [("qwen3", "A"), ("gpt_oss", f"{FINAL}A")])
def test_a_model_may_answer_without_reasoning(scripted, style, script):
    for reply in replies(scripted(style, script), question(), question(pattern="(A|B)")):
        assert (reply.reasoning, reply.text, reply.tokens) == (None, "A", ["A"])


def test_an_argument_of_the_template_turns_reasoning_off(scripted):
    script = STYLES["qwen3"][3] + "A"
    (on,) = replies(scripted("qwen3", script), question(pattern="(A|B)"))
    (off,) = replies(
        scripted("qwen3", script, template_arguments={"enable_thinking": False}), question(pattern="(A|B)")
    )
    assert (on.reasoning, on.text, off.reasoning, off.text) == (THOUGHT, "A", None, "B")
    assert off.prompt_tokens > on.prompt_tokens
    with pytest.raises(CalibrantError, match="chat template"):
        replies(scripted("qwen3", "", template_arguments={"tokenize": True}), question())


def test_a_server_gets_the_templates_arguments(ask, server):
    ask([question()], template_arguments={"enable_thinking": False})
    assert server.bodies[-1]["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("style", "ending"), [("deepseek_r1", "<think>\n</think>\n\nParis"), ("gpt_oss", f"{FINAL}Paris")]
)
def test_a_reply_that_we_begin_is_put_after_the_reasoning(scripted, style, ending):
    chat = transformers_engine.TransformersEngine(scripted(style, ""))._chat
    request = Request((("user", "Where?"), ("assistant", "Paris")), 1, continues=True)
    assert chat._tokenizer.decode(chat.tokens(request)).endswith(ending)


def test_a_local_model_that_runs_out_while_reasoning_is_allowed_more(scripted, tmp_path):
    def ask(model):
        with closing(ModelPool(Project(tmp_path, Settings()))) as pool:
            return next(pool.client(model).ask([question(3)], ""))

    thinker = ask(scripted("deepseek_r1", STYLES["deepseek_r1"][3] + "A", max_model_len=200))
    assert (thinker.text, thinker.status, thinker.extra_tokens) == ("A", "ok", 100)
    talker = ask(scripted("qwen3", "Let me think about that for a while"))
    assert (talker.status, talker.extra_tokens) == ("truncated", None)


def test_a_runs_reasoning_becomes_scores(scripted, project):
    model = scripted("deepseek_r1", STYLES["deepseek_r1"][3] + "Lima", thinking_tokens=30)
    (project.root / "questions.csv").write_text("question,gold\nPeru's capital?,Lima\n")
    project.configure(
        models={"r1": model.model_dump()}, datasets={"facts": {"path": "questions.csv"}}, methods=["log_probability"]
    )
    project.ok("run")
    assert project.sql("SELECT answer, correct FROM answers") == [{"answer": "Lima", "correct": True}]
    scores = dict(map(dict.values, project.sql("SELECT method, score FROM scores")))
    assert scores == {
        "log_probability": pytest.approx(1),
        "reasoning_length": -len(THOUGHT),
        "second_thoughts": -1,
    }


def test_real_reasoning_tells_right_from_wrong_and_its_absence_is_flagged(project):
    rows = pl.read_parquet(shared("reasoning/mmlu__r1-distill-70b.parquet")).filter(split="train").head(300)
    calibrator = calibrant.fit(rows.select("question", "correct", "split", answer="response"))
    aurocs = calibrator.metrics.filter(pl.col("slice").is_null(), metric="auroc", split="train")
    assert aurocs.filter(pl.col("method").is_in(["reasoning_length", "second_thoughts"]))["value"].min() > 0.6
    bare = calibrator.predict({"question": "Why?", "answer": "B"})
    assert bare["missing_scores"].item() == "reasoning_length, second_thoughts"
