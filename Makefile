PYTHON ?= python3
BIN := .venv/bin
# The release that the tests run against. `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0

.PHONY: demo test quick lint docs install

demo: install
	$(BIN)/calibrant demo demo

# One thread each, or the two workers' threads wait for one another.
test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

quick: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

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
