# Settings of the Dagster instance. `calibrant run` and `calibrant ui` keep its history in warehouse/dagster.
telemetry:
  enabled: false
nux:
  enabled: false  # the form that asks for your email address

# Runs that need the GPU or the same endpoint take turns, through pools. This bounds the memory of all the others.
concurrency:
  runs:
    max_concurrent_runs: 4

run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60  # else a cancelled run keeps its pool slot
