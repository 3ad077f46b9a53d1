# make accuracy        write docs/accuracy.md from the measured times in bench/measurements
# make accuracy-check  fail if tpusim is further from them than that page says

.PHONY: accuracy accuracy-check

SCORE = TPUSIM_BUILD=$(abspath $(BUILD)) $(PYTHON) -B bench/score.py

accuracy: $(BUILD)/libtpusim.so
	$(SCORE) --publish

accuracy-check: $(BUILD)/libtpusim.so
	$(SCORE) --check > $(BUILD)/accuracy.txt || { cat $(BUILD)/accuracy.txt; exit 1; }
	echo "Accuracy is no worse than published."
