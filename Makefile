PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/onnx-inspect sample_models/transformer_block.onnx

test: .venv/installed
	$(BIN)/pytest -n auto --maxprocesses 4 -q -rs

lint: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[lint]'
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[test]'
	touch $@
