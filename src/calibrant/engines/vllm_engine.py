"""The engine that runs a model with vLLM. It lives in a Ray actor, which sets its GPUs and its environment."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any

from calibrant.config import Model
from calibrant.engines.local import ChatTokenizer
from calibrant.engines.protocol import Alternative, Batch, Reply, Request, rank_alternatives, truncation_fields
from calibrant.errors import CalibrantError, first_line

SECONDS_BETWEEN_EXCHANGES = 0.25


class VllmEngine:
    """Drives vLLM step by step, so that new requests join the batch as others finish.

    `LLM.generate` is not used, because it lets the batch run empty before it returns.
    """

    def __init__(self, model: Model, adapter: Path | None = None) -> None:
        if not find_spec("vllm"):
            raise CalibrantError("vLLM is not installed. Install Calibrant with its vllm extra, or change engine.")
        import vllm
        from vllm.lora.request import LoRARequest

        arguments = {
            "revision": model.revision,
            "tokenizer_revision": model.revision,
            "dtype": model.dtype,
            "max_model_len": model.max_model_len,
            "tensor_parallel_size": model.tensor_parallel_size,
            "generation_config": "vllm",  # or the model's own sampling defaults would override ours
            "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
        }
        if model.tensor_parallel_size > 1:
            arguments["distributed_executor_backend"] = "mp"  # on this actor's GPUs, and not in further actors
        self._lora = LoRARequest(adapter.name, 1, str(adapter)) if adapter else None
        if adapter:
            rank = json.loads((adapter / "adapter_config.json").read_text())["r"]
            arguments |= {"enable_lora": True, "max_lora_rank": rank}
        try:
            self._llm = vllm.LLM(model.model, **arguments | model.options)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise CalibrantError(
                f"vLLM cannot load {model.model}: {first_line(error)}\n"
                "Check its entry under models in calibrant.yaml. RAY_LOG_TO_DRIVER=1 shows vLLM's own log."
            ) from error
        self._top_logprobs = model.top_logprobs
        context_length = self._llm.llm_engine.model_config.max_model_len
        self._chat = ChatTokenizer(self._llm.get_tokenizer(), model, context_length)
        self._request_ids = map(str, count())
        self._running: dict[str, list[Request]] = {}  # the samples of each prompt, by vLLM's request id

    def exchange(self, items: Sequence[Request]) -> Batch:
        """Add these requests to the batch, and return the replies that finish next, which may be to earlier ones."""
        from vllm.exceptions import VLLMValidationError
        from vllm.inputs import tokens_input

        engine = self._llm.llm_engine
        prompts, finished = self._chat.encode(items)
        for samples, tokens in prompts:
            request_id = next(self._request_ids)
            sampling_params = _sampling_params(samples[0], len(samples), self._top_logprobs)
            try:
                engine.add_request(request_id, tokens_input(tokens), sampling_params, lora_request=self._lora)
                self._running[request_id] = samples
            except (ValueError, VLLMValidationError) as error:  # such as a grammar that it cannot compile
                finished += [(request, Reply(status="failed", reason=first_line(error))) for request in samples]
        # Returning early costs nothing: vLLM's core is a separate process, and keeps working until the next call.
        deadline = monotonic() + SECONDS_BETWEEN_EXCHANGES
        while self._running and not (finished and monotonic() > deadline):
            for output in engine.step():
                if not output.finished:
                    continue
                samples = self._running.pop(output.request_id)
                for completion in output.outputs:
                    request = samples[completion.index]
                    finished.append((request, self._reply(request, completion, len(output.prompt_token_ids))))
        return finished

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()

    def _reply(self, request: Request, completion: Any, prompt_tokens: int) -> Reply:
        """Convert one of vLLM's `CompletionOutput`s to a reply."""
        if completion.finish_reason not in ("stop", "length"):
            return Reply(status="failed", reason=f"vLLM ended it with {completion.finish_reason}")
        is_truncated = completion.finish_reason == "length"
        tokens = list(completion.token_ids if is_truncated else completion.token_ids[:-1])  # without the stop token
        steps = list(completion.logprobs or [])[: len(tokens)]  # for each position, the `Logprob`s by token id
        logprobs = [step[token].logprob for token, step in zip(tokens, steps, strict=False)]
        return Reply(
            text=completion.text,
            tokens=self._chat.decode_sequence(tokens) if request.logprobs else None,
            logprobs=logprobs if request.logprobs else None,
            alternatives=[self._alternatives(step) for step in steps] if request.alternatives else None,
            prompt_tokens=prompt_tokens,
            completion_tokens=len(tokens),
            **truncation_fields(is_truncated, request),
        )

    def _alternatives(self, step: dict[int, Any]) -> list[Alternative]:
        texts = self._chat.decode_each(step.keys())
        logprobs = [entry.logprob for entry in step.values()]
        return rank_alternatives(zip(texts, logprobs, strict=True))


def _sampling_params(request: Request, n_samples: int, top_logprobs: int) -> Any:
    """Return vLLM's `SamplingParams` for the samples of one prompt."""
    from vllm.platforms import current_platform
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    structure = None
    if request.schema:
        structure = StructuredOutputsParams(json=request.schema)
    elif request.pattern:
        structure = StructuredOutputsParams(regex=request.pattern)
    n_alternatives = top_logprobs if request.alternatives else 0  # 0 still gives the chosen token's log-probability
    return SamplingParams(
        n=n_samples,
        output_kind=RequestOutputKind.FINAL_ONLY,
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        # vLLM's CPU build crashes when a seeded prompt is prefilled in two chunks, as happens in any large batch.
        seed=None if current_platform.is_cpu() else request.seed,
        logprobs=n_alternatives if request.logprobs else None,
        structured_outputs=structure,
    )
