PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -type f -not -name '*.pyc')

.PHONY: demo test lint bench develop

demo: .venv/installed
	$(BIN)/python examples/breast_cancer.py

test: .venv/installed
	$(INSTALL) --group test
	$(BIN)/python -m pytest

lint: .venv/installed
	$(INSTALL) --group lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	git ls-files '*.cpp' '*.hpp' | xargs $(BIN)/clang-format --dry-run --Werror

bench: .venv/installed
	$(INSTALL) --group bench
	$(BIN)/python -m bench

# An editable install: Python changes apply at once, C++ changes after another `make develop`.
develop: | $(BIN)/pip
	$(INSTALL) --group build
	$(INSTALL) --no-build-isolation --config-settings build-dir=build/develop --editable .

.venv/installed: $(SOURCES) | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
