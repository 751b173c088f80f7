PYTHON ?= python3
BIN := .venv/bin
# Wheels only, so that no compiler is needed.
INSTALL := $(BIN)/pip install --only-binary=:all: -c constraints.txt
IS_RECENT := -c "import sys; sys.exit(sys.version_info < (3, 15))"

.PHONY: demo test lint reference python

demo: .venv/installed
	$(BIN)/soundalike demo

# Compiled first: the tests start the program often, and Python may be told not to cache.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q bot lm migrations
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m bot.cli.reference | diff -u docs/reference.md - \
		|| { echo "docs/reference.md is out of date: run 'make reference'." >&2; exit 1; }

reference: .venv/installed
	$(BIN)/python -m bot.cli.reference > docs/reference.md

# Makes .venv, or makes it again if an older Python made it.
python:
	@$(BIN)/python $(IS_RECENT) 2>/dev/null || { \
		$(PYTHON) $(IS_RECENT) 2>/dev/null || { \
			echo "soundalike needs Python 3.15 or newer: install it, and name it as in 'make PYTHON=python3.15'." >&2; \
			exit 1; }; \
		$(PYTHON) -m venv --clear .venv; }

.venv/installed: pyproject.toml constraints.txt .python-version | python
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt .python-version | python
	$(INSTALL) -e ".[dev]"
	touch $@ .venv/installed
