PYTHON ?= python3
CORES ?= 2
BIN := .venv/bin
REQUIRED_VERSION := $(shell cat .python-version)
VERSION_CHECK := import sys; sys.exit(sys.version_info < tuple(map(int, "$(REQUIRED_VERSION)".split("."))))

.PHONY: run test lint

run: .venv/installed
	$(BIN)/sigmeta run --cores $(CORES)

# The tests start hundreds of jobs, which should not each compile the library.
test: .venv/installed
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(CORES) --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakemake --lint

.venv/installed: envs/requirements.txt pyproject.toml .python-version
	@$(PYTHON) -c '$(VERSION_CHECK)' || { \
		echo "sigmeta requires Python $(REQUIRED_VERSION) or later, but $(PYTHON) is: $$($(PYTHON) --version 2>&1)."; \
		echo "Install it, then run: make PYTHON=python$(REQUIRED_VERSION)"; exit 1; } >&2
	@command -v $${CC:-cc} >/dev/null || { \
		echo "Snakemake's dependency 'immutables' requires a C compiler, and none was found."; \
		echo "Install one, for example with: apt install gcc"; exit 1; } >&2
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement envs/requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	touch $@
