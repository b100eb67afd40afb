PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
AXE_VERSION := 4.14.1
SUPERVAIZER_VERSION := 1.8.0
AGENTFIELD_VERSION := 0.1.144
# The Supervaizer SDK needs Python 3.12 or later.
COMPAT_PYTHON ?= python3.12
NEWEST_PYTHON ?= python3.14
NEWEST_DJANGO := 6.1.4
TYPESCRIPT := supervaize/sdk/typescript

# Each test process would otherwise compile, and pytest rewrite, the same code again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-compat test-faults test-faults-long test-frameworks test-install test-newest lint lint-typescript typescript-types bench screenshots

demo: .venv/installed
	@$(BIN)/supervaize demo --port $(PORT)

test: .venv/installed-dev
	@$(BIN)/python -m tests.both_databases quick

test-slow: .venv/installed-dev .cache/axe-$(AXE_VERSION)
	@$(BIN)/python -m tests.both_databases slow

test-compat: .venv/installed-dev .cache/supervaizer/$(SUPERVAIZER_VERSION) .cache/agentfield/$(AGENTFIELD_VERSION) .cache/newest/installed
	$(BIN)/pytest -q -m compat --database=postgresql tests/compat

test-faults: .venv/installed-dev
	$(BIN)/pytest -q -m faults -o faulthandler_timeout=1500 --database=postgresql tests/faults

test-faults-long: .venv/installed-dev
	$(BIN)/python -m tests.faults 1000

test-frameworks: .venv/installed-dev .cache/node/installed $(TYPESCRIPT)/node_modules
	$(BIN)/pytest -q -m frameworks -n3 tests/frameworks

test-newest: .cache/newest/installed
	.cache/newest/bin/python -m tests.both_databases quick

test-install: .venv/installed-dev
	$(BIN)/pytest -q -m install tests/packaging

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	SUPERVAIZE_HOME=.cache/lint $(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	SUPERVAIZE_HOME=.cache/lint $(BIN)/supervaize makemigrations --check --dry-run

lint-typescript: $(TYPESCRIPT)/node_modules
	npm run --silent --prefix $(TYPESCRIPT) lint

typescript-types: .venv/installed-dev $(TYPESCRIPT)/node_modules
	$(BIN)/python -m tests.frameworks.typescript.package > $(TYPESCRIPT)/src/schema.ts

bench: .venv/installed-dev .venv/installed-bench .cache/0.2.0/installed
	@$(BIN)/python -m tests.benchmarks

screenshots: .venv/installed-dev
	$(BIN)/python -m tests.screenshots

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@touch $@ .venv/installed

.cache/newest/installed: pyproject.toml constraints.txt
	$(NEWEST_PYTHON) -m venv --clear $(@D)
	sed 's/^Django==.*/Django==$(NEWEST_DJANGO)/' constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/pip install --quiet --disable-pip-version-check -c $(@D)/constraints.txt -e '.[dev]'
	@touch $@

# The release that the benchmark compares with.
.cache/0.2.0/installed:
	mkdir -p $(@D) && git archive 0212a18 | tar -x -C $(@D)
	$(PYTHON) -m venv --clear $(@D)/.venv
	$(@D)/.venv/bin/pip install --quiet --disable-pip-version-check -c $(@D)/constraints.txt -e $(@D)
	@touch $@

.cache/node/installed: tests/frameworks/package.json
	@mkdir -p $(@D) && cp $< $(@D)
	npm install --silent --no-package-lock --prefix $(@D)
	@touch $@

$(TYPESCRIPT)/node_modules: $(TYPESCRIPT)/package.json
	npm install --silent --no-package-lock --prefix $(TYPESCRIPT)
	@touch $@

# Without npm, the accessibility test is skipped and says so.
.cache/axe-$(AXE_VERSION):
	-@npm install --silent --no-save --no-package-lock --prefix .cache axe-core@$(AXE_VERSION) && touch $@

.cache/supervaizer/$(SUPERVAIZER_VERSION): SDK_PYTHON = $(COMPAT_PYTHON)
.cache/agentfield/$(AGENTFIELD_VERSION): SDK_PYTHON = $(PYTHON)
.cache/supervaizer/$(SUPERVAIZER_VERSION) .cache/agentfield/$(AGENTFIELD_VERSION):
	$(SDK_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check $(notdir $(@D))==$(@F)
	@touch $@
