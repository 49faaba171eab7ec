PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
CUDA ?= cuda13
BIN := $(VENV)/bin
OLDEST_JAX := 0.11.2
EXTRAS := dev notebooks docs bench bench-nn $(CUDA)
INSTALL := $(BIN)/python -m pip install -q --no-compile
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-slow test-core test-notebooks notebooks docs lint
.PHONY: benchmark benchmark-gpu benchmark-nn survey work-precision papers

demo: $(VENV)/.base
	$(BIN)/python scripts/demo.py

test: $(VENV)/.dev
	$(PYTEST) -m "not slow"

# An empty XLA_FLAGS gives the options that users have, not those of tests/conftest.py.
test-slow: $(VENV)/.dev
	$(PYTEST) -m "slow and not optimised and not notebook"
	XLA_FLAGS= $(PYTEST) -m optimised

test-core: $(VENV)/.dev $(VENV)/oldest-jax
	PYTHONPATH=$(abspath $(VENV)/oldest-jax) XLA_FLAGS= $(PYTEST) -m core

test-notebooks: $(VENV)/.dev $(VENV)/.notebooks
	XLA_FLAGS= $(PYTEST) -m notebook tests/project/test_notebooks.py

notebooks: $(VENV)/.notebooks
	$(BIN)/python scripts/store_notebooks.py

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

benchmark: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.fit

benchmark-nn: $(VENV)/.bench-nn
	$(BIN)/python -m benchmarks.nn
	$(BIN)/python -m benchmarks.neural_ode

benchmark-gpu: $(VENV)/.$(CUDA)
	$(BIN)/python -m benchmarks.gpu

survey: $(VENV)/.base
	$(BIN)/python -m benchmarks.survey

work-precision: $(VENV)/.bench
	$(BIN)/python -m benchmarks.work_precision

papers: $(VENV)/.base
	$(BIN)/python -m papers.hopfield
	$(BIN)/python -m papers.cancer_chaos
	$(BIN)/python -m papers.chua_mlp
	$(BIN)/python -m papers.cancer_observer

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/oldest-jax: | $(BIN)/python
	$(INSTALL) --no-deps --target $@ jax==$(OLDEST_JAX) jaxlib==$(OLDEST_JAX)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(EXTRAS:%=$(VENV)/.%): $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) -e ".[$*]"
	touch $@
