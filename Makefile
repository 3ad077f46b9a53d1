# make            the library and build/tpusim      make test       the tests
# make deps       install what is missing           make sanitize   the tests under ASan and UBSan
# make demo       pages to browse, in build/demo    make lint       formatter and linters
# The files in tools/make/ add installing, accuracy, benchmarks and fuzzing. V=1 shows each command.

BUILD  ?= build
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
CLANG_FORMAT ?= clang-format-22
CLANG_TIDY   ?= clang-tidy-22

VERSION := $(shell sed -n 's/^\#define TPUSIM_VERSION "\(.*\)"/\1/p' include/tpusim.h)
SONAME  := libtpusim.so.1

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
INCLUDES := -Iinclude -Isim -Itests -I$(BUILD)/generated --embed-dir=. -D_XOPEN_SOURCE=700 -D_DEFAULT_SOURCE
# -Whardened would report that -fPIC and -O0 each disable a part of -fhardened.
HARDENING ?= -fhardened -Wno-hardened
# -ffp-contract=off disables fused multiply-add, so a result is bit-identical on every processor.
ALL_CFLAGS := -std=c23 -fopenmp -fPIC -fvisibility=hidden -ffp-contract=off $(HARDENING) $(WARNINGS) \
              $(INCLUDES) $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = $(CFLAGS) -Wl,-z,relro,-z,now $(LDFLAGS)
LIBS := -lprotobuf-c -ljansson -linih -lyaml -lexpat -lcsv -lutf8proc -lxxhash -lz -lm -fopenmp

SOURCES   := $(sort $(filter-out sim/cli/%,$(shell find sim -name '*.c')))
PROTOS    := $(wildcard sim/formats/protobuf/*.proto)
EMBEDDED  := $(sort $(shell find configs $(wildcard sim/report/page/assets) -type f ! -name '*.md'))
GENERATED := $(PROTOS:sim/formats/protobuf/%.proto=$(BUILD)/generated/%.pb-c.c)
OBJECTS   := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED:.c=.o) $(BUILD)/generated/embedded_files.o \
             $(BUILD)/generated/source_checksum.o
CLI       := $(patsubst %.c,$(BUILD)/%.o,$(wildcard sim/cli/*.c))

TESTS        := $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard tests/*/test_*.c)))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))

.PHONY: all deps check-compiler check-layers demo test sanitize lint format clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:
$(V).SILENT:

all: $(BUILD)/tpusim $(BUILD)/libtpusim.a $(BUILD)/libtpusim.so

deps:
	tools/install-deps.sh

# Clang 22 builds the fuzzers, and is accepted for that reason.
check-compiler: | $(filter deps,$(MAKECMDGOALS))
	printf '#if __GNUC__ < 16 && __clang_major__ < 22\n#error\n#endif\n' | $(CC) -E - >/dev/null 2>&1 || { \
	    echo "tpusim is written in C23 and needs GCC 16 or later, but CC=$(CC) is: $$($(CC) --version 2>&1 | head -n 1)"; \
	    echo "Select another compiler with \`make CC=gcc-16\`. docs/install.md says where to get one."; exit 1; } >&2

$(BUILD)/%.o: %.c | $(GENERATED) check-compiler
	mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c | $(GENERATED) check-compiler
	$(CC) $(ALL_CFLAGS) -c $< -o $@

$(BUILD)/generated/%.pb-c.c: sim/formats/protobuf/%.proto $(PROTOS) | check-compiler
	mkdir -p $(@D)
	protoc-c --proto_path=sim/formats/protobuf --c_out=$(@D) $<

# Changes only when a file is added or removed, which dates alone do not show.
$(BUILD)/file-list: FORCE
	mkdir -p $(@D)
	echo $(SOURCES) $(EMBEDDED) | cmp -s - $@ || echo $(SOURCES) $(EMBEDDED) > $@

