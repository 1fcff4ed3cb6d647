PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.installed
	RECBENCH_OFFLINE=1 $(BIN)/recbench run benchmarks/demo.toml --out results/demo

# Idle OpenMP threads must sleep, or each of the two processes spins on the other's cores.
test: .venv/.installed
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# pip would compile on one core. A few files that the packages never import do not compile.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[tune,cluster,dev]'
	$(BIN)/python -m compileall -qq -j 0 .venv/lib recbench || true
	touch $@
