# Every target sets up what it needs in .venv. It takes Python 3.10 or later and a C++20 compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
CPP := $(shell find cpp examples benchmarks -name '*.hpp' -o -name '*.cpp')
SOURCES := $(CPP) $(shell find python cpp extern -name '*.py*' ! -name '*.pyc' -o -name '*.txt' -o -name '*.cmake')

.PHONY: demo docs test bench calibrate lint test-cpp example format clean
.PRECIOUS: $(VENV)/.group-%

demo: $(VENV)/.installed $(VENV)/.group-demo
	$(BIN)/python docs/demo.py

docs: $(VENV)/.installed $(VENV)/.group-docs
	$(BIN)/sphinx-build -q --fail-on-warning -c docs -d build/doctrees . build/site
	cp build/site/README.html build/site/index.html

test: $(VENV)/.installed $(VENV)/.group-test
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

# Peers run at their best: on OpenBLAS's own choice of kernels, and on as many threads as we do.
BENCHMARKS ?= peers r_peers large_tables designs gwas gwas_dosages gwas_dask mixed sweep scaling threads \
	resources million metrics permanova
bench: $(VENV)/.installed-all $(VENV)/.group-bench $(VENV)/.group-lint
	unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE; export OMP_NUM_THREADS=2 NUMBA_NUM_THREADS=2; \
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

STUDIES ?= calibration strata_power gwas_calibration covariate_calibration dosage_calibration \
	mixed_calibration set_calibration joint_calibration estimate_calibration \
	interval_calibration low_rank_calibration design_calibration permanova_calibration
calibrate: $(VENV)/.installed $(VENV)/.group-test
	for name in $(STUDIES); do $(BIN)/python benchmarks/$$name.py || exit; done

lint: $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(CONFIGURE) -B build/tidy -DDEPSTAT_PYTHON=ON -DDEPSTAT_INSTRUCTION_SETS=baseline -DDEPSTAT_OPENMP=OFF
	$(BIN)/clang-tidy --quiet -p build/tidy build/tidy/cpp/tests/CMakeFiles/tidy.dir/Unity/unity_0_cxx.cxx

test-cpp: $(VENV)/.group-lint
	$(CONFIGURE) -B build/sanitized
	MAKEFLAGS= $(BIN)/cmake --build build/sanitized
	build/sanitized/cpp/tests/core_tests

example: $(VENV)/.group-lint
	$(CONFIGURE) -B build/headers
	$(BIN)/cmake --install build/headers --prefix build/prefix >/dev/null
	MAKEFLAGS= PATH="$(BIN):$$PATH" cmake -S examples/find_package -B build/example -G Ninja -DCMAKE_PREFIX_PATH="$(abspath build/prefix)"
	MAKEFLAGS= $(BIN)/cmake --build build/example
	build/example/parabola | grep -x 'dcor = 0.491451'

format: $(VENV)/.group-lint
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP)

clean:
	rm -rf $(VENV) build

CONFIGURE = MAKEFLAGS= PATH="$(BIN):$$PATH" cmake -S . -G Ninja --log-level=WARNING --no-warn-unused-cli \
	-DDEPSTAT_CPP_TESTS=ON -DDEPSTAT_WERROR=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	-DPython_EXECUTABLE="$(BIN)/python" \
	-DCMAKE_PREFIX_PATH="$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')"

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=25.1'
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install -q --group $*
	touch $@

$(VENV)/.installed-all: SETS = -C cmake.define.DEPSTAT_INSTRUCTION_SETS=all
$(VENV)/.installed $(VENV)/.installed-all: pyproject.toml CMakeLists.txt $(SOURCES) $(VENV)/.created
	@echo "Compiling depstat, which takes a few minutes."
	$(BIN)/python -m pip install -q . $(SETS)
	touch $@ $(VENV)/.installed
