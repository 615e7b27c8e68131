# Each target builds the virtual environment that it needs, from Python 3.11 or newer.
PYTHON ?= python3
BENCH := .venv-bench
TEST := .venv-test

.PHONY: bench test clean

# asv measures the commit that is checked out. Pass it options as in: make bench ASV="-b solver"
# It needs git, so without that the same workloads are run directly.
bench: $(BENCH)/installed
ifeq ($(and $(wildcard .git),$(shell command -v git)),)
	$(BENCH)/bin/nife bench -o results
else
	status=0; $(BENCH)/bin/asv run $(ASV) || status=$$?; \
	$(BENCH)/bin/roofline plot results && $(BENCH)/bin/roofline report results && exit $$status
endif

test: $(TEST)/installed
	$(TEST)/bin/ruff check .
	$(TEST)/bin/mypy
	PATH="$(CURDIR)/$(TEST)/bin:$$PATH" pytest $(PYTEST)

.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	touch $@

clean:
	rm -rf $(BENCH) $(TEST) .asv
