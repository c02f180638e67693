# Any Python from 3.12 works here. It only creates .venv, which runs the version in .python-version.
PYTHON ?= $(firstword $(foreach name,python3 python3.15 python,$(shell command -v $(name))))
BOOTSTRAP := build/bootstrap/bin
BIN := .venv/bin
TOOLS := build/tools/bin

# For `make acceptance` and `make acceptance-gpu`. The budgets are p99 latencies in milliseconds, and the defaults are for a GPU.
SERVER ?= 127.0.0.1:8001
RATE ?= 100
SECONDS_OF_LOAD ?= 60
CROP_BUDGET ?= 2.83
SELFIE_BUDGET ?= 100
LOAD_OPTIONS = --rate $(RATE) --run-time $(SECONDS_OF_LOAD)s --crop-budget $(CROP_BUDGET) --selfie-budget $(SELFIE_BUDGET)

.PHONY: demo test lint acceptance acceptance-gpu constraints

demo: .venv/demo.installed
	@$(BIN)/python examples/demo.py

test: lint $(TOOLS)/docker-compose
	$(BIN)/facejury serve --prepare
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

acceptance: .venv/load.installed
	$(BIN)/python benchmarks/acceptance.py --host $(SERVER) $(if $(RELEASE),--release '$(RELEASE)') $(LOAD_OPTIONS)

# Needs only Docker with NVIDIA's container toolkit. The container has no network.
acceptance-gpu:
	docker build --file docker/gpu.Dockerfile --target acceptance --tag facejury:acceptance .
	mkdir -p build/acceptance-gpu
	docker run --rm --init --gpus 1 --shm-size 2g --network none --read-only --tmpfs /tmp:exec --cap-drop ALL \
		--user "$$(id -u):$$(id -g)" --volume '$(CURDIR)/build/acceptance-gpu:/report' \
		$(if $(RELEASE),--volume "$$(realpath '$(RELEASE)'):/release:ro") facejury:acceptance \
		--report /report/report.md $(if $(RELEASE),--release /release) $(LOAD_OPTIONS)

# Pins the latest versions for the images. Triton's workers need NumPy 1 on Python 3.12.
constraints: | $(BOOTSTRAP)/uv
	echo 'numpy<2; python_version < "3.13"' | $(BOOTSTRAP)/uv pip compile pyproject.toml --constraints - --universal \
		--extra server --extra compile --python-version 3.12 --upgrade --quiet --no-header --no-annotate \
		--output-file docker/constraints.txt

$(TOOLS)/docker-compose: | $(BOOTSTRAP)/uv
	@echo "Installing kustomize and docker-compose from conda-forge into build/tools"
	@$(BOOTSTRAP)/python scripts/conda_install.py build/tools kustomize docker-compose

.venv/%.installed: pyproject.toml .venv/pyvenv.cfg | $(BOOTSTRAP)/uv
	@echo "Installing facejury[$*] into .venv"
	@$(BOOTSTRAP)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[$*]'
	@touch $@

.venv/pyvenv.cfg: .python-version | $(BOOTSTRAP)/uv
	@$(BOOTSTRAP)/python scripts/create_venv.py

$(BOOTSTRAP)/uv:
	@$(or $(PYTHON),$(error No Python is on PATH. Install one, or run: make PYTHON=/path/to/python)) -m venv --clear build/bootstrap
	@$(BOOTSTRAP)/pip install --quiet --disable-pip-version-check py-rattler uv
