"""Rewarding Doubt: the objectives on a toy problem, and whole jobs on a small network with random weights."""

import json
import math
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import fields, replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import polars as pl
import pytest
import torch
import transformers
from accelerate import Accelerator

from calibrant.config import Doubt
from calibrant.doubt import loading, running
from calibrant.doubt.job import ADAPTER, CHECKPOINT, PLAN, RESULT, ROWS, Plan
from calibrant.doubt.launching import run_here, run_on_ray
from calibrant.doubt.objectives import Batch, Outputs, exact_loss, ppo_loss, roll_out
from calibrant.doubt.policy import Policy
from calibrant.doubt.reward import rewards, stated
from calibrant.doubt.training import Rows, begin, train
from calibrant.errors import CalibrantError
from support.data import write
from support.networks import ARCHITECTURES, save_network, tokenizer

DIGITS = [[digit] for digit in range(10)]
CHANCES = torch.tensor([0.1, 0.3, 0.5, 0.8, 0.9])


def make_plan(model="none", **settings):
    chosen = Doubt(**settings).model_dump(include={field.name for field in fields(Plan)})
    return Plan(str(model), None, {}, [*DIGITS, [1, 0]], 10, **chosen)


class Toy(torch.nn.Module):
    """A table of logits for each group of answers."""

    def __init__(self, groups):
        super().__init__()
        self.groups = groups
        self.logits = torch.nn.Parameter(torch.zeros(len(CHANCES), 11))
        self.value_head = torch.nn.Parameter(torch.zeros(len(CHANCES), 2))

    def forward(self, rows):
        return Outputs(
            self.logits[self.groups[rows]].log_softmax(1), torch.zeros(1), self.value_head[self.groups[rows]]
        )


def toy_problem():
    groups = torch.arange(len(CHANCES)).repeat_interleave(100)
    return Toy(groups), (torch.arange(500) % 100 + 0.5) / 100 < CHANCES[groups]


def test_the_reward_is_the_authors():
    right, wrong = rewards(torch.tensor([True, False]), 10).tolist()
    span = math.log(0.999) - math.log(0.001) / 2
    assert right[10] == pytest.approx(12.5)
    assert wrong[7] == pytest.approx(10 * (math.log(0.3) - math.log(0.001) / 2) / span)
    assert wrong[10] == pytest.approx(-10.003, abs=0.001)


@pytest.mark.parametrize("settings", [{"objective": "exact"}, {}, {"value_sees_label": False, "samples": 16}])
def test_each_group_learns_its_own_chance(settings):
    policy, correct = toy_problem()
    plan, places = make_plan(epochs=60, batch_size=100, learning_rate=0.1, **settings), list(range(500))
    rows = Rows(correct, policy(places).log_chances.detach(), places, places, 5)
    steps = list(train(policy, rows, plan, begin(policy, plan), Accelerator(cpu=True)))
    assert stated(policy.logits).tolist() == pytest.approx(CHANCES.tolist())
    assert steps[-1]["validation_ece"] == pytest.approx(0, abs=1e-6)


def test_ppos_gradient_is_the_exact_one_in_expectation():
    policy, correct = toy_problem()
    torch.manual_seed(0)
    for weight in policy.parameters():
        torch.nn.init.normal_(weight)
    plan, places = make_plan(samples=4096), list(range(500))
    batch = Batch(correct, rewards(correct, 10), torch.randn(500, 11).log_softmax(1), kl_weight=0.7)
    outputs = policy(places)
    (exact,) = torch.autograd.grad(exact_loss(outputs, batch, plan)[0], policy.logits, retain_graph=True)
    rollout = roll_out(outputs, batch, plan, torch.Generator().manual_seed(0), whiten=False)
    (sampled,) = torch.autograd.grad(ppo_loss(outputs, batch, rollout, plan)[0], policy.logits)
    assert (sampled - exact).norm() < 0.03 * exact.norm()


def test_a_ratio_past_the_clip_earns_no_more():
    policy, correct = toy_problem()
    plan, batch = make_plan(samples=1), Batch(correct[:1], rewards(correct[:1], 10), torch.zeros(1, 11), 0)
    rollout = roll_out(policy([0]), batch, plan, torch.Generator().manual_seed(0))
    rollout = replace(rollout, logprobs=rollout.logprobs - 1, advantages=torch.ones(1, 1))
    loss, figures = ppo_loss(policy([0]), batch, rollout, plan)
    assert figures["clip_share"] == 1
    assert not torch.autograd.grad(loss, policy.logits)[0].any()


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2}
    folder = tmp_path_factory.mktemp("network")
    transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=40, initializer_range=0.2, **sizes)
    ).save_pretrained(folder)
    return folder


