# make fuzz    run each tests/fuzz/fuzz_NAME.c for FUZZ_SECONDS, under ASan and UBSan. It needs clang 22.
#              FUZZ_ONLY=NAME runs one. An input that fails is left in build/fuzz/findings.

FUZZ_SECONDS ?= 3
FUZZ_SEED    ?= 1
FUZZ_CC      ?= clang-22
FUZZ_ONLY    ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(sort $(wildcard tests/fuzz/fuzz_*.c)))

FUZZ_BUILD  := $(BUILD)/fuzz
FUZZ_CFLAGS := -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined,float-cast-overflow \
               -fno-sanitize-recover=all -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
FUZZ_LIMITS := -max_len=16384 -timeout=20 -rss_limit_mb=2048 -malloc_limit_mb=1100

.PHONY: fuzz fuzzers

$(BUILD)/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(OBJECTS)
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

fuzzers:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC='$(FUZZ_CC)' HARDENING= CFLAGS='$(FUZZ_CFLAGS)' $(FUZZ_ONLY:%=$(FUZZ_BUILD)/fuzz_%)

# New inputs accumulate in the build directory, so later runs reuse them and the seed corpus is unchanged.
fuzz: $(FUZZ_ONLY:%=fuzz-%)

fuzz-%: fuzzers
	mkdir -p $(FUZZ_BUILD)/corpus/$* $(FUZZ_BUILD)/findings
	OMP_NUM_THREADS=1 $(FUZZ_BUILD)/fuzz_$* $(FUZZ_LIMITS) -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) \
	    $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) -artifact_prefix=$(FUZZ_BUILD)/findings/$*- \
	    $(FUZZ_BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*) > $(FUZZ_BUILD)/$*.log 2>&1 || \
	    { tail -n 60 $(FUZZ_BUILD)/$*.log | cut -c 1-200; exit 1; }
	echo "fuzz_$*: $$(tail -n 1 $(FUZZ_BUILD)/$*.log)"

-include $(wildcard $(BUILD)/tests/fuzz/*.d)
