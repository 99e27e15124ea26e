# Where Dagster finds the assets. The project is the working folder, or CALIBRANT_PROJECT.
load_from:
  - python_module:
      module_name: calibrant.pipelines.definitions
      location_name: calibrant
