# Each target sets up what it needs, inside this folder, or says what to install.
#
#   make demo          train on Fashion-MNIST through spark-submit
#   make test          the tests that need only pip and Java
#   make test-memory   the kernels' tests under AddressSanitizer and UndefinedBehaviorSanitizer
#   make test-cluster  a master and two workers in network namespaces; needs root and iproute2
#   make test-full     every test; needs those, Chromium and the network
#   make lint          ruff, mypy and import-linter
#   make bench         training speed beside TorchDistributor
#   make data          the tables that the examples in conf/ read
#
#   PYTHON=python3.12  the interpreter to make the environment from
#   PYSPARK=3.5        that release of PySpark, in an environment of its own
#   VENV=path          an existing environment, into which nothing is installed
#   ARGS="..."         passed on to the demo, pytest, the benchmark or the data script

PYTHON ?= python3
OWN_VENV := .venv$(if $(PYSPARK),-pyspark-$(PYSPARK))
VENV := $(OWN_VENV)
RUN := "$(VENV)/bin/python"

SUFFIX := $(shell $(if $(wildcard $(VENV)/bin/python),$(RUN),$(PYTHON)) -c \
	"import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'))" 2>/dev/null)
KERNELS := sparkdl/_kernels$(SUFFIX)
BUILD := build/kernels$(basename $(SUFFIX))
# A processor without AVX-512 tests those kernels in emulation.
EMULATE = $(if $(shell grep -sm1 -o avx512vl /proc/cpuinfo),OFF,ON)

export PATH := $(if $(filter /%,$(VENV)),,$(CURDIR)/)$(VENV)/bin:$(PATH)
export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
# Another Spark or interpreter of the user's would not match the environment's PySpark.
unexport SPARK_HOME PYSPARK_PYTHON PYSPARK_DRIVER_PYTHON
# Modules are compiled at their first import, which each of Spark's workers would otherwise repeat.
unexport PYTHONDONTWRITEBYTECODE

ifeq ($(VENV),$(OWN_VENV))
installed = $(VENV)/.installed-$(1)
BUILD_TOOLS := $(VENV)/.build-tools
else ifdef PYSPARK
$(error PYSPARK cannot change an existing environment: leave out PYSPARK or VENV)
else ifeq ($(wildcard $(VENV)/bin/python),)
$(error VENV: there is no $(VENV)/bin/python)
endif

.PHONY: demo test test-memory test-cluster test-full lint bench data java chromium iproute2
.DELETE_ON_ERROR:
ifeq ($(MAKELEVEL),0)
.NOTPARALLEL:
endif

demo: java ready-for-demo
	$(RUN) -m sparkdl.job demo $(ARGS)

test: java ready-for-test
	$(RUN) -m pytest -m "not full" -n auto --maxprocesses 4 --dist loadfile $(ARGS)

test-memory: $(call installed,test)
	PYTHON=$(RUN) kernels/check-sanitizers $(ARGS)

test-cluster: java iproute2 ready-for-test
	$(RUN) -m pytest tests/cluster/test_standalone.py $(ARGS)

test-full: java chromium iproute2 ready-for-full
	$(RUN) -m pytest $(ARGS)

lint: ready-for-lint
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy
	"$(VENV)/bin/lint-imports"

bench: java ready-for-test
	$(RUN) -m benchmarks.training $(ARGS)

data: ready-for-demo
	$(RUN) conf/prepare_data.py $(ARGS)

java chromium iproute2:
	@sh scripts/require.sh $@

# pip keeps one core busy at most, so the kernels compile meanwhile.
ready-for-%:
	@$(MAKE) --no-print-directory --silent --jobs $(call installed,$*) $(KERNELS)

$(OWN_VENV)/.build-tools:
	@PYTHON="$(PYTHON)" sh scripts/require.sh python compiler
	test -x "$(VENV)/bin/pip" || "$(PYTHON)" -m venv "$(VENV)"
	$(RUN) -m pip install --quiet cmake ninja "Cython>=3.0"
	@touch $@

# The package is installed as a link to the checkout, without its kernels: those are built in
# place below, where a change recompiles only what it touches.
$(OWN_VENV)/.installed-%: pyproject.toml | $(BUILD_TOOLS)
	@echo "Installing the packages for $* in $(VENV)"
	SKBUILD_WHEEL_CMAKE=false $(RUN) -m pip install --quiet --no-compile --editable ".[$*]" \
		$(if $(PYSPARK),"pyspark==$(PYSPARK).*")
	@touch $@

$(KERNELS): $(shell find kernels -type f) | $(BUILD_TOOLS)
	@PYTHON="$(VENV)/bin/python" sh scripts/require.sh compiler cmake
	cmake -S kernels -B $(BUILD) -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DSPARKDL_EMULATE_AVX512=$(EMULATE) -DPython_EXECUTABLE="$$(command -v python)" \
		-DCMAKE_MAKE_PROGRAM="$$(command -v ninja)"
	cmake --build $(BUILD) && cmake --install $(BUILD) --prefix .
	@touch $@

# The full tests also use an S3 server, a client for pretrained weights, MLflow with a local store,
# a notebook's kernel, and a driver for the system's Chromium.
$(OWN_VENV)/.installed-full: $(OWN_VENV)/.installed-test
	$(RUN) -m pip install --quiet "moto[server]>=5.0.15" huggingface-hub \
		alembic mlflow-skinny sqlalchemy ipykernel ipywidgets playwright
	@touch $@
