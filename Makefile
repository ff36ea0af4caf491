PYTHON ?= python3
MINIO ?= .venv/minio/bin/minio
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal
BUILT := .venv/built
FUZZ_SECONDS ?= 1200
INSTALL_FROM ?= wheel sdist git
BENCHMARKS ?= kernels commands survey pytorch text_tables array_files join wer alignment windows layouts infer
NATIVE := $(shell find seqtool -name '*.cpp' -o -name '*.h')
# What `pip install .` puts there. The demo uses it; all else replaces it by an editable install.
INSTALLED_COPY := $(wildcard .venv/lib/*/site-packages/seqtool/__init__.py)
# Installing `.[extra]` would compile the kernels again.
LIST_EXTRA := import sys, tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
	print(*project['optional-dependencies'][sys.argv[1]], sep='\n')

.PHONY: setup demo lint test test-services test-external test-torch test-models bench gpu-check
.PHONY: dist test-release test-aarch64 test-sanitizers test-readers test-cupy fuzz

setup: $(BUILT)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BUILT): pyproject.toml setup.py $(NATIVE) $(INSTALLED_COPY) | $(BIN)/python
	@echo "Compiling the kernels and installing seqtool in .venv."
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q seqtool
	touch $@

.venv/with-%: pyproject.toml | $(BUILT)
	@echo "Installing the extra '$*'."
	$(BIN)/python -c "$(LIST_EXTRA)" $* > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

ifeq ($(INSTALLED_COPY),)
demo: $(BUILT)
endif
demo:
	$(BIN)/seqtool enumerate --win 3 sample_data/tokens_offsets.parquet --format table
	$(BIN)/seqtool activate log-softmax sample_data/speech.parquet --keep id --format table
	@echo; echo "The highest loss belongs to the row with the wrong transcript:"
	$(BIN)/seqtool ctc-loss sample_data/speech.parquet --keep id,text --format table

lint: $(BUILT) .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) --ignore tests/services --ignore tests/pytorch --ignore tests/models

test-torch: $(BUILT) .venv/with-dev .venv/with-torch-tests .venv/with-infer
	$(PYTEST) tests/pytorch

# Downloads facebook/wav2vec2-base-960h (380 MB), distilgpt2 (350 MB) and a Piper voice (60 MB), once.
test-models: $(BUILT) .venv/with-dev .venv/with-model-tests .venv/with-infer
	$(BIN)/pytest -q tests/models

# A real S3 server and a real Ray cluster, on loopback.
test-services: $(BUILT) .venv/with-dev $(MINIO)
	MINIO=$(abspath $(MINIO)) $(BIN)/pytest -q tests/services

.venv/minio/bin/minio: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(abspath .venv/minio) --channel conda-forge minio-server

test-external: $(BUILT) .venv/with-dev
	bash tests/external/run.sh

test-cupy: $(BUILT)
	bash tests/cuda/cupy_check.sh .venv/cupy

dist:
	PYTHON=$(PYTHON) bash tests/release/dist.sh dist

test-release:
	PYTHON=$(PYTHON) bash tests/release/install.sh $(INSTALL_FROM)

test-aarch64: | $(BIN)/python
	bash tests/release/aarch64.sh

test-sanitizers: .venv/with-dev
	bash tests/release/sanitizers.sh

fuzz: $(BUILT) .venv/with-dev
	for script in tests/fuzz/*.sh; do bash $$script $(FUZZ_SECONDS) || exit; done

test-readers: $(BUILT)
	$(BIN)/python tests/release/check_readers.py

bench: $(BUILT) .venv/with-bench .venv/with-infer
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

# Uses the Python that is active, with what it has installed, so that it also works offline.
gpu-check:
	PYTHON=$(PYTHON) bash tests/cuda/gpu_check.sh $(STEPS)
