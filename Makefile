PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: bench bench-postmortem bench-shim soak demo test test-browser test-scale test-frameworks test-install lint format clean

demo: $(READY)
	$(BIN)/hoptrace demo

test: $(READY)
	$(BIN)/pytest -n 2 -m "not install and not frameworks and not scale and not browser"

test-frameworks: $(READY)
	$(BIN)/pytest -n 2 -m frameworks tests/frameworks

test-install: $(READY)
	$(BIN)/pytest -m install

test-browser: $(READY)
	$(BIN)/pytest -m browser tests/dashboards

test-scale: $(READY)
	$(BIN)/pytest -m scale tests/scale

bench: $(READY)
	$(BIN)/python benchmarks/ingest.py

soak: $(READY)
	$(BIN)/python benchmarks/soak.py

bench-postmortem: $(READY)
	$(BIN)/python benchmarks/faults.py --seed 4
	$(BIN)/python benchmarks/large_run.py

bench-shim: $(READY)
	$(BIN)/python benchmarks/shim.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean:
	rm -rf .venv .venv-frameworks dist .hoptrace-demo

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hoptrace needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@
