# Every target sets up .venv first. The README has the same commands without make.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: reproduce test lab lint bench constraints

# With ARGS, such as ARGS="--runs 3", or without all the data, results go to results/ and the committed ones stay.
reproduce: .venv/dev
	$(BIN)/fewfit reproduce $(or $(ARGS),--out .)

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lab: .venv/dev
	$(BIN)/jupyter lab notebooks/00_start_here.ipynb $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python -m benchmarks $(SECTIONS)

# One file for every platform. It keeps the pins that still fit; delete it first to renew them all.
constraints:
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.15 --no-annotate \
		--custom-compile-command "make constraints" --output-file constraints.txt

.venv/dev: pyproject.toml constraints.txt
	$(PYTHON) -c "import sys; sys.version_info >= (3, 15) or sys.exit('fewfit needs Python 3.15 or newer: make PYTHON=...')"
	$(PYTHON) -m venv .venv
	$(INSTALL) ".[dev]"
	touch $@

.venv/bench: .venv/dev
	$(INSTALL) ".[bench]"
	touch $@
