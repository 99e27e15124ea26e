"""The transformers engine on tiny random networks, beside a plain pass over each prompt alone."""

import pytest
import torch
import transformers

from calibrant.config import Model
from calibrant.engines.protocol import Request
from calibrant.engines.transformers_engine import TransformersEngine
from support.networks import ARCHITECTURES, save_network, tokenizer


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_batch_decodes_as_each_prompt_would_alone(tmp_path, architecture):
    folder, chat_tokenizer = save_network(tmp_path, architecture), tokenizer()
    chat_tokenizer.save_pretrained(folder)
    engine = TransformersEngine(Model(model=folder))
    texts = ["Hi", "Name the longest river of Peru, please.", "What is twice four?"]
    requests = [Request((("user", text),), 4, logprobs=True) for text in texts]
    # These share a prompt's row of the cache, and leave the batch early.
    short = [Request((("user", "Pick."),), 4, temperature=1, sample=n, pattern="(A|B)") for n in range(2)]
    hidden = Request((("user", "Hi"), ("assistant", "Hello")), 1, hidden=True)
    replies = dict(engine.exchange([*requests, *short, hidden]))
    assert {replies[request].text for request in short} <= {"A", "B"}
    assert len(replies[hidden].hidden) == 32

    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    for request in requests:
        tokens, expected = chat_tokenizer.apply_chat_template(request.chat(), add_generation_prompt=True).input_ids, []
        for _ in range(4):
            with torch.no_grad():
                best = network(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1].log_softmax(0).max(0)
            tokens.append(best.indices.item())
            expected.append(best.values.item())
        assert replies[request].text == chat_tokenizer.decode(tokens[-4:], skip_special_tokens=True)
        assert replies[request].logprobs == pytest.approx(expected, abs=1e-3)
