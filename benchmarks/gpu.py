"""Check the engines and training on a GPU against the CPU, and time them beside plain loops.

Usage: python benchmarks/gpu.py [--rehearse]

It needs only torch, transformers, peft, accelerate and pyarrow, no network, and 20 GB of temporary disk. The networks
have the shapes of Llama 3.2 1B and Llama 3.1 8B, with random weights. vLLM is timed too where it is installed.
--rehearse runs the same code on the CPU with tiny shapes.
"""

import argparse
import gc
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from types import SimpleNamespace

os.environ["HF_HUB_OFFLINE"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "src"))  # Calibrant need not be installed

import torch
import transformers
from accelerate import Accelerator
from plain_training import left_padded, plain_loop
from tokenizers import Tokenizer, models, pre_tokenizers

from calibrant.doubt.conditioning import level_inputs
from calibrant.doubt.job import Plan
from calibrant.doubt.loading import load_network
from calibrant.doubt.policy import Policy
from calibrant.doubt.training import Rows, begin, train
from calibrant.engines.local import DEFAULT_BATCH_SIZE
from calibrant.engines.protocol import Request
from calibrant.engines.ray_session import PRIVATE_VLLM
from calibrant.engines.transformers_engine import TransformersEngine
from calibrant.engines.vllm_engine import VllmEngine

CPU = torch.device("cpu")
SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
SHAPES = {
    "small": (512, 64, 128, 6, 2, 1),
    "1B": (128_256, 2048, 8192, 16, 32, 8),
    "8B": (128_256, 4096, 14_336, 32, 32, 8),
}
# The defaults of the settings `doubt`, which only pydantic could read here.
DOUBT = {
    "objective": "ppo", "seed": 0, "epochs": 4, "batch_size": 16, "learning_rate": 3e-3, "passes": 2, "samples": 1024,
    "clip": 0.2, "value_clip": 0.2, "value_weight": 0.1, "value_sees_label": True, "kl": 0.05, "kl_target": 6,
    "entropy": 1.0, "level_inputs": True, "rank": 8, "layers": 4, "precision": "auto", "gradient_checkpointing": False,
    "processes": 1, "tokens_per_pass": 512, "cache_gb": 8,
}  # fmt: skip
SHARED_WORDS, OWN_WORDS, REPLY_TOKENS, SAMPLES = 100, (10, 40), 16, 5
LOGPROB_TOLERANCE, REWARD_TOLERANCE, COMPARED_STEPS = 0.01, 0.05, 3


@dataclass(frozen=True)
class Workload:
    questions: int
    training_rows: int
    plain_rows: int


