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

  # The model fills in a JSON record from a briefing on three countries, and each field gets a probability.
  briefings:
    path: briefings.csv
    methods: [grounding, claim_tokens]
    task:
      instruction: Reply with JSON alone, with the keys capital, currency and population.
      max_tokens: 48
      examples:
        - question: Bavaria is governed from Munich. Its 13,000,000 people pay with the Euro. Describe Bavaria.
          answer: '{"capital": "Munich", "currency": "Euro", "population": 13000000}'

  # A language model wrote these 80 reviews for the demo, so their ratings are model-labelled.
  # To see Calibrated Reflection at work, add the method mcs_r. It is much slower.
  reviews:
    path: reviews.csv
    methods: [log_probability, stated, self_consistency]
    task:
      kind: ordinal
      instruction: What is the sentiment of this review?
      labels: [negative, mixed, positive]

# Small, so that two cores finish in minutes.
sampling: {samples: 5, feedback_chars: 40}
