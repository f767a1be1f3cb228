PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint bench

run: .venv/all.installed
	$(BIN)/goldspan demo

test: .venv/dev.installed
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "not slow"

test-slow: .venv/dev.installed
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m slow

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Under an hour, on Linux. The peers and the stores go into .bench.
bench: export PYTHONPATH := tests
bench: .venv/dev.installed
	for part in throughput sdk growth history; do $(BIN)/python benchmarks/speed/$$part.py || exit; done

.venv/%.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
