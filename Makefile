PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
READY := .venv/.ready
PROGRAMS := .venv/programs
TOOLCHAINS := .venv/toolchains
LOCK := $(BIN)/uv pip compile --no-config --quiet --universal --python-version 3.11 --generate-hashes \
	--system-certs --no-annotate --custom-compile-command "make lock"

.PHONY: help demo test coverage generate lock lint-workflows sweep builds bench fuzz upstream act gitea picture

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s%s\n", $$1, $$2 }' Makefile

demo: $(READY) ## Fix a bug from an issue on a local GitHub; LIVE=1 uses the real model and your key
	@$(BIN)/handbell try --demo $(if $(filter 1,$(LIVE)),--live)

test: $(READY) ## Check style, types and layers, then run the tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --dist worksteal

coverage: $(READY) ## Run the tests with branch coverage, subprocesses included
	$(BIN)/python scripts/measure_coverage.py -n auto --dist worksteal

generate: $(READY) ## Rewrite both action.yml files and docs/reference.md from the tables in the code
	$(BIN)/python scripts/generate.py

lock: $(READY) ## Rewrite requirements/ from pyproject.toml and check its wheels; UPGRADE=1 also moves the pins
	$(LOCK) pyproject.toml --group dev --group build $(if $(filter 1,$(UPGRADE)),--upgrade) -o requirements/dev.txt
	printf 'rich\ntyper\nuv\n' | $(LOCK) pyproject.toml --excludes - -c requirements/dev.txt \
		--no-emit-package claude-agent-sdk -o requirements/action.txt
	echo claude-agent-sdk | $(LOCK) - --no-deps -c requirements/dev.txt -o requirements/sdk.txt
	$(LOCK) --group build -c requirements/dev.txt -o requirements/build.txt
	echo uv | $(LOCK) - -c requirements/dev.txt -o requirements/uv.txt
	$(BIN)/python scripts/check_wheels.py

lint-workflows: ## Check the actions, workflows and examples; needs actionlint and zizmor on PATH
	actionlint $(wildcard .github/workflows/*.yml examples/*.yml)
	zizmor --offline action.yml base-action/action.yml $(wildcard .github/workflows/*.yml examples/*.yml)

sweep: $(READY) ## Run all whole runs, with a fault at every request and stage
	$(BIN)/pytest -n auto --dist worksteal tests/whole tests/checks tests/checkout --sweep

builds: $(READY) $(TOOLCHAINS)/bin/pipx ## Compare real projects' tests as a step and in the sandbox; ONLY="NAME..." picks some
	PATH="$(abspath $(TOOLCHAINS))/bin:$$PATH" $(BIN)/python scripts/compare_builds.py $(ONLY)

$(TOOLCHAINS)/bin/pipx:
	@command -v micromamba >/dev/null || { echo "make builds needs micromamba, to install Node.js, Go, Ruby and Python."; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(TOOLCHAINS)) --channel conda-forge nodejs=22 yarn=1 go-nocgo ruby=3.4 python=3.12 pipx

bench: $(READY) ## Measure time, requests and memory
	$(BIN)/python scripts/bench.py

fuzz: $(READY) ## Run the property tests for longer, with new examples
	$(BIN)/pytest -m property --hypothesis-profile=fuzz

upstream: $(READY) ## Check queries and payload models against what GitHub publishes
	$(BIN)/python scripts/check_upstream.py

act: $(READY) ## Run the action under act, against the local GitHub
	$(BIN)/python scripts/run_under_act.py

gitea: $(READY) ## Run the action on a real Gitea; takes gitea and act from PATH, or else from conda-forge
	@command -v gitea >/dev/null && command -v act >/dev/null || $(MAKE) --no-print-directory $(PROGRAMS)/bin/gitea
	PATH="$$PATH:$(abspath $(PROGRAMS))/bin" $(BIN)/pytest tests/gitea

$(PROGRAMS)/bin/gitea:
	@command -v micromamba >/dev/null || { echo "make gitea needs gitea and act on PATH, or micromamba to install them."; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(PROGRAMS)) --channel conda-forge gitea=1.25 act

picture: $(READY) ## Redraw the README's picture from a run of the demo
	$(BIN)/python scripts/picture_demo.py

$(READY): $(wildcard requirements/dev.txt)
	$(PYTHON) -I scripts/set_up.py
	@touch $@
