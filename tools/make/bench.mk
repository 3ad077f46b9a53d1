# make bench [TOPICS="run parse"]   speed and memory compared with other tools; see docs/performance.md

.PHONY: bench

bench: all
	JAX_PLATFORMS=cpu PYTHONPATH=bench TPUSIM=$(abspath $(BUILD))/tpusim $(PYTHON) -B -m speed $(TOPICS)
