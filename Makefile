PYTHON ?= python3
BIN := .venv/bin
RUST := Cargo.toml $(shell find emulation leakage_models leaklab/native -name '*.rs' -o -name Cargo.toml)

.PHONY: setup run test lint manual gate engines benchmark results

setup: .venv/installed

run: setup
	$(BIN)/leaklab run

test: .venv/developing
	cargo test --quiet --package emulation --package leakage_models
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	cargo fmt --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --quiet --all-targets -- -D warnings

# The searchable site, in build/site. A broken link fails it.
manual: .venv/developing
	$(BIN)/python docs/site/reference.py
	$(BIN)/mkdocs build

# To keep within CI's time, the whole decapsulation gets one input class.
gate: setup
	$(BIN)/leaklab check --traces 4096 aes128/masked:encrypt rekey/masked:multiply \
		$(foreach gadget,linear decode encode noise compare,mlkem-gadgets/masked:$(gadget))
	$(BIN)/leaklab check --traces 1024 --fixed-values 1 --memory 2048 mlkem768/masked:decaps
	$(BIN)/leaklab check --timing-only --traces 16 aes128/plain:encrypt aes128/shuffled:encrypt \
		mlkem768/plain:decaps mlkem768/shuffled:decaps

engines:
	scripts/install-engines

benchmark: .venv/developing
	$(BIN)/python benchmarks/speed.py --results results/benchmarks

results: setup
	$(BIN)/leaklab run paper --results results

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt $(RUST) | $(BIN)/uv
	@command -v cargo >/dev/null || { echo "leaklab needs Rust 1.89 or later to build: see rustup.rs" >&2; exit 2; }
	$(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --compile-bytecode \
		--reinstall-package leaklab --editable .
	$(BIN)/python -m compileall -q leaklab
	touch $@

.venv/developing: .venv/installed
	$(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --compile-bytecode --group dev
	touch $@
