# make python-test      the Python package's tests     make wheel            dist/*.whl, self-contained
# make python-lint      ruff and mypy                  make check-packages   install each package and use it
# make check-docs       run the manual's commands      make page-test        pages in Chromium, profiles in XProf
# All need `pip install -r tests/python/requirements.txt` in the environment of $(PYTHON),
# and page-test tests/browser/requirements.txt too.

PYTHON ?= python3
PYTHON_ENV = JAX_PLATFORMS=cpu TPUSIM_BUILD=$(abspath $(BUILD))

.PHONY: python-test page-test python-lint check-docs check-packages wheel

$(BUILD)/list_mosaic: $(BUILD)/tests/formats/list_mosaic.o $(INTERNAL)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

python-test: all $(BUILD)/list_mosaic
	$(PYTHON_ENV) $(PYTHON) -m pytest -q

page-test: all
	$(PYTHON_ENV) TPUSIM=$(abspath $(BUILD))/tpusim $(PYTHON) -m pytest -q tests/browser tests/report

python-lint:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

check-docs: all
	$(PYTHON_ENV) $(PYTHON) tools/check-docs.py

check-packages:
	PYTHON=$(PYTHON) tools/check-packages.sh

# auditwheel copies the shared libraries into the wheel, so that it needs nothing from the system but libc.
wheel:
	rm -rf $(BUILD)/plain-wheel
	$(PYTHON) -m build --outdir $(BUILD)/plain-wheel .
	PATH="$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$$PATH" \
	    $(PYTHON) -m auditwheel repair --wheel-dir dist $(BUILD)/plain-wheel/*.whl
