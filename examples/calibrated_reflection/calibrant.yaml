# Calibrated Reflection: does reflecting on each label, and weighting by distance, give a better confidence?
models:
  llama: {engine: vllm, model: meta-llama/Llama-3.1-8B-Instruct, max_model_len: 8192}
  # Or any server: {engine: openai, model: NAME, base_url: "http://127.0.0.1:8000/v1", api_key_env: MY_KEY}

datasets:
  helpsteer2:
    path: data/helpsteer2
    format: helpsteer2
    limit: &limit 2000    # for both; null takes every row
    methods: [log_probability, stated, mcs, mcs_debate, mcs_r, mcs_debate_c, mcs_rc]
  trex:
    path: data/trex
    format: trex
    limit: *limit
    methods: [log_probability, stated, probe, stated_debate, stated_reflection]    # probe needs a local model

test_share: 0.7    # only the probe is trained
