PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Compiling every module ahead of time would double the wait, so let Python keep those that it uses.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c requirements.lock

.PHONY: demo test test-versions fuzz lint format lock generate pictures image bench bench-rebalance bench-promise bench-planning bench-openb bench-traces bench-rules bench-rollout

demo: $(VENV)/.sandbox
	@$(BIN)/plimsoll demo

test: lint
	$(BIN)/pytest

# The oldest control plane with the oldest client, and the newest with the newest, in an environment of their own.
OTHER := $(VENV)/versions
test-versions: $(VENV)/.made
	$(MAKE) VENV=$(OTHER) $(OTHER)/.dev
	$(OTHER)/bin/python -m pip install --quiet 'kubernetes==33.1.0'
	$(OTHER)/bin/pytest tests/e2e tests/unit/test_client.py tests/unit/test_watch.py --kubernetes=1.29.4
	$(OTHER)/bin/python -m pip install --quiet --upgrade 'kubernetes<38'
	$(OTHER)/bin/pytest tests/e2e tests/unit/test_client.py tests/unit/test_watch.py

FUZZ_SECONDS ?= 120
fuzz: $(VENV)/.dev
	@$(INSTALL) atheris
	for target in quantity body fields; do \
		mkdir -p $(VENV)/fuzz/$$target && cp examples/request.json $(VENV)/fuzz/$$target/ && \
		$(BIN)/python -m tools.fuzz $$target $(VENV)/fuzz/$$target \
			-max_total_time=$(FUZZ_SECONDS) -timeout=5 -artifact_prefix=$(VENV)/fuzz/ || exit; \
	done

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
