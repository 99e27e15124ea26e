# Calibrant's demo. Change anything and `calibrant run` again: only what is stale is redone.
models:
  smol: {model: HuggingFaceTB/SmolLM2-360M-Instruct}

datasets:
  # Capitals from GeoNames (CC BY 4.0), the chemical elements, and multiplication.
  facts:
    path: facts.csv
    methods: [log_probability]
    task:
      instruction: Answer with a name, a symbol or a number alone.
      max_tokens: 12
      examples:
        - {question: "Which city is the capital of Bavaria?", answer: Munich}
        - {question: "What is the chemical symbol for deuterium?", answer: D}
        - {question: "What is 3 times 100?", answer: 300}

  # Twelve reviews made up for the demo. Their ratings are model-labelled.
  reviews:
    path: reviews.csv
    methods: [log_probability, stated, self_consistency, mcs_r, mcs_rc]
    task:
      instruction: How satisfied is the writer of this review?
      rubric: {1: angry, 2: disappointed, 3: mixed, 4: pleased, 5: delighted}

  # Recorded answers about a briefing, scored sentence by sentence. Templates wrote them, and planted the mistakes.
  briefings:
    path: briefings.csv

# Small, so that two cores finish in minutes.
sampling: {samples: 5, feedback_chars: 40}
