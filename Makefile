# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/python -m pytest -q
APPS := .models/apps
QUICK := not (slow or model or browser or tool)

.PHONY: demo test test-slow test-models test-apps lint schemas serve-model locomo scifact calibration kill-test bench

demo: .venv/.core
	@$(BIN)/python -m examples.support.demo

test: .venv/.dev
	$(PYTEST) -n auto --maxprocesses=4 -m "$(QUICK)"

# Simulations, many processes, a browser and other programs. A missing program skips its tests.
test-slow: .venv/.dev
	$(PYTEST) -n auto --maxprocesses=4 -rs -m "not ($(QUICK)) and not model"

# Downloads small models, and runs one at a time.
test-models: .venv/.local
	$(PYTEST) -rs -m model

# Gates on apps that use LiteLLM, LangChain, LlamaIndex and pydantic-ai, which stay out of .venv.
test-apps: $(APPS)/.installed
	$(APPS)/bin/python -m pytest -q -rs tests/watch/test_apps.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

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

kill-test: .venv/.dev
	$(BIN)/python -m benchmarks.kill

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed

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
