PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup demo test lint pins

setup: $(VENV)/.installed

$(VENV)/.installed: setup.py constraints.txt scripts/install.sh
	$(PYTHON) -m venv $(VENV)
	scripts/install.sh $(VENV) --editable '.[build,dev]'
	touch $@

demo: setup
	$(BIN)/panoloc demo

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs uv. Keeps the pins that still fit; PINS=--upgrade renews them.
pins:
	uv pip compile setup.py --all-extras --universal --python-version 3.10 --no-header --no-annotate \
		--quiet --output-file constraints.txt $(PINS)
