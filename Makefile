PYTHON ?= python3
BIN := .venv/bin
TEST_TOOLS := openpyxl pytest pytest-xdist
QUICK := tests/tables tests/present/test_exports.py tests/present/test_plots.py tests/cli/test_fit.py tests/test_estimator.py

.PHONY: demo test test-lowest test-newest lint bench bench-quick

demo: .venv/.runtime
	$(BIN)/undergraph demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2

test-lowest test-newest: test-%: .venv-%/.installed
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-$*/numba .venv-$*/bin/python -m pytest -q -n 2 --disable-warnings $(QUICK)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src

bench: .venv/.dev
	$(BIN)/python -m benchmarks

bench-quick: .venv/.dev
	$(BIN)/python -m benchmarks --quick

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# Every ">=" of the package and of its formats becomes "==".
.venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable . $(TEST_TOOLS) \
		$$(grep -oE '"[a-z-]+>=[0-9.]+"' $< | tr -d '"' | tr '>' '=')
	touch $@

# Without anndata, which holds pandas back.
.venv-newest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable . $(TEST_TOOLS) pyarrow pyreadstat
	touch $@
