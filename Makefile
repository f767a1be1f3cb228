PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint bench

run: .venv/all.installed
	$(BIN)/goldspan demo

# The tests make thousands of synced writes, so their files go into memory where 8 GB of it is free.
SHM_KB := $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 8000000 { print $$4 }')
ifneq ($(SHM_KB),)
test test-slow: export TMPDIR := /dev/shm
endif

test: .venv/dev.installed
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "not slow and not browser"

test-slow: export GOLDSPAN_OLDEST_CHDB := $(CURDIR)/.venv/oldest-chdb
test-slow: .venv/dev.installed .venv/oldest-chdb
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "slow or browser"

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Under an hour, on Linux. The peers and the stores go into .bench.
bench: export PYTHONPATH := tests
bench: .venv/dev.installed
	for part in throughput cores sdk growth small_requests long_history open_trace run_page services panels history; do $(BIN)/python benchmarks/speed/$$part.py || exit; done

# This release holds ClickHouse 25.8, the oldest that is supported.
.venv/oldest-chdb: | .venv/dev.installed
	$(BIN)/uv pip install --quiet --python .venv --no-deps --target $@ chdb==4.0.2

.venv/%.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
