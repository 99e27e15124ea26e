# Neighbour calibration: does the record on similar questions beat the usual scores?
models:
  llama: {engine: vllm, model: meta-llama/Llama-3.1-8B-Instruct, max_model_len: 8192}
  # Or any server: {engine: openai, model: NAME, base_url: "http://127.0.0.1:8000/v1", api_key_env: MY_KEY}

datasets:
  commonsenseqa:
    path: data/commonsenseqa
    format: commonsenseqa
    limit: &limit 2000    # for all four; null takes every row
  nq_open: {path: data/nq_open, format: nq_open, limit: *limit, judge: f1}
  sciq: {path: data/sciq, format: sciq, limit: *limit}
  # Its makers grade with a model, and word overlap undercounts. To do the same, set judge: {model: NAME}.
  simpleqa: {path: data/simpleqa, format: simpleqa, limit: *limit, judge: f1}

methods: [p_true, p_true_scaled, apricot, semantic_entropy, laplacian_eigv, kernel_entropy]
sampling: {samples: 10}
