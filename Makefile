PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest lint check-install

demo: .venv/installed
	$(BIN)/fewlabels demo

test: .venv/installed-dev
	bash .ci/get-browser
	$(BIN)/pytest -n auto

test-lowest:
	bash .ci/get-browser
	PYTHON=$(PYTHON) bash .ci/test-lowest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

# Dependency groups need pip 25.1.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Most of torch is never imported, so compiling it ahead would be wasted.
.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --no-compile --group dev
	touch $@
