PYTHON ?= python3
VENV ?= .venv
ARGS ?=

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
NVCC := $(or $(wildcard $(CUDA_HOME)/bin/nvcc),$(shell command -v nvcc))
LIBCUDA ?= $(shell PATH="$$PATH:/sbin" ldconfig -p 2>/dev/null | awk '$$1 == "libcuda.so.1" && /64/ {print $$NF; exit}')
# Where there is a driver, the probes run on its GPU.
GPU := $(if $(LIBCUDA),$(VENV)/.pycuda)

.PHONY: check test test-slow test-probes test-all lint pycuda index reference modifiers clean

# Emulating every probe on every arch is left to test-all.
EMULATED := sm_90 probes/convert/f2ip.cu probes/q8_0

check: $(VENV)/.core $(GPU)
	$(BIN)/sassprobe check probes $(addprefix --emulate-only ,$(EMULATED)) $(ARGS)

PYTEST := $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder

test: $(VENV)/.test $(GPU)
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: $(VENV)/.test $(GPU)
	$(PYTEST) -m slow $(ARGS)

# It shares the tests' compilations, and takes smaller samples and shorter proofs.
# CI emulates one arch of each generation from Ampere on, to keep within its time.
GENERATIONS := sm_80 sm_90 sm_100 sm_120 probes/convert/f2ip.cu probes/q8_0
test-probes: $(VENV)/.core $(GPU)
	SASSPROBE_CACHE_DIR=$${SASSPROBE_CACHE_DIR:-build/cache} SASSPROBE_SWEEP_STEPS=128M \
		SASSPROBE_SHORT_PROOF_WORK=250 $(BIN)/sassprobe check probes \
		$(addprefix --emulate-only ,$(GENERATIONS))

test-all: GENERATIONS :=
test-all: $(VENV)/.test $(GPU) test-probes
	$(PYTEST) $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pycuda: $(VENV)/.pycuda

index: $(VENV)/.core
	$(BIN)/python -m sassprobe.catalogue.indexing

reference: $(VENV)/.core
	$(BIN)/python -m sassprobe.catalogue.reference docs/checks.md

modifiers: $(VENV)/.core
	$(BIN)/python -m sassprobe.catalogue.modifiers $(ARGS)

clean:
	rm -rf $(VENV) build dist

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e '.$(if $(NVCC),,[compiler])'
	$(BIN)/python -m compileall -q sassprobe
	touch $@

$(VENV)/.test: $(VENV)/.core
	$(INSTALL) -e '.[test,lint]'
	touch $@

# PyCUDA has no wheel. It needs only NVIDIA's headers, which are in wheels, and the driver's library
# under the name that the linker looks for. The oldest CUDA 13 headers suit every CUDA 13 driver.
WORK := $(abspath build/pycuda)
$(VENV)/.pycuda: | $(VENV)/.core
	@test -n "$(LIBCUDA)" || { echo "no NVIDIA driver was found; set LIBCUDA to its libcuda.so.1"; exit 2; }
	@echo "Building PyCUDA, which takes about two minutes."
	rm -rf "$(WORK)" && mkdir -p "$(WORK)/source" && ln -s "$(LIBCUDA)" "$(WORK)/libcuda.so"
	$(INSTALL) setuptools wheel
	$(INSTALL) --no-deps --target "$(WORK)" \
		'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*' 'nvidia-cuda-profiler-api==13.0.*'
	$(BIN)/python -m pip download --quiet --disable-pip-version-check -c constraints.txt \
		--no-deps --no-build-isolation --no-binary pycuda --dest "$(WORK)" pycuda
	tar -xf "$(WORK)"/pycuda-*.tar.gz -C "$(WORK)/source" --strip-components 1
	printf '%s\n' 'CUDA_ROOT = "$(WORK)/nvidia/cu13"' 'CUDADRV_LIB_DIR = ["$(WORK)"]' \
		'CUDA_ENABLE_CURAND = False' > "$(WORK)/source/siteconf.py"
	$(INSTALL) --no-build-isolation "$(WORK)/source"
	touch $@
