PYTHON ?= python3
VENV ?= .venv
# A sourced ROS 2 puts its own packages and pytest plugins on PYTHONPATH; this environment must not see them.
BIN := PYTHONPATH= $(VENV)/bin

.PHONY: setup demo test lint wheels pins

setup: $(VENV)/.installed

$(VENV)/.installed: setup.py constraints.txt scripts/install.sh
	$(PYTHON) -m venv $(VENV)
	PYTHONPATH= scripts/install.sh $(VENV) --editable '.[bench,build,dev,ray]'
	touch $@

demo: setup
	$(BIN)/panoloc demo
ifneq ($(ROS_DISTRO)$(filter 1,$(FETCH_ROS)),)
	scripts/with_ros.sh python scripts/ros2_launch.py replay.launch.py \
		map:=panoloc-demo/map bag:=panoloc-demo/town/drive-bag out:=panoloc-demo/replay
endif

test: export PANOLOC_DEMO := $(CURDIR)/.cache/test-demo
test: setup
	$(BIN)/panoloc demo --out "$$PANOLOC_DEMO"
	$(BIN)/python test/cnn_maps.py "$$PANOLOC_DEMO"
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
	scripts/test_ros.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheels: setup
	PYTHONPATH= scripts/check_wheels.sh $(VENV)

# Keeps the pins that still fit; PINS=--upgrade renews them.
pins: setup
	$(BIN)/uv pip compile setup.py --all-extras --universal --python-version 3.10 --no-header --no-annotate \
		--quiet --output-file constraints.txt $(PINS)
