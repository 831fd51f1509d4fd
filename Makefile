# A target first sets up .venv from the pinned versions in constraints.txt.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
READY := .venv/installed

.PHONY: repro quick real lab test test-slow test-all lint bench gpu-check

repro: $(READY)
	$(BIN)/dvc repro

# Each selects its scale in params.yaml, and runs it.
quick real: $(READY)
	sed -i.old 's/^scale: *[a-z0-9_]*/scale: $@/' params.yaml && rm params.yaml.old
	$(BIN)/dvc repro

# The settings in .jupyter make a .py notebook open as a notebook.
lab: export PYTHONWARNINGS := ignore:IProgress not found
lab: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[lab]"
	JUPYTER_CONFIG_PATH=$(CURDIR)/.jupyter $(BIN)/jupyter lab --LabApp.default_url=/lab/tree/notebooks/play.py $(ARGS)

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4 --dist worksteal

test-slow: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-all: test test-slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# It sets nothing up, so that it also runs in an environment of your own.
gpu-check:
	"$(PYTHON)" -m benchmarks.gpu_check

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11, 5) <= sys.version_info < (3, 15) and "The pinned libraries need Python 3.11.5 to 3.14. Name one, as in: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev,ray,transformers]"
	touch $@
