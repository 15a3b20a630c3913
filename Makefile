PYTHON ?= python3
BUILD = pyproject.toml hatch_build.py $(wildcard src/samewise/engine/c/*.[ch])

.PHONY: demo serve test check torch

demo: .venv-demo/ready
	.venv-demo/bin/samewise demo

serve: demo
	.venv-demo/bin/samewise serve samewise-demo/letters.gallery

test: .venv/ready
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

torch: .venv/torch

check: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
	.venv/bin/mkdocs build --strict --quiet

.venv-demo/ready: $(BUILD)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet -e ".[serve]"
	touch $@

.venv/ready: $(BUILD)
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile -e ".[dev]"
	touch $@

.venv/torch: .venv/ready
	.venv/bin/pip install --quiet --no-compile -e ".[torch]" torch==2.13.0
	touch $@
