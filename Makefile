PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTHONS := 3.11 3.12 3.13 3.14
SPARK := .venv/.spark
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
# The tests make a dozen environments, which uv fills several times faster than pip.
UV_INSTALL := $(BIN)/uv pip install --quiet --editable

.PHONY: demo test test-browser test-frameworks test-install test-pythons test-scale test-slow \
	soak lint format record-facts clean bench bench-pages bench-postmortem bench-scale bench-shim

demo: $(READY)
	$(BIN)/hoptrace demo

test: $(READY)
	$(BIN)/pytest -n 2 -m "not (browser or frameworks or install or scale or slow)"

test-slow: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-browser: $(READY)
	$(BIN)/pytest -m browser tests/dashboards

test-frameworks: $(READY)
	$(BIN)/pytest -n 2 -m frameworks tests/frameworks

test-install: $(READY)
	$(BIN)/pytest -m install

# The shim's tests on each supported Python, from conda-forge, except that of .venv. The newest runs
# them all, and the others those that depend on the interpreter's frames, generators and threads.
test-pythons: $(READY)
	set -e; for version in $(PYTHONS); do \
	  $(BIN)/python -V | grep -qF " $$version." && continue; \
	  prefix="$(CURDIR)/.pythons/$$version"; \
	  [ -d "$$prefix" ] || micromamba create -y -q -p "$$prefix" --override-channels -c conda-forge python=$$version; \
	  $(UV_INSTALL) ".[test]" --python "$$prefix/bin/python"; \
	  [ $$version = $(lastword $(PYTHONS)) ] && tests=tests/shim || tests=tests/shim/tracing; \
	  "$$prefix/bin/python" -m pytest -n 2 -m "not slow" $$tests; \
	done

# SeaweedFS is the S3 server. Without it or Java, the tests that need it are skipped.
test-scale: $(SPARK)
	if ! command -v weed >/dev/null && [ ! -x .seaweedfs/bin/weed ] && command -v micromamba >/dev/null; \
	then micromamba create -y -q -p "$(CURDIR)/.seaweedfs" --override-channels -c conda-forge seaweedfs; fi
	PATH="$(CURDIR)/.seaweedfs/bin:$$PATH" $(BIN)/pytest -m scale tests/scale

soak: $(READY)
	$(BIN)/python benchmarks/soak.py

bench: $(READY)
	$(BIN)/python benchmarks/agent_loops.py
	$(BIN)/python benchmarks/ingest.py
	$(BIN)/python benchmarks/transcript_folder.py

bench-pages: $(READY)
	[ -d .bench/pages ] || $(BIN)/python benchmarks/large_store.py .bench/pages --spans 10000000
	$(BIN)/python benchmarks/pages.py .bench/pages

bench-postmortem: $(READY)
	$(BIN)/python benchmarks/faults.py --seed 4
	$(BIN)/python benchmarks/answers.py
	$(BIN)/python benchmarks/large_run.py

bench-scale: $(SPARK)
	$(BIN)/python benchmarks/scale.py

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

record-facts: $(READY)
	$(BIN)/python tests/analysis/facts/test_version.py

clean:
	rm -rf .venv .venv-frameworks .bench .pythons .seaweedfs dist .hoptrace-demo

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hoptrace needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(INSTALL) ".[dev]"
	@touch $@

$(SPARK): $(READY)
	$(UV_INSTALL) ".[dev,spark]" --python $(BIN)/python
	@touch $@
