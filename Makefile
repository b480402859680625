PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Compiling every module ahead of time would double the wait, so let Python keep those that it uses.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c requirements.lock

.PHONY: demo test lowest-versions test-versions test-karpenter test-faults fuzz oracle lint format lock generate pictures image bench bench-mixed bench-mixed-small bench-autoscaled bench-rebalance bench-promise bench-history bench-planning bench-commands bench-openb bench-traces bench-rules bench-rollout bench-rightsize

demo: $(VENV)/.sandbox
	@$(BIN)/plimsoll demo

# The end-to-end tests spend half their time waiting, so three files keep two cores busy.
PARALLEL := --numprocesses=3 --dist=loadfile
test: lint
	$(BIN)/pytest $(PARALLEL)

# The oldest control plane with the lowest version of every dependency that pyproject.toml allows, and then the
# newest with the highest, in an environment of their own. The test tools stay as they are locked.
OTHER := $(VENV)/versions
DEPENDENCIES := $(OTHER)/bin/uv pip install --python $(OTHER)/bin/python --only-binary :all: --upgrade \
	-r pyproject.toml --extra sandbox
lowest-versions: $(VENV)/.made
	$(MAKE) VENV=$(OTHER) $(OTHER)/.dev
	$(OTHER)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(DEPENDENCIES) --resolution lowest-direct

test-versions: lowest-versions
	$(OTHER)/bin/pytest $(PARALLEL) --kubernetes=1.29.4
	$(DEPENDENCIES) --resolution highest
	$(OTHER)/bin/pytest $(PARALLEL)

# Karpenter listens on every interface, so it runs in a network namespace that has only loopback.
test-karpenter: $(VENV)/.dev
	$(BIN)/python -m tools.karpenter
	unshare --net --map-root-user sh -c 'ip link set lo up && $(BIN)/pytest -rP tests/karpenter'

SEEDS ?= 200
test-faults: $(VENV)/.dev
	$(BIN)/python -m tests.faults --seeds $(SEEDS)

FUZZ_SECONDS ?= 120
fuzz: $(VENV)/.dev
	@$(INSTALL) atheris
	for target in quantity body fields sizes; do \
		mkdir -p $(VENV)/fuzz/$$target && cp examples/request.json $(VENV)/fuzz/$$target/ && \
		$(BIN)/python -m tools.fuzz $$target $(VENV)/fuzz/$$target \
			-max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(VENV)/fuzz/ || exit; \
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

oracle: $(VENV)/.dev
	$(BIN)/python -m benchmarks.oracle $(PARTS)

bench-mixed: $(VENV)/.dev
	$(BIN)/python -m benchmarks.mixed

bench-mixed-small: $(VENV)/.dev
	$(BIN)/python -m benchmarks.mixed --small

bench-autoscaled bench-rebalance bench-promise bench-openb bench-traces bench-rules bench-rollout bench-rightsize: bench-%: $(VENV)/.dev
	$(BIN)/python -m benchmarks.$* $(DATA)

# BASELINE is another checkout of Plimsoll, which is measured in the same run.
bench-history bench-planning bench-commands: bench-%: $(VENV)/.dev
	$(BIN)/python -m benchmarks.$* $(if $(filter history,$*),$(DATA)) $(BASELINE:%=--baseline=%)

# The dashboard, the manifests from the chart, and the reference's flags. A test fails if they are out of step.
generate: $(VENV)/.dev
	$(BIN)/python -m tools.dashboard
	$(BIN)/python -m tools.manifests
	$(BIN)/python -m tools.reference

pictures: $(VENV)/.dev
	$(BIN)/python -m tools.example_history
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
