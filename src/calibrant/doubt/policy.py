"""A language model as a policy over 0 to 10, read in one pass over each prompt."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor, nn

from calibrant.doubt.job import Plan
from calibrant.doubt.objectives import Outputs
from calibrant.errors import CalibrantError

TINY = 1e-6  # keeps the logarithm of a complement finite
SAME_CHANCE = 0.1  # half precision moves a chance less than this


class Policy(nn.Module):
    """Prompts are packed end to end behind the start that they all share, so no token is padding or read twice."""

    def __init__(self, network: Any, prompts: Sequence[list[int]], plan: Plan) -> None:
        super().__init__()
        self.network, self._plan = network, plan
        *digits, ten = plan.action_tokens
        self._digits, self._ten = [token for (token,) in digits], ten
        self._prefix: list[int] = list(commonprefix([prompt[:-1] for prompt in prompts]))  # noqa: RUF071  # of lists
        # Where "10" is "1" and "0", a "1" after the prompt shows in the same pass what would follow it.
        self._own = [prompt[len(self._prefix) :] + ten[:-1] for prompt in prompts]
        head = network.get_output_embeddings()
        self.value_head = nn.Linear(head.in_features, 2, device=head.weight.device)
        nn.init.zeros_(self.value_head.weight), nn.init.zeros_(self.value_head.bias)
        self.stating_places = torch.empty(0)  # where each number comes, in the pack that is being read
        self._seen: dict[str, Tensor] = {}
        head.register_forward_pre_hook(lambda _, inputs: self._seen.update(final=inputs[0][0]))
        self._lower: dict[int | None, Tensor] = {}  # the frozen layers' output for each prompt, and for the prefix

    def forward(self, rows: Sequence[int]) -> Outputs:
        return Outputs(*map(torch.cat, zip(*map(self._read, self._packs(rows)), strict=True)))

    @torch.no_grad()
    def reference(self) -> Iterator[Tensor]:
        """The base model's log-chances, pack by pack. After this, the frozen lower layers are never run again."""
        self._check_packing()
        layers, states = self.network.get_decoder().layers, self.network.get_input_embeddings().weight
        frozen = [] if self._plan.layers == "all" else list(layers[: max(len(layers) - self._plan.layers, 0)])
        if sum(map(len, self._own)) * states[0].nbytes > self._plan.cache_gb * 2**30:
            frozen = []
        hooks = [
            layer.register_forward_hook(lambda _, __, out: self._seen.update(lower=out[0])) for layer in frozen[-1:]
        ]
        lower: dict[int | None, Tensor] = {}
        for pack in self._packs(range(len(self._own))):
            yield self._read(pack).log_chances
            if frozen:
                lengths = [len(self._prefix), *(len(self._own[row]) for row in pack)]
                lower.update(zip([None, *pack], torch.split(self._seen["lower"].cpu(), lengths), strict=True))
        for hook in hooks:
            hook.remove()
        for layer in frozen:
            layer.forward = lambda *_, **__: self._seen["cached"]
        self._lower = lower

    def _packs(self, rows: Sequence[int]) -> Iterator[list[int]]:
        """Attention grows with the square of a pack's length, so that is bounded."""
        pack: list[int] = []
        for row in rows:
            if pack and sum(len(self._own[each]) for each in (*pack, row)) > self._plan.tokens_per_pass:
                yield pack
                pack = []
            pack.append(row)
        yield pack

    def _read(self, pack: list[int]) -> Outputs:
        device, shared = self.value_head.weight.device, len(self._prefix)
        parts = [self._prefix, *(self._own[row] for row in pack)]
        owner = torch.tensor([at for at, part in enumerate(parts) for _ in part], device=device)
        places = [*range(shared), *(shared + at for part in parts[1:] for at in range(len(part)))]
        # Each token sees the prefix and what comes before it in its own prompt.
        visible = ((owner[:, None] == owner) | (owner == 0)).tril()
        ends = torch.tensor(list(accumulate(map(len, parts)))[1:], device=device)
        self.stating_places = ends - len(self._ten)
        if self._lower:
            self._seen["cached"] = torch.cat([self._lower[key] for key in (None, *pack)]).to(device)[None]
        logits = self.network(
            input_ids=torch.tensor([[token for part in parts for token in part]], device=device),
            attention_mask=visible[None, None],
            position_ids=torch.tensor([places], device=device),
            logits_to_keep=torch.cat([self.stating_places, ends - 1]),
            use_cache=False,
        ).logits[0]
        # Detached, so that the value's errors do not pull at the adapter.
        states = nn.functional.normalize(self._seen["final"][: len(pack)].detach().float())
        numbers = self._numbers(*logits.float().log_softmax(1).chunk(2))
        return Outputs(numbers.log_softmax(1), numbers.logsumexp(1), self.value_head(states))

    def _numbers(self, first: Tensor, after_one: Tensor) -> Tensor:
        """From the log-chances of the next token to those of 0 to 10."""
        numbers = list(first[:, self._digits].unbind(1))
        if len(self._ten) == 1:
            numbers.append(first[:, self._ten[0]])
        else:
            goes_on = after_one[:, self._ten[1]]
            numbers.append(numbers[1] + goes_on)
            numbers[1] = numbers[1] + torch.log1p(-goes_on.exp().clamp(max=1 - TINY))
        return torch.stack(numbers, 1)

    def _check_packing(self) -> None:
        """A layer that is recurrent, or ignores the mask, would let one prompt leak into the next."""
        pack = next(self._packs(range(min(len(self._own), 2))))
        tokens = torch.tensor([self._prefix + self._own[pack[-1]]], device=self.value_head.weight.device)
        alone = self.network(input_ids=tokens, logits_to_keep=len(self._ten)).logits[0].float().log_softmax(1)
        if (
            self._numbers(alone[:1], alone[-1:])[0].softmax(0) - self._read(pack).log_chances[-1].exp()
        ).abs().max() > SAME_CHANCE:
            raise CalibrantError(f"{self._plan.model} cannot read packed prompts. Set doubt.tokens_per_pass to 1.")