def build(folder: Path, shape: str, device: torch.device, dtype: torch.dtype) -> str:
    """Save a network with random weights, and a tokenizer whose words are the numbers of their tokens."""
    sizes = dict(zip(SIZES, SHAPES[shape], strict=True))
    spread = 0.2 if shape == "small" else 0.02  # so that the small one's likeliest token is clear
    config = transformers.LlamaConfig(**sizes, initializer_range=spread, bos_token_id=None, eos_token_id=11)
    torch.manual_seed(0)
    with device:
        transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({f"w{token}": token for token in range(config.vocab_size)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    template = "{% for turn in messages %}{{ turn.content }} {% endfor %}"
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, chat_template=template).save_pretrained(folder)
    return str(folder)


def draw_prompts(count: int) -> list[list[int]]:
    """Instructions that all share, and then a question."""
    draw, tokens = random.Random(0), range(12, SHAPES["small"][0])
    shared = draw.choices(tokens, k=SHARED_WORDS)
    return [shared + draw.choices(tokens, k=draw.randint(*OWN_WORDS)) for _ in range(count)]


def as_request(prompt: list[int], **fields) -> Request:
    return Request((("user", " ".join(f"w{token}" for token in prompt)),), REPLY_TOKENS, logprobs=True, **fields)


def settings(folder: str, engine: str = "transformers", **options) -> SimpleNamespace:
    """An entry of `models`."""
    defaults = {"revision": None, "batch_size": None, "tensor_parallel_size": 1, "top_logprobs": 5, "dtype": "auto"}
    return SimpleNamespace(
        model=folder, engine=engine, options=options, max_model_len=256, template_arguments={}, **defaults
    )


def ask(engine, requests: list[Request]) -> list:
    replies = dict(engine.exchange(requests))
    while len(replies) < len(requests):
        replies |= engine.exchange([])
    return [replies[request] for request in requests]


def plain_generate(network, prompts: list[list[int]], **sampling) -> list[list[float]]:
    """Return each reply's log-probabilities, from batches of the engine's own size."""
    logprobs = []
    for first in range(0, len(prompts), DEFAULT_BATCH_SIZE):
        inputs = left_padded(prompts[first : first + DEFAULT_BATCH_SIZE], network.device)
        options = {"output_scores": True, "return_dict_in_generate": True, "pad_token_id": 0, **sampling}
        output = network.generate(**inputs, max_new_tokens=REPLY_TOKENS, **options)
        logprobs += network.compute_transition_scores(output.sequences, output.scores, normalize_logits=True).tolist()
    return logprobs


def plan_for(folder: str, **changes) -> Plan:
    return Plan(folder, None, {}, [[number] for number in range(11)], 10, **DOUBT | changes)


def labels_of(prompts: list[list[int]]) -> list[bool]:
    return [prompt[-1] % 2 == 0 for prompt in prompts]


def run_training(network, plan: Plan, prompts: list[list[int]]) -> list[dict]:
    """All that a job does once its network has loaded. The last eighth of the rows are for validation."""
    policy, places, n_training = Policy(network, prompts, plan), list(range(len(prompts))), len(prompts) * 7 // 8
    correct, reference = torch.tensor(labels_of(prompts), device=network.device), torch.cat(list(policy.reference()))
    rows = Rows(correct, reference, places[:n_training], places[n_training:], ceil(n_training / plan.batch_size))
    level_inputs(policy, rows.training)
    if plan.cache_gb and not (policy.is_packed and policy.skips_layers):
        print("A shortcut failed its trial, and training goes without it.")
    return list(train(policy, rows, plan, begin(policy, plan), Accelerator(device_placement=False)))


def require_close(what: str, found: list[float], expected: list[float], tolerance: float) -> None:
    difference = max(abs(one - other) for one, other in zip(found, expected, strict=True))
    if not difference <= tolerance:
        sys.exit(f"{what} is {difference:.3g} away, and at most {tolerance} is allowed.")
    print(f"{what} agrees, to {difference:.1g}", flush=True)


def check(folder: str, device: torch.device) -> None:
    prompts = draw_prompts(64)
    replies = ask(TransformersEngine(settings(folder, device_map=device.type)), [*map(as_request, prompts[:8])])
    expected = plain_generate(transformers.AutoModelForCausalLM.from_pretrained(folder), prompts[:8])
    pairs = [
        pair for reply, own in zip(replies, expected, strict=True) for pair in zip(reply.logprobs, own, strict=False)
    ]
    require_close("The engine, beside generate on the CPU,", *zip(*pairs, strict=True), LOGPROB_TOLERANCE)
    for objective in ("exact", "ppo"):
        plan = plan_for(folder, objective=objective, epochs=1, precision="float32", learning_rate=1e-3)
        runs = ((plan, device), (replace(plan, cache_gb=0, tokens_per_pass=2048), CPU))
        steps = [run_training(load_network(each, where), each, prompts) for each, where in runs]
        rewards = ([step["reward"] for step in own[:COMPARED_STEPS]] for own in steps)
        require_close(f"The objective {objective}, beside the CPU with every layer run,", *rewards, REWARD_TOLERANCE)


def measure(what: str, work: Callable[[], float], unit: str) -> float:
    """Print and return the rate that `work` gives, with the most memory that PyTorch held meanwhile."""
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    rate = work()
    memory = f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if torch.cuda.is_available() else ""
    print(f"  {what}: {rate:,.1f} {unit} a second{memory}", flush=True)
    return rate


def time_generation(folder: str, device: torch.device, workload: Workload, with_vllm: bool) -> None:
    """An answer and five samples to each question. Loading and a first batch are not timed."""
    warm_up, *prompts = draw_prompts(workload.questions + 1)
    requests = [as_request(prompt, alternatives=True) for prompt in prompts]
    requests += [as_request(prompt, temperature=1, sample=n) for prompt in prompts for n in range(SAMPLES)]

    def with_engine(engine) -> float:
        ask(engine, [as_request(warm_up)])
        start = time.perf_counter()
        ask(engine, requests)
        seconds = time.perf_counter() - start
        engine.close()
        return len(requests) / seconds

    def with_generate() -> float:
        network = transformers.AutoModelForCausalLM.from_pretrained(folder, device_map=device.type)
        plain_generate(network, [warm_up])
        start = time.perf_counter()
        plain_generate(network, prompts)
        plain_generate(network, [prompt for prompt in prompts for _ in range(SAMPLES)], do_sample=True, top_k=0)
        return len(requests) / (time.perf_counter() - start)

    plain = measure("generate", with_generate, "replies")
    ours = measure(
        "The engine", lambda: with_engine(TransformersEngine(settings(folder, device_map=device.type))), "replies"
    )
    print(f"  That is {ours / plain:.1f} times.")
    if with_vllm:
        options = {"enforce_eager": True} | ({"gpu_memory_utilization": 0.8} if device != CPU else {})
        measure(
            "vLLM, in its own process", lambda: with_engine(VllmEngine(settings(folder, "vllm", **options))), "replies"
        )


def time_training(folder: str, device: torch.device, workload: Workload) -> None:
    """PPO with the default settings. Ours includes the reference pass, levelling and validation."""
    plan, prompts = plan_for(folder), draw_prompts(workload.training_rows)

    def with_ours() -> float:
        network = load_network(plan, device)
        start = time.perf_counter()
        run_training(network, plan, prompts)
        return len(prompts) * 7 // 8 * plan.epochs / (time.perf_counter() - start)

    def with_plain_loop() -> float:
        network, some = load_network(plan, device), prompts[: workload.plain_rows]
        plain_loop(network, plan, some[:2], labels_of(some[:2]))
        return plain_loop(network, plan, some, labels_of(some))

    plain, ours = measure("The plain loop", with_plain_loop, "examples"), measure("Training", with_ours, "examples")
    print(f"  That is {ours / plain:.1f} times.")


def main(rehearse: bool) -> None:
    if not (rehearse or torch.cuda.is_available()):
        sys.exit("PyTorch finds no GPU. --rehearse runs the same code on the CPU.")
    os.environ.update(PRIVATE_VLLM, VLLM_WORKER_MULTIPROC_METHOD="spawn")
    transformers.logging.disable_progress_bar()
    device, dtype = (CPU, torch.float32) if rehearse else (torch.device("cuda", 0), torch.bfloat16)
    shapes, workload = (["small"], Workload(4, 32, 16)) if rehearse else (["1B", "8B"], Workload(128, 512, 128))
    print("The CPU" if rehearse else torch.cuda.get_device_name(), f"with torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        check(build(Path(folder), "small", CPU, torch.float32), device)
    for shape in shapes:
        print(f"The {shape} shape")
        with tempfile.TemporaryDirectory() as folder:
            network = build(Path(folder), shape, device, dtype)
            time_training(network, device, workload)
            time_generation(network, device, workload, with_vllm=bool(find_spec("vllm")) and shape == shapes[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rehearse", action="store_true")
    main(parser.parse_args().rehearse)
