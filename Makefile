# Every target sets up what it needs in .venv: Python 3.11+ and a C compiler are enough.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
PACKAGES := --editable '.[all,dev]'
KERNELS := $(shell find splicepy -name '*.pyx' -o -name '*.pxi')
unexport PYTHONDONTWRITEBYTECODE # Tests start many interpreters, which would each compile anew.

.PHONY: demo test quick lint bench bench-cluster clean

demo: $(READY)
	$(BIN)/splicepy demo

# Suites that need PostgreSQL, MariaDB, Chromium, or Java and Maven are skipped without them; the
# summary says how to get them. There is one process more than cores, since many tests wait for HBase.
test: $(READY)
	$(BIN)/pytest -n $$(($$(nproc) + 1)) --dist loadgroup $(PYTEST_FLAGS)

quick: $(READY)
	$(BIN)/pytest -n auto -q -m "not slow and not postgres and not hbase" $(PYTEST_FLAGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ONLY="tpcc pgbench" picks some. TPCH_QUERIES names a directory of TPC-H's queries.
bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY) $(if $(TPCH_QUERIES),--queries $(TPCH_QUERIES))

bench-cluster: $(READY)
	$(BIN)/python -m benchmarks hbase

clean:
	rm -rf .venv build dist *.egg-info
	find splicepy \( -name '*.so' -o -name '*.c' \) -delete

# pip takes minutes to find a boto3 that suits s3fs, but uv does not read pip's configuration.
$(READY): pyproject.toml setup.py $(KERNELS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) uv && $(BIN)/uv pip install --quiet --python .venv $(PACKAGES) || $(PIP) $(PACKAGES)
	touch $@
