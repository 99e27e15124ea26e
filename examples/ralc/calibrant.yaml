# RALC: do answers that are reworded from a calibrated signal read as sure as they deserve?
models:
  llama: {engine: vllm, model: meta-llama/Llama-3.1-8B-Instruct, max_model_len: 8192}
  # Or any server: {engine: openai, model: NAME, base_url: "http://127.0.0.1:8000/v1", api_key_env: MY_KEY}

datasets:
  mmlu:
    path: data/mmlu
    format: mmlu
    limit: &limit 1000    # for all three; null takes every row
  squad_v2: {path: data/squad_v2, format: squad_v2, limit: *limit}
  truthfulqa: {path: data/truthfulqa, format: truthfulqa, limit: *limit}

methods: [semantic_entropy_weighted]    # it draws the samples, with their probabilities
sampling: {samples: 20}

hedging:
  signal: semantic
  compare: [linguistic, token]
  editor: llama
  raters: [llama]    # the paper has three models. Write further ones out here, as {engine: ..., model: ...}
  strategies: [hedged_qa, direct, retrieval, ralc]
