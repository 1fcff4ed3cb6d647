PYTHON ?= python3
BIN := .venv/bin
# pip would compile on one core, so compileall does it afterwards.
INSTALL := $(BIN)/pip install --no-compile --constraint constraints.txt

.PHONY: demo test lint

demo: .venv/.installed
	RECBENCH_OFFLINE=1 $(BIN)/recbench run benchmarks/demo.toml --out results/demo

# Each of the two processes has one core. Where a test asks for more threads, idle ones must sleep.
test: .venv/.installed
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# A few files that the packages never import do not compile.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
ifdef TORCH_INDEX
	$(INSTALL) --no-deps --index-url '$(TORCH_INDEX)' torch
else ifeq ($(shell uname)$(wildcard .venv/lib/*/site-packages/torch),Linux)
	@echo
	@echo "On Linux, pip usually takes torch's CUDA build: about 3 GB to download."
	@echo "For the small CPU build, press Ctrl-C, and repeat with TORCH_INDEX=URL."
	@echo "PyTorch's installation page gives the URL, under the compute platform CPU."
	@echo
endif
	$(INSTALL) --editable '.[tune,cluster,lightgbm,dev]'
	$(BIN)/python -m compileall -qq -j 0 .venv/lib recbench || true
	touch $@
