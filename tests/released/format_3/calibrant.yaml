datasets:
  rag: {path: rag.jsonl, decisions: {target_error: 0.3}}
  invoices: {path: invoices.csv}
  small: {path: small.csv, second_opinions: [large]}
  large: {path: large.csv}
cascades:
  both: {stages: [small, large], max_accuracy_loss: 0.05}
