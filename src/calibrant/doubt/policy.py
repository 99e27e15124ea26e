"""A language model as a policy over the numbers 0 to 10. One forward pass gives the probability of each."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor, nn

from calibrant.doubt.job import Plan
from calibrant.doubt.objectives import Outputs
from calibrant.errors import CalibrantError

EPSILON = 1e-6  # keeps log(1 - p) finite
PACKING_TOLERANCE = 0.1  # half precision alone changes a probability by less than this
PREFIX = None  # the shared prefix's key among the cached states, whose other keys are rows


class Policy(nn.Module):
    """The network and a value head, over a fixed list of prompts. A row is an index into that list.

    Several prompts are packed into one sequence: the prefix that all prompts share, and then each prompt's own suffix.
    An attention mask keeps them apart. So no token is padding, and the prefix is read once for each pack.
    """

    def __init__(self, network: Any, prompts: Sequence[list[int]], plan: Plan) -> None:
        super().__init__()
        self.network = network
        self._plan = plan
        *digits, self._ten_tokens = plan.action_tokens
        self._digit_tokens = [token for (token,) in digits]
        self._prefix: list[int] = list(commonprefix([prompt[:-1] for prompt in prompts]))  # noqa: RUF071  # of lists
        # If "10" is the two tokens "1" and "0", a "1" is appended, so that the same pass shows what would follow it.
        self._suffixes = [prompt[len(self._prefix) :] + self._ten_tokens[:-1] for prompt in prompts]
        lm_head = network.get_output_embeddings()
        self.value_head = nn.Linear(lm_head.in_features, 2, device=lm_head.weight.device)
        nn.init.zeros_(self.value_head.weight)
        nn.init.zeros_(self.value_head.bias)
        self.action_positions = torch.empty(0)  # the last token of each prompt, in the pack that is being read
        # Hidden states of that pack, which are passed to and from the network's hooks.
        self._states: dict[str, Tensor] = {}
        lm_head.register_forward_pre_hook(lambda _module, inputs: self._states.update(final=inputs[0][0]))
        self._lower: dict[int | None, Tensor] = {}  # the frozen lower layers' cached output, by row and for `PREFIX`

    def forward(self, rows: Sequence[int]) -> Outputs:
        packs = [self._forward_pack(pack) for pack in self._split_into_packs(rows)]
        return Outputs(
            log_chances=torch.cat([pack.log_chances for pack in packs]),
            log_well_formed=torch.cat([pack.log_well_formed for pack in packs]),
            values=torch.cat([pack.values for pack in packs]),
        )

    @torch.no_grad()
    def reference(self) -> Iterator[Tensor]:
        """Yield the base model's log-probabilities for all prompts, pack by pack. Call this once, before training.

        The same pass caches the output of the frozen lower layers, if it fits in `cache_gb`. They are never run again.
        """
        self._check_packing()
        frozen_layers = self._layers_to_cache()
        hook = None
        if frozen_layers:
            hook = frozen_layers[-1].register_forward_hook(
                lambda _module, _inputs, output: self._states.update(frozen=output[0])
            )
        cache: dict[int | None, Tensor] = {}
        for pack in self._split_into_packs(range(len(self._suffixes))):
            yield self._forward_pack(pack).log_chances
            if frozen_layers:
                lengths = [len(self._prefix), *(len(self._suffixes[row]) for row in pack)]
                states = torch.split(self._states["frozen"].cpu(), lengths)
                cache.update(zip([PREFIX, *pack], states, strict=True))
        if hook:
            hook.remove()
        for layer in frozen_layers:
            layer.forward = lambda *_args, **_kwargs: self._states["cached"]
        self._lower = cache

    def _layers_to_cache(self) -> list[Any]:
        """Return the layers below the adapted ones, or none if their output for all prompts exceeds `cache_gb`."""
        bytes_per_token = self.network.get_input_embeddings().weight[0].nbytes
        cache_bytes = sum(map(len, self._suffixes)) * bytes_per_token
        if self._plan.layers == "all" or cache_bytes > self._plan.cache_gb * 2**30:
            return []
        layers = self.network.get_decoder().layers
        n_frozen = max(len(layers) - self._plan.layers, 0)
        return list(layers[:n_frozen])

    def _split_into_packs(self, rows: Sequence[int]) -> Iterator[list[int]]:
        """Yield the rows in packs of up to `tokens_per_pass` tokens, since attention costs the square of the length."""
        pack: list[int] = []
        n_tokens = 0
        for row in rows:
            length = len(self._suffixes[row])
            if pack and n_tokens + length > self._plan.tokens_per_pass:
                yield pack
                pack = []
                n_tokens = 0
            pack.append(row)
            n_tokens += length
        yield pack

    def _forward_pack(self, pack: list[int]) -> Outputs:
        """Run one pack through the network as a single sequence."""
        device = self.value_head.weight.device
        suffixes = [self._suffixes[row] for row in pack]
        segments = [self._prefix, *suffixes]
        tokens = [token for segment in segments for token in segment]
        # Each suffix is numbered as if it came straight after the prefix.
        positions = list(range(len(self._prefix)))
        for suffix in suffixes:
            positions += range(len(self._prefix), len(self._prefix) + len(suffix))
        # Each token attends to the prefix, which is segment 0, and to the earlier tokens of its own segment.
        segment_ids = torch.tensor([index for index, segment in enumerate(segments) for _ in segment], device=device)
        attention_mask = ((segment_ids[:, None] == segment_ids) | (segment_ids == 0)).tril()
        suffix_ends = torch.tensor(list(accumulate(map(len, segments)))[1:], device=device)
        self.action_positions = suffix_ends - len(self._ten_tokens)
        if self._lower:
            self._states["cached"] = torch.cat([self._lower[key] for key in (PREFIX, *pack)]).to(device)[None]

        logits = self.network(
            input_ids=torch.tensor([tokens], device=device),
            attention_mask=attention_mask[None, None],
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=torch.cat([self.action_positions, suffix_ends - 1]),
            use_cache=False,
        ).logits[0]
        after_prompt, after_one = logits.float().log_softmax(1).chunk(2)
        logprobs = self._number_logprobs(after_prompt, after_one)
        # The states are detached, so that the value loss does not train the adapter.
        final_states = nn.functional.normalize(self._states["final"][: len(pack)].detach().float())
        return Outputs(logprobs.log_softmax(1), logprobs.logsumexp(1), self.value_head(final_states))

    def _number_logprobs(self, after_prompt: Tensor, after_one: Tensor) -> Tensor:
        """Return the log-probability of each number from 0 to 10, of shape (n_prompts, 11).

        The arguments are the next-token log-probabilities after the prompt, and after the prompt followed by "1".
        """
        logprobs = list(after_prompt[:, self._digit_tokens].unbind(1))
        if len(self._ten_tokens) == 1:
            logprobs.append(after_prompt[:, self._ten_tokens[0]])
        else:
            # The probability of the token "1" is divided between 10, where a "0" follows, and 1, where none does.
            zero_follows = after_one[:, self._ten_tokens[1]]
            logprobs.append(logprobs[1] + zero_follows)
            logprobs[1] = logprobs[1] + torch.log1p(-zero_follows.exp().clamp(max=1 - EPSILON))
        return torch.stack(logprobs, 1)

    def _check_packing(self) -> None:
        """Raise `CalibrantError` if a prompt gets other probabilities in a pack than on its own.

        That happens if a layer is recurrent or ignores the attention mask, so that one prompt leaks into the next.
        """
        first_two_rows = range(min(len(self._suffixes), 2))
        pack = next(self._split_into_packs(first_two_rows))
        tokens = torch.tensor([self._prefix + self._suffixes[pack[-1]]], device=self.value_head.weight.device)
        logits = self.network(input_ids=tokens, logits_to_keep=len(self._ten_tokens)).logits[0]
        token_logprobs = logits.float().log_softmax(1)
        alone = self._number_logprobs(token_logprobs[:1], token_logprobs[-1:])[0].softmax(0)
        packed = self._forward_pack(pack).log_chances[-1].exp()
        if (alone - packed).abs().max() > PACKING_TOLERANCE:
            raise CalibrantError(f"{self._plan.model} cannot read packed prompts. Set doubt.tokens_per_pass to 1.")
