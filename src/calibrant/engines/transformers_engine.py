"""A Hugging Face model in this process. It needs no GPU and no server.

The decoding loop is our own because `generate` cannot seed each row, share a prompt's prefix,
or drop finished rows from the batch.
"""

import copy
import inspect
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from os.path import commonprefix
from pathlib import Path
from typing import Any

import torch
import transformers

from calibrant.config import Model
from calibrant.engines.cpu_kernels import pack_projections
from calibrant.engines.grammar import Grammars, Matcher
from calibrant.engines.local import ChatTokenizer, Prompt, batch_size, in_batching_order
from calibrant.engines.protocol import Alternative, Batch, Reply, Request, ending, likeliest
from calibrant.errors import CalibrantError, first_line

# Bounds a batch's attention cache, and so its memory, when prompts are long.
TOKENS_PER_ROW = 512
PROMPTS_IN_MEMORY, OPENING_TOKENS = 8192, 4
PROBED_DEPTH = 0.8  # the last layers are given over to the next token


@dataclass
class Row:
    """A reply being written."""

    request: Request
    prompt: list[int]
    matcher: Matcher | None
    random: torch.Generator
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    alternatives: list[list[Alternative]] = field(default_factory=list)
    stopped: bool = False

    @property
    def active(self) -> bool:
        return not self.stopped and len(self.tokens) < self.request.max_tokens


