"""The engine that runs a model with vLLM. It lives in a Ray actor, which sets its GPUs and its environment."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from calibrant.engines.grammar import Grammars
from calibrant.engines.local import VLLM_MEMORY_SHARE, ChatTokenizer, Prompt, stop_tokens
from calibrant.engines.protocol import Batch, Reply, Request
from calibrant.engines.vllm_log import record_errors, root_cause
from calibrant.errors import CalibrantError, first_line

if TYPE_CHECKING:
    from calibrant.config import Model

FIT_TO_MEMORY = -1  # as `max_model_len`: the model's own limit, or less if the cache has no room for that
SECONDS_BETWEEN_EXCHANGES = 0.25


class VllmEngine:
    """Drives vLLM step by step, so that new requests join the batch as others finish.

    `LLM.generate` is not used, because it lets the batch run empty before it returns.
    """

    def __init__(self, model: "Model", adapter: Path | None = None) -> None:
        if not find_spec("vllm"):
            raise CalibrantError("vLLM is not installed. Install Calibrant with its vllm extra, or change engine.")
        errors = record_errors()
        import vllm
        from vllm.lora.request import LoRARequest
        from vllm.platforms import current_platform

        arguments: dict[str, Any] = {
            "revision": model.revision,
            "tokenizer_revision": model.revision,
            "dtype": model.dtype,
            "max_model_len": model.max_model_len or FIT_TO_MEMORY,
            "tokenizer_mode": "hf",  # Mistral's own tokenizer has no chat template
            "tensor_parallel_size": model.tensor_parallel_size,
            "generation_config": "vllm",  # or the model's own sampling defaults would override ours
            "structured_outputs_config": {"backend": "guidance"},
        }
        if not current_platform.is_cpu():
            arguments["gpu_memory_utilization"] = VLLM_MEMORY_SHARE
        if model.tensor_parallel_size > 1:
            arguments["distributed_executor_backend"] = "mp"  # on this actor's GPUs, and not in further actors
        self._lora = LoRARequest(adapter.name, 1, str(adapter)) if adapter else None
        if adapter:
            rank = json.loads((adapter / "adapter_config.json").read_text())["r"]
            arguments |= {"enable_lora": True, "max_lora_rank": rank}
        try:
            self._llm = vllm.LLM(model.model, **arguments | model.options)
        except Exception as error:  # it raises many kinds
            raise CalibrantError(
                f"vLLM cannot load {model.model}: {root_cause(error, errors)}\n"
                "Check its entry under models in calibrant.yaml. RAY_LOG_TO_DRIVER=1 shows vLLM's own log."
            ) from error
        self._top_logprobs = model.top_logprobs
        config, tokenizer = self._llm.llm_engine.model_config, self._llm.get_tokenizer()
        self._chat = ChatTokenizer(tokenizer, model, config.max_model_len)
        self._grammars = Grammars(tokenizer, self._chat.thinking, config.get_vocab_size())
        # vLLM lets a grammar end only with the tokenizer's EOS, and Gemma ends its turn with another token.
        # If the grammar did not allow that one, a rating of 1 would run on to 10.
        stops = stop_tokens(tokenizer, config.try_get_generation_config().get("eos_token_id"))
        self._endings = sorted(stops - {tokenizer.eos_token_id})
        self._request_ids = map(str, count())
        self._running: dict[str, Prompt] = {}  # by vLLM's request id

    def exchange(self, items: Sequence[Request]) -> Batch:
        """Add these requests to the batch, and return the replies that finish next, which may be to earlier ones."""
        from vllm.exceptions import VLLMValidationError
        from vllm.inputs import tokens_input

        engine = self._llm.llm_engine
        prompts, finished = self._chat.encode(items)
        for prompt in prompts:
            request_id = next(self._request_ids)
            grammar = self._grammars.grammar(prompt.samples[0], self._endings)
            sampling_params = _sampling_params(prompt, grammar, self._top_logprobs)
            try:
                engine.add_request(request_id, tokens_input(prompt.tokens), sampling_params, lora_request=self._lora)
                self._running[request_id] = prompt
            except (ValueError, VLLMValidationError) as error:  # such as a grammar that it cannot compile
                finished += [(request, Reply(status="failed", reason=first_line(error))) for request in prompt.samples]
        # Returning early costs nothing: vLLM's core is a separate process, and keeps working until the next call.
        deadline = monotonic() + SECONDS_BETWEEN_EXCHANGES
        while self._running and not (finished and monotonic() > deadline):
            for output in engine.step():
                if not output.finished:
                    continue
                prompt = self._running.pop(output.request_id)
                finished += [(prompt.samples[each.index], self._reply(prompt, each)) for each in output.outputs]
        return finished

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()

    def _reply(self, prompt: Prompt, completion: Any) -> Reply:
        """Convert one of vLLM's `CompletionOutput`s to a reply."""
        if completion.finish_reason not in ("stop", "length"):
            return Reply(status="failed", reason=f"vLLM ended it with {completion.finish_reason}")
        request, is_truncated = prompt.samples[completion.index], completion.finish_reason == "length"
        tokens = list(completion.token_ids if is_truncated else completion.token_ids[:-1])  # without the stop token
        steps = list(completion.logprobs or [])[: len(tokens)]  # for each position, the `Logprob`s by token id
        logprobs = [step[token].logprob for token, step in zip(tokens, steps, strict=False)]
        top_tokens = [{token: each.logprob for token, each in step.items()} for step in steps if request.alternatives]
        return self._chat.reply(request, prompt, tokens, logprobs, top_tokens, is_truncated)


def _sampling_params(prompt: Prompt, grammar: str | None, top_logprobs: int) -> Any:
    """Return vLLM's `SamplingParams` for the samples of one prompt."""
    from vllm.platforms import current_platform
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    request = prompt.samples[0]
    n_alternatives = top_logprobs if request.alternatives else 0  # 0 still gives the chosen token's log-probability
    return SamplingParams(
        n=len(prompt.samples),
        output_kind=RequestOutputKind.FINAL_ONLY,
        max_tokens=prompt.max_tokens,
        temperature=request.temperature,
        # vLLM's CPU build crashes when a seeded prompt is prefilled in two chunks, as happens in any large batch.
        seed=None if current_platform.is_cpu() else request.seed,
        logprobs=n_alternatives if request.logprobs else None,
        structured_outputs=StructuredOutputsParams(grammar=grammar) if grammar else None,
    )
