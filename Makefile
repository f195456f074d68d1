# Each target sets up what it needs in .venv. The demo also runs with a newer PYTHON.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Python compiles the files that it imports, which is far quicker than pip compiling them all.
unexport PYTHONDONTWRITEBYTECODE
PIP := -m pip install --quiet --disable-pip-version-check --no-compile
INSTALL := $(BIN)/python $(PIP) -c constraints.txt -e

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/mbsac train HalfCheetah-v5 --steps 10k --eval-every 2k

test: .venv/installed-for-development
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: .venv/installed-for-development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/speed --peers .venv-peers/bin/python $(SECTIONS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing mbsac into .venv"
	$(INSTALL) .
	@touch $@

.venv/installed-for-development: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing mbsac and its test tools into .venv"
	$(INSTALL) '.[test,lint]'
	@touch $@ .venv/installed

.venv-peers/installed: benchmarks/speed/peers.txt
	@echo "Installing SBX and Stable-Baselines3 into .venv-peers"
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python $(PIP) -r $<
	@touch $@
