PYTHON ?= python3
# For a GPU driver that needs another build, install that torch in .venv first and pass TORCH=torch.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: install demo quick test test-all lab speed stamps params

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) "$(TORCH)" --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/notecontrast run demo

# For daily work. It leaves out the tests that are marked slow.
quick: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile -m "not slow"

test test-all: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/nbstripout --verify notebooks/*.ipynb notebooks/how_to/*.ipynb
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile
	$(BIN)/pytest -q -m gpu tests/models

lab: install
	$(BIN)/jupyter lab notebooks

# For other sizes, or the other attention pattern: make speed PROFILE=my.yaml
PROFILE ?= demo
speed: install
	mkdir -p outputs/speed
	$(BIN)/papermill notebooks/how_to/speed.ipynb outputs/speed/speed.ipynb -r params_path "$(PROFILE)" \
		--stdout-file /dev/stdout --log-level WARNING --no-progress-bar

# After a change to a notebook that is to be shipped: record its code as this release's.
stamps: install
	$(BIN)/python -c "from nclib.workbook import notebooks; notebooks.stamp()"

# After a change in nclib/params: rewrite the reference in docs/params.md.
params: install
	$(BIN)/python docs/params_reference.py
