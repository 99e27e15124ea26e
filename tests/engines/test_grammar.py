"""The grammars, matched as vLLM does it: the tokenizer's EOS is the only end that it knows of."""

import pytest
import torch

from calibrant.engines.grammar import Grammars, Matcher
from calibrant.engines.protocol import Request
from calibrant.engines.thinking import Thinking
from support.networks import tokenizer


@pytest.fixture(scope="module")
def like_gemma():
    """Its EOS is not the token that ends a turn."""
    chat_tokenizer = tokenizer()
    chat_tokenizer.eos_token = "<|endoftext|>"
    return chat_tokenizer


@pytest.mark.parametrize("thinking", [None, Thinking("<think>", "</think>")])
def test_a_rating_may_end_with_the_token_that_ends_a_turn(like_gemma, thinking):
    grammars, size = Grammars(like_gemma, thinking, 0), len(like_gemma)
    end_of_turn, one = like_gemma.convert_tokens_to_ids(["<|im_end|>", "1"])

    def allowed(matcher):
        tokens = matcher.mask_logits(torch.zeros(size)).isfinite().nonzero().flatten()
        return set(like_gemma.convert_ids_to_tokens(tokens))

    for constraint in ({"pattern": "10|[0-9]"}, {"schema": '{"type": "integer", "minimum": 0, "maximum": 10}'}):
        matcher = Matcher(grammars._tokenizer, grammars.grammar(Request((), 4, **constraint), [end_of_turn]))
        assert "<|im_end|>" not in allowed(matcher)
        matcher.consume(one)
        assert allowed(matcher) == {"0", "<|im_end|>", "<|endoftext|>"}
        assert matcher.consume(end_of_turn)