class TransformersEngine:
    def __init__(self, model: Model, adapter: Path | None = None) -> None:
        transformers.logging.disable_progress_bar()
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        dtype = "float32" if (model.dtype, self._device) == ("auto", "cpu") else model.dtype
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(model.model, revision=model.revision)
            self._network = transformers.AutoModelForCausalLM.from_pretrained(
                model.model, revision=model.revision, dtype=dtype, **model.options
            ).to(self._device)
            if adapter:
                self._network.load_adapter(str(adapter))
        except (OSError, TypeError, ValueError) as error:
            raise CalibrantError(
                f"Cannot load {model.model}: {first_line(error)}\nCheck its entry under models in calibrant.yaml."
            ) from error
        pack_projections(self._network)
        config = self._network.config.get_text_config()
        own_limit = getattr(config, "max_position_embeddings", self._tokenizer.model_max_length)
        self._chat = ChatTokenizer(self._tokenizer, model, model.max_model_len or own_limit)
        stops = self._network.generation_config.eos_token_id
        self._stops = {self._tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])} - {None}
        self._grammars = Grammars(self._tokenizer, config.vocab_size, sorted(self._stops))
        self._model = model
        # Padding between the prefix and the rest is invisible only to full attention.
        layers = self._empty_cache().layers
        self._can_share_prefix = all(type(layer) is transformers.DynamicLayer for layer in layers)
        # transformers renamed this argument within the range of versions that vLLM and we admit.
        arguments = inspect.signature(self._network.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        self._prefix: tuple[list[int], Any] = ([], None)

    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        ordered = in_batching_order(requests, self._model)
        for start in range(0, len(ordered), PROMPTS_IN_MEMORY):
            fitting, too_long = self._chat.encode(chain(*ordered[start : start + PROMPTS_IN_MEMORY]))
            yield too_long
            for family in _families(fitting, batch_size(self._model)):
                yield from self._in_batches((request, prompt) for samples, prompt in family for request in samples)

    def exchange(self, items: Sequence[Request]) -> Batch:
        return [*chain(*self.generate(items))]

    def close(self) -> None:
        del self._network, self._prefix
        torch.cuda.empty_cache()

    def _in_batches(self, prompts: Iterable[tuple[Request, list[int]]]) -> Iterator[Batch]:
        rows: list[Row] = []
        most = batch_size(self._model)
        for request, prompt in prompts:
            if request.hidden:
                yield [(request, self._probe(prompt))]
                continue
            room = min(most, most * TOKENS_PER_ROW // (len(prompt) + request.max_tokens))
            if rows and len(rows) >= room:
                yield self._complete(rows)
                rows = []
            random = torch.Generator(self._device).manual_seed(request.seed)
            rows.append(Row(request, prompt, self._grammars.matcher(request), random))
        if rows:
            yield self._complete(rows)

    @torch.inference_mode()
    def _probe(self, prompt: list[int]) -> Reply:
        layers = self._network(self._tensor([prompt]), output_hidden_states=True, logits_to_keep=1).hidden_states
        state = layers[round(PROBED_DEPTH * (len(layers) - 1))][0, -1]
        return Reply("", prompt_tokens=len(prompt), completion_tokens=0, hidden=state.float().tolist())

    @torch.inference_mode()
    def _complete(self, rows: list[Row]) -> Batch:
        # Samples of one prompt read it once, and then branch.
        prompts = {prompt: at for at, prompt in enumerate(dict.fromkeys(tuple(row.prompt) for row in rows))}
        logits, mask, cache = self._read([list(prompt) for prompt in prompts])
        sources, active = [prompts[tuple(row.prompt)] for row in rows], rows
        while True:
            for row, source in zip(active, sources, strict=True):
                self._extend(row, logits[source])
            sources = [source for row, source in zip(active, sources, strict=True) if row.active]
            active = [row for row in active if row.active]
            if not active:
                return [(row.request, self._reply(row)) for row in rows]
            if sources != list(range(len(mask))):
                cache.reorder_cache(self._tensor(sources))
                mask, sources = mask[sources], list(range(len(active)))
            mask = torch.nn.functional.pad(mask, (0, 1), value=1)
            logits = self._forward([row.tokens[-1:] for row in active], mask, cache)

    def _read(self, prompts: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor, Any]:
        """Run the prompts, laid out as shared prefix, padding, own part. Returns logits, mask and cache."""
        shared: list[int] = []
        if self._can_share_prefix and len(prompts) > 1:
            shared = list(commonprefix([prompt[:-1] for prompt in prompts]))  # noqa: RUF071  # of lists
        own = [prompt[len(shared) :] for prompt in prompts]
        width = max(map(len, own))
        mask = self._tensor([[1] * len(shared) + [0] * (width - len(part)) + [1] * len(part) for part in own])
        cache = self._prefix_cache(shared, len(prompts)) if shared else self._empty_cache()
        return self._forward([[0] * (width - len(part)) + part for part in own], mask, cache), mask, cache

    def _prefix_cache(self, prefix: list[int], rows: int) -> Any:
        if self._prefix[0] != prefix:
            cache = self._empty_cache()
            self._forward([prefix], self._tensor([[1] * len(prefix)]), cache)
            self._prefix = (prefix, cache)
        cache = copy.deepcopy(self._prefix[1])
        cache.batch_repeat_interleave(rows)
        return cache

    def _empty_cache(self) -> Any:
        return transformers.DynamicCache(config=self._network.config)

    def _forward(self, tokens: list[list[int]], mask: torch.Tensor, cache: Any) -> torch.Tensor:
        """Each row's logits for its next token. The cache grows in place."""
        output = self._network(
            input_ids=self._tensor(tokens),
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -len(tokens[0]) :],
            use_cache=True,
            logits_to_keep=1,
            **{self._cache_argument: cache},
        )
        logits: torch.Tensor = output.logits[:, -1].float()
        return logits

    def _extend(self, row: Row, logits: torch.Tensor) -> None:
        allowed = row.matcher.restrict(logits) if row.matcher else logits
        if row.request.temperature:
            weights = (allowed / row.request.temperature).softmax(0)
            token = int(torch.multinomial(weights, 1, generator=row.random))
        else:
            token = int(allowed.argmax())
        if token in self._stops:
            row.stopped = True
            return
        row.tokens.append(token)
        # Among the tokens that the grammar allows, and before the temperature, as vLLM reports it.
        logprobs = allowed.log_softmax(0)
        row.logprobs.append(float(logprobs[token]))
        if row.request.alternatives:
            values, tokens = logprobs.topk(self._model.top_logprobs)
            row.alternatives.append(likeliest(zip(self._chat.pieces(tokens.tolist()), values.tolist(), strict=True)))
        if row.matcher:
            row.stopped = row.matcher.ends_with(token)

    def _reply(self, row: Row) -> Reply:
        return Reply(
            text=self._tokenizer.decode(row.tokens, skip_special_tokens=True),
            tokens=self._chat.spelling(row.tokens) if row.request.logprobs else None,
            logprobs=row.logprobs if row.request.logprobs else None,
            alternatives=row.alternatives or None,
            prompt_tokens=len(row.prompt),
            completion_tokens=len(row.tokens),
            **ending(not row.stopped, row.request),
        )

    def _tensor(self, values: Sequence[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self._device)


def _families(prompts: list[Prompt], fewest: int) -> Iterable[list[Prompt]]:
    """Prompts that batch well, the shortest first: of one limit, and where many open alike, of one opening."""
    shared = len(commonprefix([tokens for _, tokens in prompts]))  # noqa: RUF071  # of lists
    openings = [tuple(tokens[shared : shared + OPENING_TOKENS]) for _, tokens in prompts]
    counts, families = Counter(openings), defaultdict(list)
    for prompt, opening in zip(prompts, openings, strict=True):
        families[prompt[0][0].max_tokens, counts[opening] >= fewest and opening].append(prompt)
    return (sorted(family, key=lambda prompt: (len(prompt[1]), prompt[1])) for family in families.values())
