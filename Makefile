# `make demo` and `make test` need only Python 3.11 or newer; they build their own environment in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: demo test lint test-real test-editors test-install test-projects test-extension test-e2e bench vsix lock

demo: .venv/.local
	$(BIN)/python fixtures/demo.py

test: lint
	$(BIN)/pytest -q -n auto

# mypy checks the embedded model against its libraries.
lint: .venv/.dev .venv/.local
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-real: .venv/.dev .venv/.local
	$(BIN)/pytest -q -m real_model

test-editors: .venv/.dev
	$(BIN)/pytest -q -m editors -n 2

test-install: .venv/.dev
	$(BIN)/pytest -q -m install -n 2 --dist loadgroup

test-projects: .venv/.dev
	$(BIN)/pytest -q -m projects -n 2 --dist loadgroup

test-extension: vscode-extension/node_modules
	npm --prefix vscode-extension run check

test-e2e: vsix
	npm --prefix vscode-extension run e2e

# Needs npm, git, ripgrep and bubblewrap 0.11 or newer. Single rows: `make bench ROWS="fan-out grep"`.
bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ROWS)

vsix: .venv/.dev vscode-extension/node_modules
	npm --prefix vscode-extension run package

# Needs uv.
lock:
	uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.dev .venv/.local: .venv/.%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@

vscode-extension/node_modules: vscode-extension/package-lock.json
	npm --prefix vscode-extension ci
	touch $@
