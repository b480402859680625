PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Compiling every module ahead of time would double the wait, so let Python keep those that it uses.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c requirements.lock

.PHONY: demo test lint format lock generate pictures image bench bench-rebalance bench-promise bench-planning bench-openb bench-traces bench-rules bench-rollout

demo: $(VENV)/.sandbox
	@$(BIN)/plimsoll demo

test: lint
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.speed $(PARTS)

bench-rebalance bench-promise bench-planning bench-openb bench-traces bench-rules bench-rollout: bench-%: $(VENV)/.dev
	$(BIN)/python -m benchmarks.$* $(DATA)

# The dashboard, and the manifests that are rendered from the chart. A test fails if they are out of step.
generate: $(VENV)/.dev
	$(BIN)/python -m tools.dashboard
	$(BIN)/python -m tools.manifests

pictures: $(VENV)/.dev
	$(BIN)/python -m tools.pictures

image:
	tools/build_image.sh

lock: $(VENV)/.made
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -o requirements.lock

$(VENV)/.made:
	@$(PYTHON) tools/make_venv.py $(VENV)
	@touch $@

$(VENV)/.sandbox: pyproject.toml requirements.lock | $(VENV)/.made
	@echo "Installing Plimsoll into $(VENV)"
	@$(INSTALL) -e '.[sandbox]'
	@touch $@

$(VENV)/.dev: pyproject.toml requirements.lock | $(VENV)/.made
	@echo "Installing Plimsoll and its test tools into $(VENV)"
	@$(INSTALL) -e '.[sandbox,benchmarks,dev]'
	@touch $@ $(VENV)/.sandbox
