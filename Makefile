PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Two files at a time, each process with one thread and a Ray of its own.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-slow test-gpu lint bench drill

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/gradetune tune configs/demo.yaml --name demo
	@printf '\nThe new grader on a few answers:\n'
	@$(BIN)/python examples/grade_answers.py models:/demo@challenger
	@printf '%s\n' '' 'Next, after `source .venv/bin/activate`:' \
		'  gradetune check YOUR.csv                            see what is read from your own answers' \
		'  gradetune tune --data YOUR.csv                      search for their best grader' \
		'  gradetune grade models:/demo@challenger YOUR.csv    grade a file' \
		'  gradetune up                                        see the runs in MLflow, and submit Ray jobs'

test: install
	$(PYTEST)

test-slow: install
	$(PYTEST) -m slow $(ARGS)

# It installs nothing, so that it runs on a stock CUDA image with no network.
test-gpu:
	$(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON)) benchmarks/gpu.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/speed.py $(ARGS)

drill: install
	$(BIN)/python benchmarks/fault_drill.py $(ARGS)
