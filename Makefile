PYTHON ?= python3
BIN := .venv/bin
# The release that the tests run against. `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
# An environment that has Calibrant with its vllm and dev extras, for `make test-vllm`.
VLLM_ENV ?= .venv

.PHONY: demo test quick test-vllm lint docs install

demo: install
	$(BIN)/calibrant demo demo

# One thread each, or the two workers' threads wait for one another.
test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

quick: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

# The tests that `make test` skips for want of vLLM. The import makes this fail without it.
test-vllm:
	$(VLLM_ENV)/bin/python -c 'import vllm'
	$(VLLM_ENV)/bin/python -m pytest tests/integration/test_real_models.py -k vllm

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/generate.py

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check '$(TORCH)' --editable '.[dev]'
	touch $@
