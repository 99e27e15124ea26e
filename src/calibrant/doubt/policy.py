"""A language model as a policy over the numbers 0 to 10. One forward pass gives the probability of each."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from calibrant.doubt.job import Plan
from calibrant.doubt.objectives import Outputs
from calibrant.doubt.packing import can_pack, packed, padded

EPSILON = 1e-6  # keeps log(1 - p) finite
# How far a shortcut may move a probability. Rounding alone moves it less than this.
FULL_PRECISION_TOLERANCE, HALF_PRECISION_TOLERANCE = 1e-3, 0.05
PREFIX = None  # the shared prefix's key among the cached states, whose other keys are rows


class Policy(nn.Module):
    """The network and a value head, over a fixed list of prompts. A row is an index into that list.

    It takes two shortcuts, each only where the network gives the same results with it. Prompts are packed behind the
    prefix that they share, and the frozen lower layers are run once.
    """

    def __init__(self, network: Any, prompts: Sequence[list[int]], plan: Plan) -> None:
        super().__init__()
        self.network = network
        self._plan = plan
        *digits, self._ten_tokens = plan.action_tokens
        self._digit_tokens = [token for (token,) in digits]
        # If "10" is the two tokens "1" and "0", a "1" is appended, so that the same pass shows what would follow it.
        self._prompts = [prompt + self._ten_tokens[:-1] for prompt in prompts]
        self._shared: list[int] = list(commonprefix([prompt[:-1] for prompt in prompts]))  # noqa: RUF071  # of lists
        lm_head = network.get_output_embeddings()
        self.value_head = nn.Linear(lm_head.in_features, 2, device=lm_head.weight.device)
        nn.init.zeros_(self.value_head.weight)
        nn.init.zeros_(self.value_head.bias)
        self.action_positions = torch.empty(0)  # the last token of each prompt, in the pack that is being read
        # Hidden states of that pack, which are passed to and from the network's hooks.
        self._states: dict[str, Tensor] = {}
        self._lower: dict[int | None, Tensor] = {}  # the frozen lower layers' cached output, by row and for `PREFIX`
        self.is_packed = False
        self._choose_layout()

    @property
    def skips_layers(self) -> bool:
        return bool(self._lower)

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
        frozen_layers = self._layers_to_cache()
        if frozen_layers:
            cache: dict[int | None, Tensor] = {}
            hook = frozen_layers[-1].register_forward_hook(self._keep_frozen_states)
        for pack in self._split_into_packs(range(len(self._prompts))):
            yield self._forward_pack(pack).log_chances
            if frozen_layers:
                cache |= self._frozen_states_by_row(pack)
        if frozen_layers:
            hook.remove()
            self._skip(frozen_layers, cache)

    @property
    def _prefix(self) -> list[int]:
        return self._shared if self.is_packed else []

    def _suffix(self, row: int) -> list[int]:
        return self._prompts[row][len(self._prefix) :]

    @torch.no_grad()
    def _choose_layout(self) -> None:
        """Pack if the layers' kinds allow it, and if a trial shows that no prompt leaks into the next."""
        if not can_pack(self.network.config, max(map(len, self._prompts))):
            return
        trial = sorted(range(len(self._prompts)), key=lambda row: len(self._prompts[row]))[:2]
        expected = self._forward_pack(trial)
        self.is_packed = True
        self.is_packed = self._gives(expected, trial)

    def _skip(self, layers: list[Any], cache: dict[int | None, Tensor]) -> None:
        """Have the layers return their cached output, unless those above read more of them, as Gemma 4's do."""
        expected = self._forward_pack([0])
        self._forward_pack([len(self._prompts) - 1])  # anything that the layers leave behind is now another row's
        for layer in layers:
            layer.forward = lambda *_args, **_kwargs: self._states["cached"]
        self._lower = cache
        if not self._gives(expected, [0]):
            self._lower = {}
            for layer in layers:
                del layer.forward

    def _gives(self, expected: Outputs, pack: list[int]) -> bool:
        """Whether the pack, read with the shortcut that is on trial, has the expected probabilities."""
        try:
            found = self._forward_pack(pack)
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
            return False
        is_exact = self.network.dtype == torch.float32 and self._plan.precision != "4bit"
        difference = (found.log_chances.exp() - expected.log_chances.exp()).abs().max()
        return bool(difference <= (FULL_PRECISION_TOLERANCE if is_exact else HALF_PRECISION_TOLERANCE))

    def _layers_to_cache(self) -> list[Any]:
        """Return the layers below the adapted ones, or none if their output for all prompts exceeds `cache_gb`."""
        bytes_per_token = self.network.get_input_embeddings().weight[0].nbytes
        cache_bytes = sum(len(prompt) - len(self._prefix) for prompt in self._prompts) * bytes_per_token
        if self._plan.layers == "all" or cache_bytes > self._plan.cache_gb * 2**30:
            return []
        return list(self.network.get_decoder().layers[: -self._plan.layers])

    def _keep_frozen_states(self, _layer: nn.Module, _inputs: Any, output: Any) -> None:
        self._states["frozen"] = output if isinstance(output, Tensor) else output[0]

    def _frozen_states_by_row(self, pack: list[int]) -> dict[int | None, Tensor]:
        states, lengths = self._states["frozen"].cpu(), [len(self._suffix(row)) for row in pack]
        if self.is_packed:
            return dict(zip([PREFIX, *pack], torch.split(states[0], [len(self._prefix), *lengths]), strict=True))
        return {row: own[:length].clone() for row, own, length in zip(pack, states, lengths, strict=True)}

    def _split_into_packs(self, rows: Sequence[int]) -> Iterator[list[int]]:
        """Yield the rows in packs of up to `tokens_per_pass` tokens, since attention costs the square of the length."""
        pack: list[int] = []
        n_tokens = 0
        for row in rows:
            length = len(self._suffix(row))
            if pack and n_tokens + length > self._plan.tokens_per_pass:
                yield pack
                pack = []
                n_tokens = 0
            pack.append(row)
            n_tokens += length
        yield pack

    def _forward_pack(self, pack: list[int]) -> Outputs:
        """Run some rows through the network in one pass."""
        device, suffixes = self.value_head.weight.device, [self._suffix(row) for row in pack]
        layout = (
            packed(self._prefix, suffixes, self.network.dtype, device) if self.is_packed else padded(suffixes, device)
        )
        ends = torch.tensor(
            [start + len(each) for start, each in zip(layout.starts, suffixes, strict=True)], device=device
        )
        self.action_positions = ends - len(self._ten_tokens)
        if self._lower and self.is_packed:
            self._states["cached"] = torch.cat([self._lower[key] for key in (PREFIX, *pack)]).to(device)[None]
        elif self._lower:
            self._states["cached"] = pad_sequence([self._lower[row] for row in pack], batch_first=True).to(device)

        def keep_only_what_is_read(_lm_head: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            self._states["final"] = inputs[0].flatten(0, 1)[torch.cat([self.action_positions, ends - 1])]
            return self._states["final"][None]

        with self.network.get_output_embeddings().register_forward_pre_hook(keep_only_what_is_read):
            logits = self.network(**layout.arguments, use_cache=False).logits[0]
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
