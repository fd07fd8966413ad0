PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
test test-all test-hosts lint bench workday soak: export PATH := $(BIN):$(PATH)

# A strict editable install links each file, so it is made again when one is added or removed.
FOLDERS := $(shell find cli agents gates harness sandboxes -type d ! -name __pycache__)
INSTALL = $(BIN)/pip install -qq --config-settings editable_mode=strict --editable

.PHONY: demo test test-all test-hosts lint bench workday soak clean

demo: $(VENV)/.plain
	$(BIN)/casel demo

test: $(VENV)/.test
	tests/in-memory $(BIN)/pytest -n auto -m 'not hosts and not slow' $(TESTS)

test-all: $(VENV)/.test
	$(BIN)/pytest -n auto $(TESTS)

test-hosts: $(VENV)/.hosts .hosts
	PATH="$(abspath .hosts)/node_modules/.bin:$$PATH" $(BIN)/pytest -m hosts tests/agents/hosts

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --config-file mypy-darwin.ini
	$(BIN)/lint-imports

bench: $(VENV)/.test .hosts
	PATH="$(abspath .hosts)/node_modules/.bin:$$PATH" $(BIN)/python benchmarks/all.py

workday: $(VENV)/.plain $(if $(findstring --claude,$(ARGS)),.hosts)
	PATH="$(abspath .hosts)/node_modules/.bin:$$PATH" $(BIN)/python -m benchmarks.workday $(ARGS)

# The same commit goes on where it was stopped.
SEQUENCES ?= 10000
soak: $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m soak --views overlay --each-write kill
	PYTHONPATH=tests $(BIN)/python -m soak --views overlay --each-write 'full disk'
	PYTHONPATH=tests $(BIN)/python -m soak --sequences $(SEQUENCES) \
		--progress $(VENV)/soak-$$(git describe --always --dirty).jsonl $(ARGS)

clean:
	rm -rf $(VENV) .hosts build *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("casel needs Python 3.11+")'
	$(PYTHON) -m venv $(VENV)
	@# An older pip's `casel` script imports `re`, which takes longer than a hook's decision.
	$(BIN)/pip install --quiet --upgrade pip

$(VENV)/.plain: pyproject.toml $(FOLDERS) | $(BIN)/pip
	$(INSTALL) .
	@touch $@

# One marker for each extra of pyproject.toml.
$(VENV)/.%: pyproject.toml $(FOLDERS) | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@touch $@

.hosts:
	npm install --no-save --no-package-lock --prefix .hosts \
		@anthropic-ai/claude-code @openai/codex @google/gemini-cli @github/copilot opencode-ai \
		@anthropic-ai/sandbox-runtime cc-safety-net
