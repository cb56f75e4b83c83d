PYTHON ?= python3
BIN := .venv/bin
BENCH := build/bench-env
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
DEBIAN_PACKAGES := libbenchmark-dev libeigen3-dev libgtest-dev qemu-user
APT = $(if $(filter 0,$(shell id -u)),,sudo) apt-get --quiet --yes
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -type f -not -name '*.pyc')

.PHONY: demo test test-cpp fuzz lint docs bench bench-cpp evidence develop cpp-tools

demo: .venv/installed
	$(BIN)/python examples/breast_cancer.py
	$(BIN)/python examples/recurrent_digits.py
	$(BIN)/python examples/path_kernel.py
	$(BIN)/python examples/does_the_circuit_help.py
	$(BIN)/python examples/barren_plateaus.py

test: .venv/installed
	$(INSTALL) --group test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

# The C++ tests under the sanitizers, and a program built in each of the three ways to get the library.
test-cpp: .venv/installed cpp-tools
	PATH="$(CURDIR)/$(BIN):$$PATH" cpp/tests/run

# Ten minutes of hard inputs, against a core built with the sanitizers. Needs GCC.
fuzz: .venv/installed
	$(INSTALL) --group build
	$(INSTALL) --no-build-isolation --no-deps --upgrade --target build/fuzz/site . \
	  -Cbuild-dir=build/fuzz/cmake -Ccmake.build-type=Debug -Cinstall.strip=false \
	  -Ccmake.define.CMAKE_CXX_FLAGS="$(SANITIZERS) -D_GLIBCXX_ASSERTIONS"
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=tests \
	  $(BIN)/python -m fuzz build/fuzz/site/hqnn_forge/_core*.so

docs: | $(BIN)/pip
	$(INSTALL) --group docs
	$(BIN)/mkdocs build --strict

lint: .venv/installed
	$(INSTALL) --group lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest hqnn_forge._core --mypy-config-file pyproject.toml
	git ls-files '*.cpp' '*.hpp' | xargs $(BIN)/clang-format --dry-run --Werror

bench: $(BENCH)/installed build/catalyst-env/installed build/bench/hqnn_bench
	$(BENCH)/bin/python -m bench
	$(BENCH)/bin/python -m bench --write

evidence: .venv/installed
	$(BIN)/python -m bench.findings

# The packages that we are timed against stay out of .venv.
$(BENCH)/installed: $(SOURCES)
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/pip install --quiet 'pip>=25.1'
	$(BENCH)/bin/pip install --quiet --constraint constraints.txt --group bench .
	touch $@

# Catalyst needs an older JAX than the other rivals.
build/catalyst-env/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'pip>=25.1'
	$(@D)/bin/pip install --quiet --group catalyst
	touch $@

bench-cpp: build/bench/hqnn_bench
	$<

build/bench/hqnn_bench: .venv/installed $(wildcard bench/cpp/*) | cpp-tools
	$(BIN)/cmake -S bench/cpp -B build/bench -DCMAKE_BUILD_TYPE=Release \
	  -Dhqnn_DIR="$$($(BIN)/python -m hqnn_forge --cmake-dir)"
	$(BIN)/cmake --build build/bench
	touch $@

cpp-tools: | $(BIN)/pip
	$(INSTALL) --group build
	@dpkg -L $(DEBIAN_PACKAGES) >/dev/null 2>&1 || { \
	  command -v apt-get >/dev/null && $(APT) update && \
	  $(APT) install --no-install-recommends $(DEBIAN_PACKAGES); \
	} || echo "Could not install $(DEBIAN_PACKAGES) with apt. If CMake does not find Eigen 3.4," \
	  "GoogleTest or Google Benchmark below, install them and add their folder to CMAKE_PREFIX_PATH." \
	  "The tests also need qemu-x86_64." >&2

# An editable install: Python changes apply at once, C++ changes after another `make develop`.
develop: | $(BIN)/pip
	$(INSTALL) --group build
	$(INSTALL) --no-build-isolation --config-settings build-dir=build/develop --editable .

.venv/installed: $(SOURCES) | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
