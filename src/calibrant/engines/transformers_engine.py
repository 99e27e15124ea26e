"""The engine that runs a Hugging Face model in this process. It needs no GPU and no server.

The decoding loop is our own because `generate` cannot seed each row, share a prompt's prefix,
or drop finished rows from the batch.
"""

import copy
import inspect
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain
from os.path import commonprefix
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers

from calibrant.engines.cpu_kernels import pack_projections
from calibrant.engines.decoding import Generation, extend
from calibrant.engines.grammar import Grammars
from calibrant.engines.local import TOKENS_PER_ROW, ChatTokenizer, Prompt, batch_size, in_batching_order, stop_tokens
from calibrant.engines.protocol import Batch, Reply, Request
from calibrant.errors import CalibrantError, first_line

if TYPE_CHECKING:
    from calibrant.config import Model

MAX_PROMPTS_IN_MEMORY = 8192
OPENING_TOKENS = 4  # prompts that agree in this many tokens after the common prefix probably share a template
PROBED_DEPTH = 0.8  # of the layers. The last ones specialise in predicting the next token


class TransformersEngine:
    """Decodes batches of requests with one model, whose layers are spread over the GPUs that it can see."""

    def __init__(self, model: "Model", adapter: Path | None = None) -> None:
        transformers.logging.disable_progress_bar()
        has_accelerator = torch.cuda.is_available() or torch.backends.mps.is_available()
        options = {"device_map": "auto" if has_accelerator else None, **model.options}
        is_on_cpu = options["device_map"] in (None, "cpu")
        dtype = "float32" if model.dtype == "auto" and is_on_cpu else model.dtype
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(model.model, revision=model.revision)
            self._network = transformers.AutoModelForCausalLM.from_pretrained(
                model.model, revision=model.revision, dtype=dtype, **options
            )
            if adapter:
                self._network.load_adapter(str(adapter))
        except (ImportError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise CalibrantError(
                f"Cannot load {model.model}: {first_line(error)}\nCheck its entry under models in calibrant.yaml."
            ) from error
        # Inputs and logits are here. A layer that did not fit is on the device `meta`, and is moved in when it runs.
        devices = [weight.device for weight in self._network.parameters()]
        self._device = next((device for device in devices if device.type not in ("cpu", "meta")), torch.device("cpu"))
        if is_on_cpu:
            pack_projections(self._network)
        config = self._network.config.get_text_config()
        context_length = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
        self._chat = ChatTokenizer(tokenizer, model, model.max_model_len or context_length)
        self._stop_tokens = stop_tokens(tokenizer, self._network.generation_config.eos_token_id)
        self._grammars = Grammars(tokenizer, self._chat.thinking, config.vocab_size, sorted(self._stop_tokens))
        self._model = model
        # Sharing a prefix puts padding in the middle of a prompt, which only full-attention layers can ignore.
        layers = self._empty_cache().layers
        self._can_share_prefix = all(type(layer) is transformers.DynamicLayer for layer in layers)
        # transformers renamed this argument within the range of versions that vLLM and we admit.
        arguments = inspect.signature(self._network.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        # The last shared prefix and its KV cache, kept for the next batch.
        self._prefix_tokens: list[int] = []
        self._prefix_cache: Any = None

    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        """Yield each request with its reply, batch by batch."""
        groups = in_batching_order(requests, self._model)
        for start in range(0, len(groups), MAX_PROMPTS_IN_MEMORY):
            prompts, failures = self._chat.encode(chain.from_iterable(groups[start : start + MAX_PROMPTS_IN_MEMORY]))
            yield failures
            for bucket in _bucket_prompts(prompts, batch_size(self._model)):
                yield from self._generate_in_batches(bucket)

    def exchange(self, items: Sequence[Request]) -> Batch:
        """Return the replies to all these requests. This is how a Ray worker calls the engine."""
        return list(chain.from_iterable(self.generate(items)))

    def close(self) -> None:
        del self._network, self._prefix_cache
        torch.cuda.empty_cache()

    def _generate_in_batches(self, prompts: Iterable[Prompt]) -> Iterator[Batch]:
        """Fill batches in the given order and decode each. The longer the prompts, the fewer go in a batch."""
        batch: list[Generation] = []
        max_rows = batch_size(self._model)
        for request, prompt in ((sample, each) for each in prompts for sample in each.samples):
            if request.hidden:
                yield [(request, self._read_hidden_state(prompt.tokens))]
                continue
            rows_that_fit = max_rows * TOKENS_PER_ROW // (len(prompt.tokens) + prompt.max_tokens)
            if batch and len(batch) >= min(max_rows, rows_that_fit):
                yield self._decode(batch)
                batch = []
            rng = torch.Generator(self._device).manual_seed(request.seed)
            batch.append(Generation(request, prompt, self._grammars.matcher(request), rng))
        if batch:
            yield self._decode(batch)

    @torch.inference_mode()
    def _read_hidden_state(self, prompt: list[int]) -> Reply:
        """Return a reply that holds a late layer's hidden state at the prompt's last token."""
        layers = self._network(self._tensor([prompt]), output_hidden_states=True, logits_to_keep=1).hidden_states
        state = layers[round(PROBED_DEPTH * (len(layers) - 1))][0, -1]
        return Reply("", prompt_tokens=len(prompt), completion_tokens=0, hidden=state.float().tolist())

    @torch.inference_mode()
    def _decode(self, batch: list[Generation]) -> Batch:
        """Generate every reply in the batch to its end. Finished replies leave the batch as it goes."""
        # Each distinct prompt is prefilled once. Its samples then get their own copies of its row in the cache.
        distinct_prompts = dict.fromkeys(tuple(generation.prompt.tokens) for generation in batch)
        row_of_prompt = {prompt: row for row, prompt in enumerate(distinct_prompts)}
        logits, mask, cache = self._prefill([list(prompt) for prompt in distinct_prompts])
        active = batch
        rows = [row_of_prompt[tuple(generation.prompt.tokens)] for generation in active]  # in the mask and cache
        logits = logits[rows]
        while True:
            extend(active, logits, self._stop_tokens, self._model.top_logprobs)
            rows = [row for generation, row in zip(active, rows, strict=True) if generation.is_active]
            active = [generation for generation in active if generation.is_active]
            if not active:
                return [(generation.request, self._reply(generation)) for generation in batch]
            if rows != list(range(len(mask))):
                cache.reorder_cache(self._tensor(rows))
                mask = mask[rows]
                rows = list(range(len(active)))
            mask = torch.nn.functional.pad(mask, (0, 1), value=1)
            logits = self._forward([generation.tokens[-1:] for generation in active], mask, cache)

    def _prefill(self, prompts: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor, Any]:
        """Run the prompts through the model, and return the next-token logits, the attention mask and the KV cache.

        Each row is laid out as the shared prefix, then padding, then the rest of its prompt.
        """
        prefix: list[int] = []
        if self._can_share_prefix and len(prompts) > 1:
            prefix = list(commonprefix([prompt[:-1] for prompt in prompts]))  # noqa: RUF071  # of lists
        suffixes = [prompt[len(prefix) :] for prompt in prompts]
        width = max(map(len, suffixes))
        padded_suffixes = []
        mask_rows = []
        for suffix in suffixes:
            padding = [0] * (width - len(suffix))
            padded_suffixes.append(padding + suffix)
            mask_rows.append([1] * len(prefix) + padding + [1] * len(suffix))
        mask = self._tensor(mask_rows)
        cache = self._cache_with_prefix(prefix, len(prompts)) if prefix else self._empty_cache()
        logits = self._forward(padded_suffixes, mask, cache)
        return logits, mask, cache

    def _cache_with_prefix(self, prefix: list[int], n_rows: int) -> Any:
        """Return a new KV cache that holds the prefix in each row. The prefix is only computed when it changes."""
        if self._prefix_tokens != prefix:
            cache = self._empty_cache()
            self._forward([prefix], self._tensor([[1] * len(prefix)]), cache)
            self._prefix_tokens = prefix
            self._prefix_cache = cache
        cache = copy.deepcopy(self._prefix_cache)
        cache.batch_repeat_interleave(n_rows)
        return cache

    def _empty_cache(self) -> Any:
        return transformers.DynamicCache(config=self._network.config)

    def _forward(self, tokens: list[list[int]], mask: torch.Tensor, cache: Any) -> torch.Tensor:
        """Feed the tokens to the model, and return each row's next-token logits. The cache grows in place."""
        positions = (mask.cumsum(1) - 1).clamp(min=0)  # padding takes up no position
        output = self._network(
            input_ids=self._tensor(tokens),
            attention_mask=mask,
            position_ids=positions[:, -len(tokens[0]) :],
            use_cache=True,
            logits_to_keep=1,
            **{self._cache_argument: cache},
        )
        logits: torch.Tensor = output.logits[:, -1].to(self._device, torch.float32)
        return logits

    def _reply(self, generation: Generation) -> Reply:
        decoded = generation.tokens, generation.logprobs, generation.top_tokens
        return self._chat.reply(generation.request, generation.prompt, *decoded, is_truncated=not generation.stopped)

    def _tensor(self, values: Sequence[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self._device)


def _bucket_prompts(prompts: list[Prompt], min_bucket_size: int) -> Iterator[list[Prompt]]:
    """Yield buckets of prompts that batch well together, each sorted with its shortest prompt first.

    The prompts in a bucket have the same `max_tokens`. If at least `min_bucket_size` prompts have the same opening,
    they get a bucket of their own, so that their batches share a longer prefix.
    """
    prefix_length = len(commonprefix([prompt.tokens for prompt in prompts]))  # noqa: RUF071  # of lists
    openings = [tuple(prompt.tokens[prefix_length : prefix_length + OPENING_TOKENS]) for prompt in prompts]
    opening_counts = Counter(openings)
    buckets = defaultdict(list)
    for prompt, opening in zip(prompts, openings, strict=True):
        common_opening = opening if opening_counts[opening] >= min_bucket_size else None
        buckets[prompt.samples[0].max_tokens, common_opening].append(prompt)
    for bucket in buckets.values():
        yield sorted(bucket, key=lambda prompt: (len(prompt.tokens), prompt.tokens))
