"""What model calls cost, and keeping that within a budget."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from calibrant.config import Budget, Model
from calibrant.engines.protocol import CHARS_PER_TOKEN, FAILURES, Batch, Request, by_prompt
from calibrant.errors import CalibrantError


@dataclass(frozen=True)
class Spent:
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0

    @classmethod
    def on(cls, model: Model, calls: int, read: int, written: int) -> "Spent":
        prices = model.prices
        return cls(calls, read, written, (read * prices.prompt + written * prices.completion) / 1e6 if prices else 0)

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __sub__(self, other: "Spent") -> "Spent":
        return Spent(*(ours - theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __str__(self) -> str:
        return f"{self.calls:,} calls and {self.tokens:,} tokens" + f", at a cost of {money(self.cost)}" * (
            self.cost > 0
        )


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}"


class BudgetTracker:
    """What one command has spent, on all its models."""

    def __init__(self, budget: Budget) -> None:
        self._limits: dict[str, float] = budget.model_dump(exclude_none=True)
        self.spent = Spent()
        # By model: the most that a call wrote past its limit. At xAI, the limit does not cover reasoning.
        self._overruns: Counter[str] = Counter()

    def pay(self, model: Model, batch: Batch) -> Spent:
        """Where a server counts no tokens, they are estimated."""
        paid = [(request, reply) for request, reply in batch if reply.status not in FAILURES or reply.completion_tokens]
        read = sum(each.rough_tokens if reply.prompt_tokens is None else reply.prompt_tokens for each, reply in paid)
        written = sum(
            len(reply.text or "") // CHARS_PER_TOKEN if reply.completion_tokens is None else reply.completion_tokens
            for _, reply in paid
        )
        if paid:
            overrun = (written - sum(request.max_tokens for request, _ in paid)) // len(paid)
            self._overruns[model.model] = max(self._overruns[model.model], overrun)
        self.spent += (spent := Spent.on(model, len(paid), read, written))
        return spent

    def portions(self, model: Model, requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
        """The requests, in parts that cannot break the budget. Each must be paid for before the next is taken."""
        if not self._limits:
            yield requests
            return
        if "cost" in self._limits and model.engine == "openai" and not model.prices:
            raise CalibrantError(
                f"There is a budget for cost, and {model.model} has no prices. "
                "Give them for a million tokens, as in prices: {prompt: 0.15, completion: 0.6}."
            )
        groups = by_prompt(requests)[::-1]
        while groups:
            portion: list[Request] = []
            at_worst = Spent()
            while groups:
                # A server that ignores `n` reads the prompt for each sample.
                first, count = groups[-1][0], len(groups[-1])
                longest = first.max_tokens + self._overruns[model.model]
                at_worst += Spent.on(model, count, count * first.rough_tokens, count * longest)
                # Prompts are only estimated, so a portion is held to half of what is left.
                if passed := self._passed(at_worst + at_worst if portion else at_worst):
                    break
                portion += groups.pop()
            if not portion:
                raise CalibrantError(
                    f"The budget ({passed}) is used up, with {sum(map(len, groups)):,} calls of this step to go.\n"
                    "Finished replies are kept. Run again to go on with a fresh budget."
                )
            yield portion

    def _passed(self, further: Spent) -> str | None:
        total = self.spent + further
        return next((f"{unit}: {most:,}" for unit, most in self._limits.items() if getattr(total, unit) > most), None)
