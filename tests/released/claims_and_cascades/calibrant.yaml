datasets:
  rag: {path: rag.jsonl}
  invoices: {path: invoices.csv}
  small: {path: small.csv, second_opinions: [large], log_served: served}
  large: {path: large.csv}
cascades:
  both: {stages: [small, large], max_accuracy_loss: 0.05}
