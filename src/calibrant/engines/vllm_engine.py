"""A `vllm.LLM`. It lives in a Ray actor, which gives it its GPUs and its private environment."""

import json
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from calibrant.engines.local import ChatTokenizer
from calibrant.engines.protocol import Alternative, Batch, Reply, Request, ending, likeliest
from calibrant.errors import CalibrantError, first_line
from calibrant.settings import Model


class VllmEngine:
    def __init__(self, model: Model, adapter: Path | None = None) -> None:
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

    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        # One overlong prompt would fail the whole batch, so lengths are checked first.
        fitting, too_long = self._chat.encode(requests)
        yield too_long
        if fitting:
            prompts = [{"prompt_token_ids": tokens} for _, tokens in fitting]
            sampling = [_sampling(request, self._top_logprobs) for request, _ in fitting]
            outputs = self._llm.generate(prompts, sampling, use_tqdm=False, lora_request=self._lora)
            yield [
                (request, self._reply(request, output)) for (request, _), output in zip(fitting, outputs, strict=True)
            ]

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()

    def _reply(self, request: Request, output: Any) -> Reply:
        completion = output.outputs[0]
        cut_off = completion.finish_reason == "length"
        tokens = list(completion.token_ids if cut_off else completion.token_ids[:-1])
        steps = list(completion.logprobs or [])[: len(tokens)]
        logprobs = [step[token].logprob for token, step in zip(tokens, steps, strict=False)]
        return Reply(
            text=completion.text,
            tokens=self._chat.pieces(tokens) if request.logprobs else None,
            logprobs=logprobs if request.logprobs else None,
            alternatives=[*map(self._alternatives, steps)] if request.alternatives else None,
            prompt_tokens=len(output.prompt_token_ids),
            completion_tokens=len(tokens),
            **ending(cut_off, request),
        )

    def _alternatives(self, step: dict[int, Any]) -> list[Alternative]:
        return likeliest(zip(self._chat.pieces(list(step)), (each.logprob for each in step.values()), strict=True))


def _sampling(request: Request, top_logprobs: int) -> Any:
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams

    structure = None
    if request.schema:
        structure = StructuredOutputsParams(json=request.schema)
    elif request.pattern:
        structure = StructuredOutputsParams(regex=request.pattern)
    return SamplingParams(
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        seed=request.seed,
        logprobs=top_logprobs * request.alternatives if request.logprobs else None,  # 0: the chosen token's alone
        structured_outputs=structure,
    )
