# `make run ARGS="scarce --seed 3"` passes its arguments on, and so does `make benchmark`.
PYTHON ?= python3
# PyPI's torch brings gigabytes of GPU libraries. Set this to a mirror, or to nothing for PyPI's.
TORCH_INDEX_URL ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin

.PHONY: install run test lint benchmark stubs afresh

ifeq ($(shell uname)$(filter run test,$(MAKECMDGOALS)),Darwin$(or $(MAKECMDGOALS),none))
$(error Runs of several processes need Linux, so on macOS use `docker compose up`. After \
`make install`, the Python library, `edgefed compare` and `edgefed run --runtime inline` need no \
Linux, but are tested only there)
endif

install: .venv/installed

run: .venv/installed
	$(BIN)/edgefed run $(or $(ARGS),iot --baselines all)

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

# A Python's version, or nothing if it is missing or too old.
version = $(shell $(1) -c 'import sys; v = sys.version_info[:2]; v < (3, 11) or print(*v)' 2>/dev/null)
# .venv is made again if its Python is too old, or is not the one that PYTHON was set to.
WANTED := $(call version,$(if $(filter file,$(origin PYTHON)),$(BIN)/python,$(PYTHON)))
ifneq ($(or $(WANTED),none),$(call version,$(BIN)/python))
$(BIN)/uv: afresh
endif

PIP := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints requirements.lock

$(BIN)/uv:
	$(if $(call version,$(PYTHON)),,$(error $(PYTHON) is not Python 3.11 or later. Name one: make PYTHON=python3.12))
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet uv

.venv/torch: requirements.lock $(BIN)/uv
ifneq ($(TORCH_INDEX_URL),)
	@UV_HTTP_RETRIES=1 $(PIP) --no-deps --default-index $(TORCH_INDEX_URL) torch 2>$@ || echo \
		"No CPU build of torch came from $(TORCH_INDEX_URL) (see $@). Taking PyPI's, which is far larger."
endif
	@touch $@

.venv/installed: pyproject.toml .venv/torch
	$(PIP) --editable .
	@touch $@

.venv/installed-%: pyproject.toml .venv/torch
	$(PIP) --editable ".[dev,$*]"
	@touch $@