def prompts(count):
    return [[20, 21, 22, *[23 + n % 7] * (1 + n % 4), 30 + n % 2] for n in range(count)]


def make_job(folder, network, **settings):
    folder.mkdir()
    plan = make_plan(
        network, **{"layers": 2, "epochs": 8, "batch_size": 8, "precision": "float32", "learning_rate": 0.01} | settings
    )
    (folder / PLAN).write_text(json.dumps(vars(plan)))
    marks = {"correct": [n % 2 == 0 for n in range(100)], "is_validation": [n >= 80 for n in range(100)]}
    pl.DataFrame({"tokens": prompts(100), **marks}).write_parquet(folder / ROWS)
    return folder


# What each architecture allows: packing, and skipping the frozen layers.
SHORTCUTS = dict.fromkeys(ARCHITECTURES, (True, True)) | {
    "qwen3_5_text": (False, True),
    "mistral": (False, True),
    "gemma3_text": (False, True),
    "gemma4_text": (True, False),
}


@pytest.mark.parametrize(
    ("architecture", "settings", "ten", "shortcuts"),
    [
        *((name, {}, [1, 0], shortcuts) for name, shortcuts in SHORTCUTS.items()),
        ("llama", {}, [10], (True, True)),
        ("llama", {"cache_gb": 0}, [1, 0], (True, False)),
        ("llama", {"layers": "all", "gradient_checkpointing": True}, [1, 0], (True, False)),
        ("qwen3_5_text", {"gradient_checkpointing": True}, [10], (False, True)),
    ],
)
def test_the_shortcuts_change_no_chance_and_no_gradient(tmp_path, architecture, settings, ten, shortcuts):
    network = save_network(tmp_path, architecture, vocabulary_size=40)
    plan = make_plan(network, **{"layers": 2, "precision": "float32", "tokens_per_pass": 20} | settings)
    plan = replace(plan, action_tokens=[*DIGITS, ten])
    fast, plain = (loading.load_network(plan, torch.device("cpu")) for _ in range(2))
    policy = Policy(fast, prompts(9), plan)
    list(policy.reference())
    assert (policy.is_packed, policy.skips_layers) == shortcuts
    for each in (fast, plain):
        torch.manual_seed(1)
        for weight in (weight for weight in each.parameters() if weight.requires_grad):
            torch.nn.init.normal_(weight, std=0.1)

    def chance_of_ten(prompt):
        steps = plain(input_ids=torch.tensor([prompt + ten])).logits[0, len(prompt) - 1 : -1].log_softmax(1)
        return steps[range(len(ten)), ten].sum()

    packed = policy([7, 2, 5, 0])
    ours, theirs = (
        packed.log_chances[:, 10] + packed.log_well_formed,
        torch.stack([chance_of_ten(prompts(9)[n]) for n in (7, 2, 5, 0)]),
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    (ours.sum() + theirs.sum()).backward()
    for one, other in zip(fast.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(one.grad, other.grad, atol=1e-3, rtol=1e-3)


def test_a_leak_that_the_config_does_not_show_is_caught_by_the_trial(tmp_path, monkeypatch):
    monkeypatch.setattr("calibrant.doubt.policy.can_pack", lambda *_: True)
    plan = make_plan(save_network(tmp_path, "qwen3_5_text", vocabulary_size=40), precision="float32")
    assert not Policy(loading.load_network(plan, torch.device("cpu")), prompts(9), plan).is_packed


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_job_learns_and_its_saved_adapter_says_the_same(tmp_path, architecture):
    network = save_network(tmp_path / "network", architecture, vocabulary_size=40)
    job = make_job(tmp_path / "job", network, epochs=3, objective="exact")
    running.main(job)
    result = json.loads((job / RESULT).read_text())
    assert result["best"]["validation_brier"] < result["steps"][0]["validation_brier"] - 0.05
    adapted = transformers.AutoModelForCausalLM.from_pretrained(network)
    adapted.load_adapter(str(job / ADAPTER))
    with torch.no_grad():
        said = stated(Policy(adapted, prompts(100), Plan.read(job))(range(80, 100)).log_chances)
    brier = ((said - (torch.arange(20) % 2 == 0).double()) ** 2).mean()
    assert brier == pytest.approx(result["best"]["validation_brier"])


def test_an_architecture_that_training_does_not_know_is_named(tmp_path):
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, vocab_size=40)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    with pytest.raises(CalibrantError, match=r"architecture .* gpt2"):
        loading.load_network(make_plan(tmp_path), torch.device("cpu"))


def test_a_job_that_is_killed_and_resumed_on_ray_ends_with_the_same_weights(network, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    whole = make_job(tmp_path / "whole", network)
    broken = shutil.copytree(whole, tmp_path / "broken")
    list(run_here(whole))
    with subprocess.Popen([sys.executable, "-m", running.__name__, broken], stdout=subprocess.PIPE) as job:
        next(line for line in job.stdout if b'"step": 23' in line)
        job.kill()
    assert (broken / CHECKPOINT).exists()
    resumed = [event["done"] for event in run_on_ray(broken, None) if event["stage"] == "Training"]
    assert resumed[0] > 20
    for name in (f"{ADAPTER}/adapter_model.safetensors", RESULT):
        assert (broken / name).read_bytes() == (whole / name).read_bytes()
    result = json.loads((whole / RESULT).read_text())
    assert result["best"]["validation_auroc"] == 1


def test_two_processes_train_one_adapter(network, tmp_path):
    job = make_job(tmp_path / "job", network, processes=2, objective="exact")
    assert list(run_here(job))[-1]["total"] == 8 * 5
    assert json.loads((job / RESULT).read_text())["best"]["validation_auroc"] > 0.85


def test_too_little_memory_is_told_plainly(network, tmp_path, monkeypatch, capsys):
    job = make_job(tmp_path / "job", network)
    with monkeypatch.context() as patch:
        patch.setattr(loading.psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
        with pytest.raises(CalibrantError, match=r"GiB of memory.*4bit"):
            loading.load_network(Plan.read(job), torch.device("cpu"))
    monkeypatch.setattr(Policy, "forward", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(SystemExit):
        running.main(job)
    assert "ran out of memory" in capsys.readouterr().out


def test_recorded_answers_have_no_model_to_train(fitted):
    assert "no model to train" in fitted.fails("train", "logs")
    assert "Did you mean 'epochs'" in fitted.fails("train", "logs", "--set", "epoch=2")


@pytest.mark.parametrize(("briers", "kept"), [([0.4, 0.15, 0.16, 0.17], 3), ([0.4, 0.15, 0.16, 0.2], 2)])
def test_a_later_checkpoint_is_kept_unless_it_is_clearly_worse(briers, kept):
    policy, _ = toy_problem()
    progress = begin(policy, make_plan())
    for step, brier in enumerate(briers):
        policy.logits.data.fill_(step)
        progress.record({"step": step, "validation_brier": brier, "brier_noise": 0.025})
    progress.take_best()
    assert progress.best["step"] == policy.logits[0, 0] == kept


def test_the_preset_yields_to_a_key_that_is_set():
    paper = Doubt(preset="paper", epochs=3)
    assert (paper.learning_rate, paper.passes, paper.batch_size, paper.epochs) == (1e-5, 4, 8, 3)


def test_each_of_a_questions_several_answers_is_trained_on(project, tmp_path):
    tokenizer().save_pretrained(network := save_network(tmp_path / "network", "llama"))
    rows = [
        {"question": f"Colours of flag {n}?", "answer": "red; seven; blue", "gold": ["red", "blue"]} for n in range(40)
    ]
    write("flags.jsonl", rows)
    dataset = {"path": "flags.jsonl", "task": "answer_set", "models": ["tiny"]}
    doubt = {"epochs": 1, "layers": 2, "validation_share": 0.3}
    project.configure(
        models={"tiny": {"model": network}}, datasets={"flags": dataset}, methods=[], doubt=doubt, test_share=0
    )
    project.ok("train", "flags")
    (run,) = project.sql("FROM ppo_runs")
    assert (run["training_rows"] + run["validation_rows"], json.loads(run["settings"])["reward_scale"]) == (120, 5)
    given = pl.read_parquet((project.root / "warehouse" / run["adapter_path"]).with_name(ROWS))
    last_words = [text.split()[-1] for text in tokenizer().batch_decode(given["tokens"].to_list())]
    assert set(zip(last_words, given["correct"], strict=True)) == {("red", True), ("seven", False), ("blue", True)}
    assert project.value("SELECT count(*) FROM scores WHERE method = 'rewarding_doubt'") == 120


@pytest.mark.parametrize(("gpus", "wanted"), [(None, {"num_cpus": 4}), (True, {"num_gpus": 2})])
def test_a_cluster_that_grows_from_no_gpus_is_asked_for_them(tmp_path, monkeypatch, gpus, wanted):
    ray = MagicMock()
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 4}}]
    monkeypatch.setattr("calibrant.doubt.launching.ray_session", lambda _: nullcontext(ray))
    monkeypatch.setenv("HF_TOKEN", "for gated models")
    list(run_on_ray(make_job(tmp_path / "job", "none", processes=2), "a stand-in", gpus))
    options = ray.remote.return_value.options
    options.assert_called_once_with(**wanted, max_retries=0)
    assert options.return_value.remote.call_args.args[1] == {"HF_TOKEN": "for gated models"}
