"""The demo's time, and our transformers engine beside plain batched `generate` on the demo's requests.

Usage: python benchmarks/demo.py [EVERY]
The comparison takes the greedy requests that need no grammar, since `generate` has none: the answers to the facts.
With EVERY, both sides take only one in so many. Both use batches of 32, sorted by length. Loading is not timed.
"""

import json
import sys
import tempfile
import time

import torch
import transformers

from calibrant.config import Model
from calibrant.engines.protocol import Request
from calibrant.engines.transformers_engine import TransformersEngine
from measuring import CALIBRANT, cost, fetch, show

MODEL, BATCH = "HuggingFaceTB/SmolLM2-360M-Instruct", 32


def ours(requests: list[Request]) -> tuple[list[str], float]:
    engine, start = TransformersEngine(Model(model=MODEL)), time.perf_counter()
    replies = dict(engine.exchange(requests))
    return [replies[request].text for request in requests], time.perf_counter() - start


@torch.inference_mode()
def plain(requests: list[Request]) -> tuple[list[str], float]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    texts, start = [], time.perf_counter()
    for batch in (requests[at : at + BATCH] for at in range(0, len(requests), BATCH)):
        chats = [request.chat() for request in batch]
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        output = network.generate(**prompts, max_new_tokens=batch[0].max_tokens, do_sample=False)
        texts += tokenizer.batch_decode(output[:, prompts["input_ids"].shape[1] :], skip_special_tokens=True)
    return texts, time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(f"calibrant demo: {cost([CALIBRANT, 'demo', folder]).seconds:.0f} s", flush=True)
        show(folder, "SELECT method, n, auroc, ece FROM headline WHERE experiment LIKE 'facts%' AND split = 'test'")
        asked = fetch(folder, "SELECT prompt, max_tokens FROM generations WHERE experiment LIKE 'facts%' ORDER BY 1")
    requests = [
        Request(tuple(tuple(turn.values()) for turn in json.loads(prompt)), limit, logprobs=True, alternatives=True)
        for prompt, limit in sorted(asked[:: int(sys.argv[1]) if sys.argv[1:] else 1].rows(), key=lambda r: len(r[0]))
    ]
    (our_texts, our_time), (their_texts, their_time) = ours(requests), plain(requests)
    same = sum(a == b for a, b in zip(our_texts, their_texts, strict=True))
    print(f"{len(requests)} requests: ours {our_time:.0f} s, generate {their_time:.0f} s; {same} answers are the same")
    print(f"Ours is {their_time / our_time:.1f} times as fast.")
