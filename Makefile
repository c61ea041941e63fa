PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# A strict editable install is one that mypy can see through. It lists files, so it follows them.
EDITABLE := --config-settings editable_mode=strict --editable
PACKAGES := runtime data evaluation graph calibration archive video training export server benchmark cli
DIRECTORIES := $(shell find $(PACKAGES) -type d -not -name __pycache__)
# `make test-gpu RUNTIME=gpu,trt VENV=.venv-gpu` tests CUDA and the full TensorRT.
RUNTIME ?= cpu,trt-rtx

# Each test process has one core, and PyTorch's idle threads must not spin on another's.
test: export OMP_NUM_THREADS = 1
test test-slow: export OMP_WAIT_POLICY = PASSIVE

.PHONY: demo test test-slow test-gpu lint format

demo: $(VENV)/.demo
	$(BIN)/tvdeploy demo

test: lint
	$(BIN)/pytest -m "not slow and not gpu" --numprocesses 2 --dist loadfile

test-slow: $(VENV)/.test
	$(BIN)/pytest -m slow

test-gpu: $(VENV)/.test
	$(BIN)/pytest -m gpu

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	cd tests && $(abspath $(BIN))/mypy --config-file ../pyproject.toml $(PACKAGES:%=-p tvdeploy.%)

format: $(VENV)/.test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip

$(VENV)/.demo: pyproject.toml constraints.txt $(DIRECTORIES) | $(BIN)/python
	$(PIP) $(EDITABLE) ".[cpu,train]"
	touch $@

$(VENV)/.test: pyproject.toml constraints.txt $(DIRECTORIES) | $(BIN)/python
	$(PIP) $(EDITABLE) ".[$(RUNTIME),train,backbone,plot,serve,cluster,dev]"
	touch $@
