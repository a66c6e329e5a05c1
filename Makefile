# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/python -m pytest -q
APPS := .models/apps
QUICK := not (slow or long or model or browser or tool)

.PHONY: demo test test-slow test-models test-apps test-scorers test-latest lint reference schemas serve-model locomo scifact calibration kill-test bench

demo: .venv/.core
	@$(BIN)/python -m examples.support.demo

test: .venv/.dev
	$(PYTEST) -n auto --maxprocesses=4 -m "$(QUICK)"

# Simulations, many processes, a browser and other programs. A missing program skips its tests.
test-slow: .venv/.dev
	$(PYTEST) -n auto --maxprocesses=4 -rs -m "not ($(QUICK)) and not (long or model)"

# Downloads small models, and runs one at a time.
test-models: .venv/.local
	$(PYTEST) -rs -m model

# Gates on apps that use LiteLLM, LangChain, LlamaIndex and pydantic-ai, which stay out of .venv.
test-apps: $(APPS)/.installed
	$(APPS)/bin/python -m pytest -q -rs tests/watch/test_apps.py

# `wrap` on DeepEval, Ragas, autoevals and pydantic-evals, which stay out of .venv.
SCORERS := .models/scorers
test-scorers: $(SCORERS)/.installed
	DEEPEVAL_TELEMETRY_OPT_OUT=1 RAGAS_DO_NOT_TRACK=true $(SCORERS)/bin/python -m pytest -q -rs \
		-p no:deepeval -p no:langsmith_plugin tests/metrics/test_wrapping_packages.py

# pip's resolver is very slow on these. Ragas 0.4 can't be imported with a later langchain-community.
$(SCORERS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(SCORERS)
	$(SCORERS)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(SCORERS)/bin/uv pip install --quiet --python $(SCORERS)/bin/python -e . hypothesis pytest-asyncio \
		deepeval ragas autoevals pydantic-evals "pydantic-ai-slim[openai]" "langchain-community<0.4.2"
	@touch $@

# The paths that depend most on the interpreter, on the newest Python. Needs micromamba.
LATEST := .models/python-3.14
test-latest: $(LATEST)/.installed
	$(LATEST)/bin/python -m pytest -q -m "$(QUICK)" tests/runner/test_lazy_annotations.py \
		tests/runner/test_runner.py tests/runner/test_executor.py tests/watch/test_watching.py

$(LATEST)/.installed: pyproject.toml
	micromamba create -q -y -p "$(CURDIR)/$(LATEST)" -c conda-forge python=3.14 pip
	$(LATEST)/bin/python -m pip install --quiet --disable-pip-version-check -e . httpx hypothesis
	@touch $@

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

reference: .venv/.core
	$(BIN)/python -m tools.make_reference

schemas: .venv/.core
	$(BIN)/python -m tools.make_schemas

serve-model: .venv/.local
	bash tools/serve_model.sh

locomo: .venv/.local
	$(PYTEST) --evalgate examples/locomo

scifact: .venv/.local
	$(BIN)/python -m examples.rerank.study

calibration: .venv/.dev
	$(BIN)/python -m benchmarks.calibration
	$(PYTEST) -n auto --maxprocesses=4 -m long

kill-test: .venv/.dev
	$(BIN)/python -m benchmarks.kill

# A missed target fails it, but only after all have run.
bench: .venv/.dev
	@status=0; for part in speed marked_items watching; do \
		$(BIN)/python -m benchmarks.$$part || status=1; done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(PIP) -e .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(PIP) -e ".[dev]"
	@touch $@ .venv/.core

# The release of torch that the published figures were measured with.
.venv/.local: .venv/.dev
	$(PIP) torch==2.13.0
	$(PIP) -e ".[local]"
	@touch $@

$(APPS)/.installed: pyproject.toml Makefile
	$(PYTHON) -m venv $(APPS)
	$(APPS)/bin/python -m pip install --quiet --disable-pip-version-check -e . \
		hypothesis pytest-asyncio pytest-xdist aiohttp anthropic boto3 google-genai httpx ollama \
		fastapi langchain langchain-openai litellm "pydantic-ai-slim[openai]" \
		llama-index-core llama-index-embeddings-openai llama-index-llms-openai
	@touch $@
