PYTHON ?= python3
DISCS ?= ../shared/data/discs/manifest.csv
BIN := .venv/bin

.PHONY: run test lint model bench lock

run: .venv/installed
	$(BIN)/papilla demo $(ARGS)

test: .venv/installed
	$(BIN)/pytest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: .venv/installed
	$(BIN)/papilla train zernike $(DISCS) --out models_store/disc-zernike --replace \
		--add-high-orders 4 --provenance models_store/discs.toml
	$(BIN)/papilla train subtypes $(DISCS) --out models_store/disc-subtypes --replace \
		--provenance models_store/discs.toml

bench: .venv/installed
	$(BIN)/pip install --quiet --require-hashes -r benchmarks/requirements.lock
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.stability $(DISCS)
	$(BIN)/python -m benchmarks.gate $(DISCS)
	$(BIN)/python -m benchmarks.progression $(DISCS)

# Needs uv. Unlike uv.lock, these files hold hashes and no download addresses.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock:
	$(LOCK) pyproject.toml --group dev -o requirements-dev.lock
	$(LOCK) pyproject.toml -c requirements-dev.lock -o requirements.lock
	$(LOCK) --group benchmarks -c requirements-dev.lock -o benchmarks/requirements.lock

.venv/installed: requirements-dev.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Papilla needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements-dev.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
