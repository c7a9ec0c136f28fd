PYTHON ?= python3
# For a GPU driver that needs another build, install that torch in .venv first and pass TORCH=torch.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: install demo test lab

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/notecontrast run demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/nbstripout --verify notebooks/*.ipynb
	$(BIN)/mypy
	$(BIN)/pytest -q

lab: install
	$(BIN)/jupyter lab notebooks
