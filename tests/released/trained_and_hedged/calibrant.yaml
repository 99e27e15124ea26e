models:
  smol: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
datasets:
  symbols: {path: "days/*.csv"}
methods: [log_probability, stated]
decisions: {wrong_cost: 1.5}
doubt: {epochs: 1, layers: 1, objective: exact}
hedging: {editor: smol, attempts: 1}
nightly: {min_new_labels: 10, tolerance: 1}
