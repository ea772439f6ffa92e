BIN := .venv/bin
PYTHON ?= python3

# Or each of pytest's workers would compile every module for itself.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run setup test lint unit bench soak docs

run: setup
	@$(BIN)/relay dev --demo

setup: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "relay needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $$(grep '^uv==' requirements-dev.txt)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable . --requirements requirements-dev.txt
	@touch $@

test: lint
	@scripts/get-chromium $(BIN)
	$(BIN)/pytest --numprocesses 4 --dist loadscope --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: setup
	$(BIN)/pytest tests/unit tests/endpoints --numprocesses 3 -m "not workerd and not slow"

bench: setup
	$(BIN)/python -m bench $(ONLY)

soak: setup
	$(BIN)/python -m bench.badday
	$(BIN)/python -m bench.soak

docs: setup
	$(BIN)/python scripts/render_adopting.py
	$(BIN)/python -m scripts.screenshot
