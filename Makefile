# Every target sets up what it needs. PYTHON=/path/to/python overrides the search for an interpreter.

VENV ?= .venv
WORKERS ?= 3
PYTEST_ARGS ?=
export PYTHON
# The tests' dependencies are compiled as they are first imported, which must not happen anew in every process.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
WITH_PYTHON := python=$$(scripts/find-python "$(BIN)/python") &&
REAL_MODEL := build/real-model
PHOENIX := build/phoenix
SEAWEEDFS := build/seaweedfs
FRAMEWORKS := build/frameworks
BENCH := build/bench
BENCHMARKS ?=
FUZZ := build/fuzz
FUZZ_SECONDS ?= 30
FUZZ_TARGETS ?=
FRAMEWORK_TESTS ?= tests/external/frameworks
# A folder of tests that needs npm packages lists them in a package.json of its own.
NODE_STAMPS := $(patsubst %/package.json,%/node_modules/.installed,$(wildcard tests/e2e/*/package.json))

.PHONY: help demo check test docs reference lint format test-browser test-install test-frameworks test-real-model test-phoenix test-deploy test-staging bench examples mutation fuzz pins clean product-env dev-env test-tools
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

demo: product-env ## Record a failing agent, replay it offline and prove its fix
	@"$(BIN)/playhead" demo

check: lint ## Run the linters and the unit tests
	"$(BIN)/python" -m pytest -n $(WORKERS) --dist worksteal tests/unit $(PYTEST_ARGS)

test: test-tools lint $(NODE_STAMPS) ## Run the linters and every test that needs no large download or service
	"$(BIN)/python" -m pytest -n $(WORKERS) --dist worksteal $(PYTEST_ARGS)
	tests/unit/sdk/on-python-3.10 build/python-3.10 --quiet

docs: dev-env ## Build the manual as a site in build/site, and check its links
	"$(BIN)/mkdocs" build --strict --site-dir build/site

reference: dev-env ## Write the manual's reference of commands and settings again, from the code
	"$(BIN)/python" scripts/write_reference.py

lint: dev-env ## Check style, types and layers
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

format: dev-env ## Fix what ruff can fix
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .

test-browser: dev-env ## Drive the viewer in headless Chromium (needs chromium)
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check --requirement tests/external/browser/requirements.txt
	"$(BIN)/python" -m pytest tests/external/browser $(PYTEST_ARGS)

test-install: dev-env ## Install from a wheel and from git into new environments, and run the demo there
	"$(BIN)/python" -m pytest tests/external/install $(PYTEST_ARGS)

test-frameworks: dev-env $(FRAMEWORKS)/.installed ## Record and replay agents built on real frameworks (needs PostgreSQL)
	"$(BIN)/python" -m pytest $(FRAMEWORK_TESTS) $(PYTEST_ARGS)

test-real-model: test-tools dev-env ## Record and replay a real local model (needs micromamba)
	@$(WITH_PYTHON) scripts/prepare-real-model "$$python" $(REAL_MODEL)
	"$(BIN)/python" -m pytest tests/external/real_model $(PYTEST_ARGS)

test-phoenix: dev-env $(PHOENIX)/.installed ## Export a run to a real Arize Phoenix, in a network namespace (needs Linux)
	unshare --map-root-user --net sh -c 'PATH="$$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$$@"' - \
		"$(BIN)/python" -m pytest tests/external/phoenix $(PYTEST_ARGS)

test-staging: dev-env $(SEAWEEDFS)/bin/weed ## Ship from three sidecars to a real S3 server, then find, pull and replay (needs Linux, micromamba)
	unshare --map-root-user --net sh -c 'PATH="$$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$$@"' - \
		"$(BIN)/python" -m pytest tests/external/staging $(PYTEST_ARGS)

test-deploy: test-tools dev-env ## Build and run the image, and validate deploy/ (needs root on Debian, and micromamba)
	@$(WITH_PYTHON) tests/external/deploy/prepare "$$python" build/deploy
	unshare --net --mount sh -c 'ip link set lo up && exec "$$@"' - "$(BIN)/python" -m pytest tests/external/deploy $(PYTEST_ARGS)

bench: ## Measure Playhead beside its peers; BENCHMARKS="sdk soak" chooses among the benchmarks
	@$(WITH_PYTHON) "$$python" scripts/prepare_venv.py "$(BENCH)"
	@"$(BENCH)/bin/python" -m pip install --quiet --disable-pip-version-check \
		--constraint constraints.txt --requirement benchmarks/requirements.txt
	@"$(BENCH)/bin/python" -m benchmarks $(BENCHMARKS)

examples: dev-env ## Record the examples' fixtures again, against the stand-ins
	"$(BIN)/python" -m examples.record

mutation: dev-env ## Mutate the examples' guardrails, and replay each example a hundred times
	"$(BIN)/python" -m tests.e2e.examples.mutation
	REPLAYS=100 "$(BIN)/python" -m pytest tests/e2e/examples -k every_replay $(PYTEST_ARGS)

fuzz: ## Fuzz our parsers, then look for texts that take more than linear time (needs Linux on x86-64)
	@$(WITH_PYTHON) "$$python" scripts/prepare_venv.py $(FUZZ)
	$(FUZZ)/bin/python -m pip install --quiet --disable-pip-version-check --requirement tests/fuzz/requirements.txt
	$(FUZZ)/bin/python -m tests.fuzz --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)
	$(if $(FUZZ_TARGETS),,$(FUZZ)/bin/python -m tests.fuzz.growth)

pins: ## Rewrite constraints.txt with the newest releases that pyproject.toml allows
	@$(WITH_PYTHON) "$$python" scripts/prepare_venv.py build/pins --group dev --unpinned
	build/pins/bin/python -I scripts/write_pins.py
	rm -rf build/pins

clean: ## Remove .venv, downloads and caches; recordings stay
	rm -rf .venv build dist tests/e2e/*/node_modules .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

product-env:
	@$(WITH_PYTHON) "$$python" scripts/prepare_venv.py "$(VENV)"

dev-env:
	@$(WITH_PYTHON) "$$python" scripts/prepare_venv.py "$(VENV)" --group dev

test-tools:
	@command -v curl >/dev/null || { echo "The tests need curl: install it with your package manager." >&2; exit 1; }

$(PHOENIX)/.installed: tests/external/phoenix/requirements.txt
	@$(WITH_PYTHON) "$$python" -m venv --clear "$(PHOENIX)"
	"$(PHOENIX)/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --requirement "$<"
	@touch "$@"

$(FRAMEWORKS)/.installed: $(wildcard tests/external/frameworks/requirements-*.txt)
	@$(WITH_PYTHON) "$$python" -m venv "$(FRAMEWORKS)"
	"$(FRAMEWORKS)/bin/python" -m pip install --quiet --disable-pip-version-check $(addprefix --requirement ,$^)
	@touch "$@"

$(SEAWEEDFS)/bin/weed:
	@command -v micromamba >/dev/null \
		|| { echo "SeaweedFS is installed with micromamba: see https://mamba.readthedocs.io" >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(SEAWEEDFS)" --channel conda-forge seaweedfs=4.18

%/node_modules/.installed: %/package.json %/package-lock.json
	@node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null \
		|| { echo "The tests in $* need Node 20+ and npm: see https://nodejs.org/en/download" >&2; exit 1; }
	cd "$*" && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier
	@mkdir -p "$(@D)" && touch "$@"
