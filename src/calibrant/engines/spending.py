"""Count the tokens and cost of model calls, and keep them within the budget."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from calibrant.config import Budget, Model
from calibrant.engines.ledger import Amounts, Ledger
from calibrant.engines.protocol import CHARS_PER_TOKEN, FAILURES, TIMED_OUT, Batch, Reply, Request, group_by_prompt
from calibrant.errors import CalibrantError


@dataclass(frozen=True)
class Spent:
    """A total of calls, tokens and cost."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0

    @classmethod
    def for_calls(cls, model: Model, calls: int, read: int, written: int) -> "Spent":
        """Return the total for calls to the model that read and wrote so many tokens."""
        prices = model.prices  # for a million tokens
        cost = (read * prices.prompt + written * prices.completion) / 1e6 if prices else 0
        return cls(calls, read, written, cost)

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cost + other.cost,
        )

    def __sub__(self, other: "Spent") -> "Spent":
        return Spent(
            self.calls - other.calls,
            self.prompt_tokens - other.prompt_tokens,
            self.completion_tokens - other.completion_tokens,
            self.cost - other.cost,
        )

    def __str__(self) -> str:
        text = f"{self.calls:,} calls and {self.tokens:,} tokens"
        if self.cost > 0:
            text += f", at a cost of {format_cost(self.cost)}"
        return text


def format_cost(amount: float) -> str:
    """Format an amount with two decimals, or with four if it is small."""
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}"


class BudgetTracker:
    """Adds up what one command spends on all its models, and stops it before it exceeds the budget.

    With a ledger, what other processes have entered in it counts too.
    """

    def __init__(self, budget: Budget, ledger: Ledger | None = None) -> None:
        self._ledger = ledger
        self._limits: dict[str, float] = budget.model_dump(exclude_none=True)
        self.spent = Spent()
        self._reserved = Spent()
        # For each model, the most tokens per call seen beyond `max_tokens`. At xAI that limit does not cover reasoning.
        self._overruns: Counter[str] = Counter()

    def pay(self, model: Model, batch: Batch) -> None:
        """Add a batch of replies to the total. Missing token counts are estimated."""
        paid = [(request, reply) for request, reply in batch if reply.status not in FAILURES or reply.completion_tokens]
        prompt_tokens = sum(_prompt_tokens(request, reply) for request, reply in paid)
        completion_tokens = sum(_completion_tokens(reply) for _, reply in paid)
        if paid:
            allowed_tokens = sum(request.max_tokens for request, _ in paid)
            overrun = (completion_tokens - allowed_tokens) // len(paid)
            self._overruns[model.model] = max(self._overruns[model.model], overrun)
        self.spent += Spent.for_calls(model, len(paid), prompt_tokens, completion_tokens)
        # A server finishes and bills a call that we gave up on, and we never learn for how much.
        for samples in group_by_prompt(request for request, reply in batch if reply.reason == TIMED_OUT):
            self.spent += self._worst_case(model, samples)

    def portions(self, model: Model, requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
        """Yield the requests in portions that fit in the remaining budget, and raise when none fits any more.

        The caller must `pay` for each portion before it takes the next.
        """
        if not self._limits:
            yield requests
            return
        self._require_prices(model)
        pending = deque(group_by_prompt(requests))
        while pending:
            with self._others() as entries:
                spent_by_all = sum((Spent(**entry) for entry in entries), self.spent)
                portion, worst_case = self._take_portion(model, pending, spent_by_all)
                self._record(self.spent + worst_case)
            try:
                yield portion
            finally:
                self._record(self.spent)

    @contextmanager
    def reserving(self, model: Model, requests: Sequence[Request]) -> Iterator[None]:
        """Hold room for these calls beside others in flight, or raise if there is none. `pay` within the block."""
        if not self._limits:
            yield
            return
        self._require_prices(model)
        worst_case = sum((self._worst_case(model, samples) for samples in group_by_prompt(requests)), Spent())
        with self._others() as entries:
            claimed = self.spent + self._reserved + worst_case
            if exceeded_limit := self._exceeded_limit(sum((Spent(**entry) for entry in entries), claimed)):
                raise CalibrantError(f"today's budget ({exceeded_limit}) is used up")
            self._reserved += worst_case
            self._record(claimed)
        try:
            yield
        finally:
            self._reserved -= worst_case
            self._record(self.spent + self._reserved)

    def _require_prices(self, model: Model) -> None:
        if "cost" in self._limits and model.engine == "openai" and not model.prices:
            raise CalibrantError(
                f"There is a budget for cost, and {model.model} has no prices. "
                "Give them for a million tokens, as in prices: {prompt: 0.15, completion: 0.6}."
            )

    def _take_portion(self, model: Model, pending: deque[list[Request]], spent: Spent) -> tuple[list[Request], Spent]:
        """Take as many of the pending prompts as fit, and return their requests with the most that they can cost."""
        portion: list[Request] = []
        worst_case = Spent()
        while pending:
            with_next = worst_case + self._worst_case(model, pending[0])
            # Prompt tokens are only estimated, so a portion of several prompts may use only half of what is left.
            reserved = with_next + with_next if portion else with_next
            exceeded_limit = self._exceeded_limit(spent + reserved)
            if exceeded_limit and not portion:
                calls_left = sum(map(len, pending))
                raise CalibrantError(
                    f"The budget ({exceeded_limit}) is used up, with {calls_left:,} calls of this step to go.\n"
                    "Finished replies are kept. Run again to go on with a fresh budget."
                )
            if exceeded_limit:
                break
            portion += pending.popleft()
            worst_case = with_next
        return portion, worst_case

    def _others(self) -> AbstractContextManager[list[Amounts]]:
        return self._ledger.others() if self._ledger else nullcontext([])

    def _record(self, claimed: Spent) -> None:
        if self._ledger:
            self._ledger.record(vars(claimed))

    def _worst_case(self, model: Model, samples: list[Request]) -> Spent:
        """Return the most that the samples of one prompt can cost."""
        n_samples = len(samples)
        prompt_tokens = n_samples * samples[0].estimated_prompt_tokens  # if the server ignores `n`
        completion_tokens = n_samples * (samples[0].max_tokens + self._overruns[model.model])
        return Spent.for_calls(model, n_samples, prompt_tokens, completion_tokens)

    def _exceeded_limit(self, total: Spent) -> str | None:
        """Return the limit that this total would exceed, such as `calls: 500`, or None."""
        for unit, limit in self._limits.items():
            if getattr(total, unit) > limit:
                return f"{unit}: {limit:,}"
        return None


def _prompt_tokens(request: Request, reply: Reply) -> int:
    return request.estimated_prompt_tokens if reply.prompt_tokens is None else reply.prompt_tokens


def _completion_tokens(reply: Reply) -> int:
    if reply.completion_tokens is None:
        return len(reply.text or "") // CHARS_PER_TOKEN
    return reply.completion_tokens


class DailyBudget:
    """A server has no end, so its budget is for each day in UTC. All servers of a project share it."""

    def __init__(self, budget: Budget, ledgers: Path | None = None) -> None:
        self._budget, self._ledgers = budget, ledgers
        self._day: date | None = None

    def today(self) -> BudgetTracker:
        if self._day != (day := datetime.now(UTC).date()):
            ledger = Ledger(self._ledgers, f"gateway {day}") if self._ledgers and self._budget != Budget() else None
            self._day, self._tracker = day, BudgetTracker(self._budget, ledger)
        return self._tracker
