# Settings of the Dagster instance. `calibrant run` and `calibrant ui` keep its history in warehouse/dagster.
telemetry:
  enabled: false
nux:
  enabled: false  # the form that asks for your email address

# A run may fill every GPU, so those launched from the interface take turns.
concurrency:
  runs:
    max_concurrent_runs: 1

run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60  # else a cancelled run keeps its pool slot
