PYTHON ?= python3
VENV ?= .venv
# For example: make install TENSORFLOW='tensorflow-cpu==2.21.*'
TENSORFLOW ?= tensorflow>=2.21,<2.23
# tensorflow-addons needs Python 3.11 or older.
ADDONS_PYTHON ?= python3.11

SHELL := bash
.SHELLFLAGS := -o pipefail -c
PROGRESS := s,CMakeFiles/(core.dir/)?,,; s,.dir/Unity/.*,,; s,^ *(\[[0-9]+/[0-9]+\] (Building|Linking)) CXX (object|shared module|static library),\1,p
ADDONS_VENV := .venv-addons
DEVELOPER_EXTRAS := test,lint,docs,wheel
BIN := $(VENV)/bin
CC_FILES := $(shell find cc examples tests tf_plugin -name '*.cc' -o -name '*.[ch]')
# Folders are listed so that adding or removing a file counts as a change.
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard build_deps/*.py build_deps/*.bzl) \
	$(shell find cc)

.PHONY: install demo test test-slow test-keras lint format docs bench wheel parity third-party-test bazel-test core-test sanitize fuzz arm-test dist-check clean

install: $(VENV)/.installed

$(VENV)/.tools:
	@echo "Installing TensorFlow and the build tools into $(VENV)."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/python -m pip install --quiet --upgrade pip
	@$(BIN)/python -m pip install --quiet '$(TENSORFLOW)' 'scikit-build-core>=1.2' 'pybind11>=3' \
		cmake ninja
	@touch $@

probed = $(BIN)/python -c 'from build_deps.probe import probe; print(probe()["$(1)"])'
install_with = PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pip install $(or $(2),--quiet) \
	--no-build-isolation --config-settings=build-dir="$(abspath $(VENV))/build" --editable '.[$(1)]'

# Of all that pip prints, the user sees the compiler's progress, and the rest after a failure.
$(VENV)/.built: $(VENV)/.tools $(BUILD_INPUTS)
	@echo "Compiling the kernels; the first build takes a few minutes."
	@$(call install_with,demo,--verbose) 2>&1 | tee $(VENV)/build.log | \
		sed -nuE '$(PROGRESS)' || { cat $(VENV)/build.log; false; }
	@touch $@

$(VENV)/.installed: pyproject.toml | $(VENV)/.built
	@echo "Installing the test tools and the linters."
	@$(call install_with,$(DEVELOPER_EXTRAS))
	@# The tests try Keras 2. With its dependencies, it would replace tensorflow-cpu by tensorflow.
	@$(BIN)/python -m pip install --quiet --no-deps "tf_keras==$$($(call probed,minor)).*"
	@touch $@

# The peers are large, so only the benchmarks install them.
$(VENV)/.peers: pyproject.toml | install
	$(call install_with,bench)
	touch $@

# The compiled resampler of tensorflow-addons loads under this build, but not tensorflow-cpu 2.15.1.
$(ADDONS_VENV)/.installed:
	$(ADDONS_PYTHON) -m venv $(ADDONS_VENV)
	$(ADDONS_VENV)/bin/python -m pip install --quiet tensorflow==2.15.0 tensorflow-addons==0.23.0
	touch $@

demo: $(VENV)/.built
	@$(BIN)/tf-plugin demo $(ARGS)

pytest = $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

test: install
	$(pytest) -m "not slow" $(ARGS)

test-slow: install
	$(pytest) -m slow $(ARGS)

# Each folder goes before the environment's own packages on the path.
$(VENV)/keras-oldest: pyproject.toml | install
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $@ keras==3.12.0
	@touch $@

# This keras-hub does not import beside Keras 3.16, and needs Python 3.11.
$(VENV)/keras-hub: pyproject.toml | install
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $@ regex tokenizers \
		'keras==3.15.*; python_version>="3.11"' 'keras-hub==0.32.*; python_version>="3.11"'
	@touch $@

KERAS_TESTS := tests/optimizers/test_fused*.py tests/elementwise/test_in_place.py \
	tests/nn/test_layers.py tests/nn/test_training.py tests/package/test_wrap*.py tests/stored/test_wrappers.py

test-keras: $(VENV)/keras-oldest $(VENV)/keras-hub
	PYTHONPATH=$(VENV)/keras-oldest $(pytest) -m "not slow" $(KERAS_TESTS)
	PYTHONPATH=$(VENV)/keras-hub $(BIN)/python -m pytest tests/package/test_keras_hub.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(CC_FILES)
	$(BIN)/mypy

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CC_FILES)

docs: install
	$(BIN)/python -m mkdocs build
	@echo "Open build/site/index.html"

bench: install $(VENV)/.peers
	$(BIN)/python -m benchmarks $(ARGS)

parity: install $(ADDONS_VENV)/.installed
	ADDONS_PYTHON=$(abspath $(ADDONS_VENV))/bin/python $(BIN)/python -m pytest tests/parity $(ARGS)

SPARSE_CONV := build/tensorflow-sparse-conv-ops-0.0.4

third-party-test: install
	$(BIN)/python -m pip download --quiet --no-deps --dest build tensorflow-sparse-conv-ops==0.0.4
	tar -xf $(SPARSE_CONV).tar.gz -C build
	SPARSE_CONV_SOURCES=$(SPARSE_CONV) $(BIN)/python -m pytest tests/extend/test_third_party.py

bazel-test: $(VENV)/.tools
	PYTHON_BIN_PATH="$(abspath $(BIN))/python" build_deps/bazel.sh test //...

SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all \
	-DTF_PLUGIN_CACHE_MEGABYTES=0
FUZZ_SECONDS ?= 600
core_tests = $(MAKE) -j2 -f build_deps/core_tests.mk OUT=build/$@ HIGHWAY="$$($(call probed,highway))"

core-test: $(VENV)/.tools
	$(core_tests) test EXTRA=-O1

sanitize: $(VENV)/.tools
	$(core_tests) test EXTRA="$(SANITIZERS)"
	@# ThreadSanitizer cannot be combined with the others.
	$(core_tests) test OUT=build/sanitize-threads EXTRA="-O1 -g -fsanitize=thread"

# Calls of a backend's functions go through one signature on purpose.
fuzz: $(VENV)/.tools
	$(core_tests) fuzz CXX=clang++ FUZZ_SECONDS=$(FUZZ_SECONDS) \
		EXTRA="$(SANITIZERS) -fsanitize=fuzzer-no-link -fno-sanitize=function"

arm-test: $(VENV)/.tools
	$(core_tests) test CXX=aarch64-linux-gnu-g++ EXTRA="-O1 -static" RUN=qemu-aarch64

wheel: install
	rm -f dist/tf_plugin-*
	$(BIN)/python -m build_deps.release dist

dist-check: wheel
	$(BIN)/python -m build_deps.dist_check $(ARGS)

clean:
	rm -rf $(VENV) $(ADDONS_VENV) build dist bazel-*