# The table that sim/base/file.h declares. The preprocessor reads each file with #embed.
$(BUILD)/generated/embedded_files.c: $(EMBEDDED) $(BUILD)/file-list
	mkdir -p $(@D)
	{ echo '#include "base/file.h"'; index=0; rows=; \
	  for path in $(EMBEDDED); do \
	      name=file$$((index += 1)); rows="$$rows{\"$$path\", (const char *)$$name, sizeof $$name - 1},"; \
	      printf 'static const unsigned char %s[] = {\n#embed <%s> suffix(,)\n0};\n' $$name $$path; \
	  done; echo "const EmbeddedFile embedded_files[] = {$$rows {}};"; } > $@

# Identifies the models of this build, so that a sweep resumes only from a journal that they wrote.
MODEL_FILES := $(sort $(shell find sim configs -type f ! -name '*.md' ! -path 'sim/report/*'))
$(BUILD)/generated/source_checksum.c: $(MODEL_FILES) $(BUILD)/file-list
	mkdir -p $(@D)
	echo "const char source_checksum[] = \"$$(cat $(MODEL_FILES) | cksum)\";" > $@

# A compiler cache does not see the files that #embed reads.
$(BUILD)/generated/embedded_files.o: export CCACHE_DISABLE = 1

# Tests, fuzzers and benchmarks link this object, where internal functions are still visible.
INTERNAL := $(BUILD)/internal.o
$(INTERNAL): $(OBJECTS) $(BUILD)/file-list
	$(LD) -r -o $@ $(OBJECTS)

# Only tpusim_* names leave the archive, so that ours cannot clash with a user's.
$(BUILD)/libtpusim.a: $(INTERNAL)
	$(OBJCOPY) --localize-hidden $< $(BUILD)/tpusim.o
	$(AR) rcs $@ $(BUILD)/tpusim.o

$(BUILD)/libtpusim.so: $(INTERNAL)
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(SONAME) -o $@ $< $(LIBS)
	ln -sf libtpusim.so $(BUILD)/$(SONAME)

$(BUILD)/tpusim: $(CLI) $(BUILD)/libtpusim.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

$(TESTS): %: %.o $(TEST_SUPPORT) $(INTERNAL)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

# It builds on every core, since a newcomer is waiting.
demo: | check-compiler
	echo 'Building $(BUILD)/tpusim. The first time takes a minute or two.'
	$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j"$$(nproc)") $(BUILD)/tpusim
	tools/demo.sh $(BUILD)/tpusim $(BUILD)/demo
	printf '\nOpen $(BUILD)/demo/index.html for pages that play. This is one training step of Llama 8B:\n\n'
	$(BUILD)/tpusim compare traces/llama8b_fsdp.hlo.gz --on v4-128,v5e-64,v5p-128,v6e-64,tpu7x-64

# Tests that read reference data are skipped if this directory does not exist.
export TPUSIM_SHARED ?= $(abspath ../shared)

test: $(TESTS) $(BUILD)/tpusim
	TPUSIM=$(BUILD)/tpusim tools/run-tests.sh $(TESTS)

sanitize:
	$(MAKE) BUILD=$(BUILD)/sanitize CFLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all' test

C_FILES = $(shell find $(wildcard include sim tests bench examples tools) -name '*.[ch]')

format:
	$(CLANG_FORMAT) -i $(C_FILES)

# Only commands/, api/ and cli/ may include a header of commands/, so no other code can read a Request.
check-layers:
	@if grep -rn 'include "commands/' sim --exclude-dir=commands --exclude-dir=api --exclude-dir=cli; then \
	    echo 'error: code below sim/commands takes typed configs, not a Request' >&2; exit 1; fi

lint: check-layers $(GENERATED)
	$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter %.c,$(C_FILES)) | \
	    xargs -P "$$(nproc)" -n 8 sh -c '$(CLANG_TIDY) --quiet "$$@" -- -std=c23 -fopenmp $(INCLUDES)' tidy

clean:
	rm -rf $(BUILD)

include $(wildcard tools/make/*.mk)
-include $(OBJECTS:.o=.d) $(CLI:.o=.d) $(TESTS:=.d) $(TEST_SUPPORT:.o=.d)
