"""One step of decoding for the transformers engine: choose every reply's next token."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from calibrant.engines.grammar import Matcher
from calibrant.engines.local import Prompt, TopTokens
from calibrant.engines.protocol import Request


@dataclass
class Generation:
    """The state of one reply while it is being decoded."""

    request: Request
    prompt: Prompt
    matcher: Matcher | None
    rng: torch.Generator
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    top_tokens: list[TopTokens] = field(default_factory=list)
    stopped: bool = False  # by a stop token or the end of its grammar, and not by the token limit

    @property
    def is_active(self) -> bool:
        return not self.stopped and len(self.tokens) < self.prompt.max_tokens


def extend(generations: Sequence[Generation], logits: torch.Tensor, stop_tokens: set[int], n_top: int) -> None:
    """Give each generation its next token, from its row of `logits`, or mark it as stopped.

    The batch is read back from the device as a whole, since each read makes the processor wait for a GPU.
    """
    for row, generation in enumerate(generations):
        if generation.matcher:
            logits[row] = generation.matcher.mask_logits(logits[row])
    chosen = _choose(generations, logits)
    # As in vLLM, log-probabilities are taken after the grammar's mask and before the temperature.
    logprobs = logits.log_softmax(1)
    top = logprobs.topk(n_top if any(generation.request.alternatives for generation in generations) else 0)
    columns = (chosen, logprobs.gather(1, chosen[:, None])[:, 0], top.indices, top.values)
    for generation, token, logprob, top_ids, top_logprobs in zip(
        generations, *(column.tolist() for column in columns), strict=True
    ):
        if token in stop_tokens:
            generation.stopped = True
            continue
        generation.tokens.append(token)
        generation.logprobs.append(logprob)
        if generation.request.alternatives:
            generation.top_tokens.append(dict(zip(top_ids, top_logprobs, strict=True)))
        if generation.matcher:
            generation.stopped = generation.matcher.consume(token)


def _choose(generations: Sequence[Generation], logits: torch.Tensor) -> torch.Tensor:
    """Return each row's token. A sample is the largest probability over exponential noise, from the row's own seed."""
    chosen = logits.argmax(1)
    if rows := [row for row, generation in enumerate(generations) if generation.request.temperature]:
        temperatures = logits.new_tensor([generations[row].request.temperature for row in rows])
        probabilities = (logits[rows] / temperatures[:, None]).softmax(1)
        noise = torch.empty_like(probabilities)
        for row, own_noise in zip(rows, noise, strict=True):
            own_noise.exponential_(generator=generations[row].rng)
        chosen[rows] = (probabilities / noise).argmax(1)
    return chosen
