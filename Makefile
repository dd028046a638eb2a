PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: sweep test test-all test-fast lint benchmark

sweep: $(VENV)/.installed
	$(BIN)/mnist-exp sweep quickstart

test: $(VENV)/.installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not extra" $(ARGS)

test-all: $(VENV)/.installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

test-fast: $(VENV)/.installed-test
	$(BIN)/pytest -n auto --maxprocesses 2 --dist loadfile -m "not slow" $(ARGS)

lint: $(VENV)/.installed-lint $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
