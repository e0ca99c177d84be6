PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1
# The tests start hundreds of processes, and without bytecode each would compile ortsite anew.
unexport PYTHONDONTWRITEBYTECODE
export ONNX_SERVER_DATA_DIR ?= $(CURDIR)/.data
# Many tests wait for a server, so two files at once take little more than half the time.
PARALLEL ?= --numprocesses 2 --dist loadfile
USUAL := not long and not big and not real

.PHONY: run test test-quick test-long test-gpu test-big test-real test-mlflow test-cuda12 lint conformance triton-examples soak bench bench-inputs reference lock runtime

run: .venv/installed
	$(BIN)/ortsite serve --example $(ARGS)

# Here even the tests that run in one process use Postgres, where it is installed.
test: .venv/installed-dev
	ORTSITE_TEST_DATABASE=postgres $(BIN)/pytest $(PARALLEL) -m "$(USUAL)" $(ARGS)

test-quick: .venv/installed-dev
	$(BIN)/pytest $(PARALLEL) -m "$(USUAL) and not slow and not gpu" --ignore tests/e2e $(ARGS)

test-long: .venv/installed-dev
	ORTSITE_TEST_DATABASE=postgres $(BIN)/pytest $(PARALLEL) -m long $(ARGS)

test-gpu: .venv/installed-dev
	$(BIN)/pip install --quiet --constraint requirements.txt "onnxruntime-gpu[cuda,cudnn]"
	$(BIN)/python -m benchmarks.gpu_report $(ARGS)

test-big: .venv/installed-dev
	$(BIN)/pytest -m big $(ARGS)

# This installs the converter's PyTorch and converts real models. Both are kept for the next run.
test-real: .venv/installed-dev
	ORTSITE_TEST_REQUIRE=hub $(BIN)/pytest -m real $(ARGS)

# This compares answers with MLflow's own server, sends it traces, and follows docs/training.md.
test-mlflow: .venv/installed-dev .bench/mlflow/installed
	ORTSITE_TEST_REQUIRE=mlflow $(BIN)/pytest $(addprefix tests/real/,test_mlflow.py test_training.py test_traces.py) $(ARGS)

# The cuda12 image has an older ONNX Runtime. This runs it on the CPU, ahead of the installed one.
CUDA12_RUNTIME := $(shell sed -n '/AS cuda12/{n;s/.*RUNTIME=//p;}' docker/Dockerfile)
test-cuda12: .venv/installed-dev
	test -d .venv/$(CUDA12_RUNTIME) || $(BIN)/pip install --quiet --no-deps --target .venv/$(CUDA12_RUNTIME) $(CUDA12_RUNTIME)
	PYTHONPATH=$(CURDIR)/.venv/$(CUDA12_RUNTIME) $(BIN)/pytest $(PARALLEL) -m "$(USUAL)" $(or $(ARGS),tests/engine tests/schema)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: .venv/installed-dev
	$(BIN)/python -m tests.conformance $(ARGS)

# ARGS is a clone of triton-inference-server/client. Its image_client.py imports attrdict.
triton-examples: .venv/installed-dev
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/triton-examples attrdict==2.0.1
	$(BIN)/python -m tests.triton_examples --path .venv/triton-examples $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

bench-inputs: .venv/installed-dev .bench/reference/installed .bench/infinity/installed
	$(BIN)/python -m benchmarks --inputs $(ARGS)

reference: .bench/reference/installed
	.bench/reference/bin/python -m tests.support.record_reference
	.bench/reference/bin/python -m tests.support.record_image_reference
	.bench/reference/bin/python -m tests.support.record_sentences
	.bench/reference/bin/python -m tests.support.record_heads

# The tools are resolved first, so that users run the very versions that are tested.
# --no-config keeps our own choice of `tokenizers` from the converter.
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version $(PYTHON_VERSION) \
	--no-annotate --custom-compile-command "make lock"
CONVERTER := ortsite/hub/converter
lock: .venv/installed-dev
	$(COMPILE) pyproject.toml --group dev --output-file requirements-dev.txt $(ARGS)
	$(COMPILE) pyproject.toml --constraints requirements-dev.txt --output-file requirements.txt
	$(COMPILE) --no-config $(CONVERTER)/requirements.in --output-file $(CONVERTER)/constraints.txt $(ARGS)

runtime: .venv/installed-dev
	$(BIN)/python docker/move_runtime.py "$(VERSION)" $(ARGS)
	$(MAKE) lock ARGS="--upgrade-package onnxruntime==$(VERSION) --upgrade-package onnxruntime-gpu==$(VERSION)"
	$(MAKE) test ARGS="tests/engine tests/schema tests/conformance tests/operations tests/e2e/commands/test_doctor.py"

.venv/installed: requirements.txt pyproject.toml .python-version
	@$(PYTHON) -V 2>&1 | grep -qF " $(PYTHON_VERSION)." || \
		{ echo "ortsite needs Python $(PYTHON_VERSION): make PYTHON=/path/to/python" >&2; exit 1; }
	$(BIN)/python -V 2>&1 | grep -qF " $(PYTHON_VERSION)." || $(PYTHON) -m venv --clear .venv
	@echo "Installing ortsite's dependencies (about 400 MB)..."
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	@touch $@

# KServe's client works on this Python, but does not say so yet. onnxruntime-extensions has no build
# for it, and the tests take only its library of custom operators.
.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --upgrade --python-version 3.13 --target .venv/extensions \
		onnxruntime-extensions==0.15.2
	@touch $@

# PyTorch and its libraries, which the tasks are compared with. They need another `tokenizers`.
.bench/reference/installed: benchmarks/reference-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

# MLflow and the trainers. MLflow gets our ONNX Runtime, so that only the servers differ.
.bench/mlflow/installed: benchmarks/mlflow-requirements.txt | .venv/installed-dev
	$(BIN)/uv venv --quiet --no-config --allow-existing --python $(PYTHON) $(@D)
	$(BIN)/uv pip install --quiet --no-config --python $(@D) --requirement $< \
		$$(grep -o '^onnxruntime==[0-9.]*' requirements.txt)
	@touch $@

# infinity does not run on our Python. It gets our ONNX Runtime, so that only the servers differ.
# --no-config keeps our own choice of `tokenizers` from it.
INFINITY_PYTHON ?= 3.13
.bench/infinity/installed: benchmarks/infinity-requirements.txt | .venv/installed-dev
	$(BIN)/uv venv --quiet --no-config --clear --python $(INFINITY_PYTHON) $(@D)
	$(BIN)/uv pip install --quiet --no-config --python $(@D) --requirement $< \
		$$(grep -o '^onnxruntime==[0-9.]*' requirements.txt)
	@touch $@
