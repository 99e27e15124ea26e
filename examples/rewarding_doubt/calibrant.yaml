# Rewarding Doubt: can PPO teach a model to state its confidence, and does that carry to other datasets?
# Training needs the weights, so a server will not do.
models:
  llama: {engine: vllm, model: meta-llama/Meta-Llama-3-8B-Instruct, max_model_len: 8192}

datasets:
  triviaqa:
    path: data/triviaqa
    format: triviaqa
    judge: f1    # as the paper judges
    limit: &limit 10000    # for all four; null takes every row
  qampari: {path: data/qampari, format: qampari, limit: *limit}
  medqa: {path: data/medqa, format: medqa, limit: *limit, adapter: triviaqa__llama}
  commonsenseqa: {path: data/commonsenseqa, format: commonsenseqa, limit: *limit, adapter: triviaqa__llama}

methods: [stated, p_true, sequence_probability, probe]
doubt: {preset: paper}    # its 4-bit base needs the 4bit extra. Without this line, training is far quicker
