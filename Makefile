# `make run ARGS="scarce --seed 3"` passes its arguments on, and so does `make benchmark`.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test lint benchmark stubs

install: .venv/installed

run: .venv/installed
	$(BIN)/edgefed run $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/testbed/deploy
	@# These start dozens of processes, and need the machine to themselves.
	$(BIN)/pytest tests/testbed/deploy

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-bench
	$(BIN)/python benchmarks/all.py $(ARGS)

stubs: .venv/installed-dev
	cd protocol && PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -I. --python_out=. \
		--mypy_out=. --grpc_python_out=. edgefed_protocol/wire/*.proto

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints requirements.lock

.venv/installed: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable ".[dev,$*]"
	@touch $@
