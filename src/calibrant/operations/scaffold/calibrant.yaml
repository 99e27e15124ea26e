# A Calibrant project. Its results live in warehouse/ beside this file.
#
# Models answer your questions. A file of recorded answers needs none. For example:
#
#   models:
#     small: {model: HuggingFaceTB/SmolLM2-360M-Instruct}    # in this process; needs no GPU
#     llama: {engine: vllm, model: meta-llama/Llama-3.1-8B-Instruct, workers: 4}
#     api: {engine: openai, model: my-model, base_url: "http://127.0.0.1:8000/v1", api_key_env: MY_KEY}
#
# `calibrant add FILE --name NAME` checks a dataset and lists it here. For example:
#
#   datasets:
#     support: {path: "data/support/*.csv"}                  # files that arrive later join it
#     logs: {path: data/logs.xlsx, columns: {question: Prompt}, scores: {stated: {scale: 10}}}

# Confidence methods, for the answers that a model gives here.
methods: [log_probability, stated, self_consistency]

# `calibrant ui` and `calibrant daemon` recalibrate every night. For example:
#
#   nightly: {cron: "0 2 * * *", timezone: Europe/Berlin, webhook_env: CALIBRANT_WEBHOOK}
#   recency: {half_life_days: 14}                            # by each row's timestamp
