PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-lowest lint openapi fuzz clients bench accuracy check-balancer check-playground

run: .venv/.run  ## Install and serve
	$(BIN)/fitwell serve

test: .venv/.test  ## Install and test
	$(BIN)/fitwell compile
	$(BIN)/pytest

test-lowest: .venv/.test  ## Test with the lowest version of each dependency; ARGS go to pytest
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct --extra dask \
		--no-deps pyproject.toml > .venv/lowest.txt
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --requirement .venv/lowest.txt --editable ".[test]"
	.venv/lowest/bin/pytest $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

openapi: .venv/.test  ## Regenerate the OpenAPI document and the library's type stubs
	$(BIN)/fitwell openapi > openapi/openapi.new
	mv openapi/openapi.new openapi/openapi.json
	$(BIN)/python openapi/stubs.py > openapi/stubs.new
	$(BIN)/ruff format --stdin-filename x.pyi < openapi/stubs.new > service/fitwell/__init__.pyi
	rm openapi/stubs.new

fuzz: .venv/.test  ## The property-based tests, long and unseeded
	$(BIN)/pytest -m hypothesis --hypothesis-profile=long

clients: .venv/.clients  ## Use generated clients, and those of Java and Node; needs npm and a JDK
	$(BIN)/python -m tests.clients.check

bench: .venv/.bench  ## Needs wrk, R with glmnet, and g++ with Ceres; ARGS=--write updates docs/performance.md
	$(BIN)/python -m pip install --quiet --no-deps adelie  # it asks for an older NumPy than it needs
	$(BIN)/python -m benchmarks $(ARGS)

accuracy: .venv/.bench
	$(BIN)/python -m benchmarks.accuracy

check-playground:  ## Type-check the page's JavaScript; needs npm
	npx --yes --package typescript@5 tsc --project tests/playground

check-balancer: .venv/.test  ## Kill a replica under load; needs Linux, nginx and dnsmasq
	unshare --map-root-user --net $(BIN)/python -m tests.deploy.balancer

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
