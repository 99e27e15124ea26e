"""A `vllm.LLM`. It lives in a Ray actor, which gives it its GPUs and its private environment."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any

from calibrant.config import Model
from calibrant.engines.local import ChatTokenizer
from calibrant.engines.protocol import Alternative, Batch, Reply, Request, ending, likeliest
from calibrant.errors import CalibrantError, first_line

SECONDS_BETWEEN_EXCHANGES = 0.25


class VllmEngine:
    """Requests join as others finish. `LLM.generate` would let the batch run dry before it returned."""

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
        self._ids = map(str, count())
        self._running: dict[str, list[Request]] = {}

    def exchange(self, items: Sequence[Request]) -> Batch:
        from vllm.exceptions import VLLMValidationError
        from vllm.inputs import tokens_input

        engine = self._llm.llm_engine
        fitting, finished = self._chat.encode(items)
        for samples, tokens in fitting:
            name, sampling = next(self._ids), _sampling(samples[0], len(samples), self._top_logprobs)
            try:
                engine.add_request(name, tokens_input(tokens), sampling, lora_request=self._lora)
                self._running[name] = samples
            except (ValueError, VLLMValidationError) as error:  # such as a grammar that it cannot compile
                finished += [(request, Reply(status="failed", reason=first_line(error))) for request in samples]
        # vLLM's core is a process of its own, and works on while the driver is asked for more.
        until = monotonic() + SECONDS_BETWEEN_EXCHANGES
        while self._running and not (finished and monotonic() > until):
            for output in (each for each in engine.step() if each.finished):
                samples, read = self._running.pop(output.request_id), len(output.prompt_token_ids)
                finished += [
                    (samples[each.index], self._reply(samples[each.index], each, read)) for each in output.outputs
                ]
        return finished

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()

    def _reply(self, request: Request, completion: Any, prompt_tokens: int) -> Reply:
        if completion.finish_reason not in ("stop", "length"):
            return Reply(status="failed", reason=f"vLLM ended it with {completion.finish_reason}")
        cut_off = completion.finish_reason == "length"
        tokens = list(completion.token_ids if cut_off else completion.token_ids[:-1])
        steps = list(completion.logprobs or [])[: len(tokens)]
        logprobs = [step[token].logprob for token, step in zip(tokens, steps, strict=False)]
        return Reply(
            text=completion.text,
            tokens=self._chat.spelling(tokens) if request.logprobs else None,
            logprobs=logprobs if request.logprobs else None,
            alternatives=[*map(self._alternatives, steps)] if request.alternatives else None,
            prompt_tokens=prompt_tokens,
            completion_tokens=len(tokens),
            **ending(cut_off, request),
        )

    def _alternatives(self, step: dict[int, Any]) -> list[Alternative]:
        return likeliest(zip(self._chat.pieces(step), (each.logprob for each in step.values()), strict=True))


def _sampling(request: Request, samples: int, top_logprobs: int) -> Any:
    from vllm.platforms import current_platform
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    structure = None
    if request.schema:
        structure = StructuredOutputsParams(json=request.schema)
    elif request.pattern:
        structure = StructuredOutputsParams(regex=request.pattern)
    return SamplingParams(
        n=samples,
        output_kind=RequestOutputKind.FINAL_ONLY,
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        # vLLM's CPU build crashes when a prompt with a seed is read in two steps, as some are in any large batch.
        seed=None if current_platform.is_cpu() else request.seed,
        logprobs=top_logprobs * request.alternatives if request.logprobs else None,  # 0: the chosen token's alone
        structured_outputs=structure,
    )
