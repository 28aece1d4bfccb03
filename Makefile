# Needs only make and Python 3.11 or later. `make demo PYTHON=python3.12` picks the Python.
PYTHON ?= $(firstword $(foreach name,python3 python3.15 python3.14 python3.13 python3.12 python3.11 python,\
	$(shell $(name) -c 'import sys; sys.version_info < (3, 11) or print("$(name)")' 2>/dev/null)))
BIN := .venv/bin
SOURCE := instrumentation audit sample_runs dashboard cli
# uv takes seconds where pip takes minutes. Without bytecode, every start would take seconds too.
INSTALL = $(if $(shell command -v uv),uv pip install --compile-bytecode --python $(BIN)/python,$(BIN)/pip install)

.PHONY: demo test lint benchmark screenshots

demo: .venv/.installed
	$(BIN)/twice demo $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: .venv/.installed-dev
	$(BIN)/python docs/screenshots.py

$(BIN)/pip:
	$(if $(PYTHON),,$(error Twice needs Python 3.11 or later, and none is on the PATH))
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --quiet --editable .
	$(BIN)/python -m compileall -q $(SOURCE)
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q $(SOURCE)
	touch $@ .venv/.installed
