# make install, make uninstall    take PREFIX and DESTDIR
# make dist                       dist/tpusim-VERSION.tar.gz, from the last commit

PREFIX     ?= /usr/local
BINDIR     ?= $(PREFIX)/bin
LIBDIR     ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR    ?= $(PREFIX)/share
DOCDIR     ?= $(DATADIR)/doc/tpusim

SHARED_LIBRARY := libtpusim.so.$(VERSION)
MANUAL         := $(wildcard README.md docs/*.md docs/*.png docs/*.svg docs/*/*.md docs/*/*.png docs/*/*.svg)

.PHONY: install uninstall dist

$(BUILD)/fill_template: $(BUILD)/tools/packaging/fill_template.o $(BUILD)/libtpusim.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

# Always regenerated, since PREFIX may have changed. A `sudo make install` leaves files that root owns.
$(BUILD)/tools/packaging/%: tools/packaging/%.in $(BUILD)/fill_template FORCE
	rm -f $@
	sed -e 's|@VERSION@|$(VERSION)|' -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' \
	    -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' -e 's|@DOCDIR@|$(DOCDIR)|' -e 's|@LIBS@|$(LIBS)|' $< | \
	    $(BUILD)/fill_template > $@

install: all $(addprefix $(BUILD)/tools/packaging/,tpusim.pc tpusim.1 tpusim.bash)
	install -D -m 755 $(BUILD)/tpusim "$(DESTDIR)$(BINDIR)/tpusim"
	install -D -m 644 include/tpusim.h "$(DESTDIR)$(INCLUDEDIR)/tpusim.h"
	install -D -m 644 $(BUILD)/libtpusim.a "$(DESTDIR)$(LIBDIR)/libtpusim.a"
	install -D -m 755 $(BUILD)/libtpusim.so "$(DESTDIR)$(LIBDIR)/$(SHARED_LIBRARY)"
	ln -sf $(SHARED_LIBRARY) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libtpusim.so"
	install -D -m 644 $(BUILD)/tools/packaging/tpusim.pc "$(DESTDIR)$(LIBDIR)/pkgconfig/tpusim.pc"
	install -D -m 644 $(BUILD)/tools/packaging/tpusim.1 "$(DESTDIR)$(DATADIR)/man/man1/tpusim.1"
	install -D -m 644 $(BUILD)/tools/packaging/tpusim.bash "$(DESTDIR)$(DATADIR)/bash-completion/completions/tpusim"
	for page in $(MANUAL); do install -D -m 644 $$page "$(DESTDIR)$(DOCDIR)/$$page" || exit; done
	if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ] && command -v ldconfig >/dev/null; then ldconfig; fi

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/tpusim" "$(DESTDIR)$(INCLUDEDIR)/tpusim.h"
	rm -f $(foreach file,libtpusim.a libtpusim.so $(SONAME) $(SHARED_LIBRARY) pkgconfig/tpusim.pc, \
	    "$(DESTDIR)$(LIBDIR)/$(file)")
	rm -f "$(DESTDIR)$(DATADIR)/man/man1/tpusim.1" "$(DESTDIR)$(DATADIR)/bash-completion/completions/tpusim"
	rm -f $(foreach page,$(MANUAL),"$(DESTDIR)$(DOCDIR)/$(page)")
	[ ! -d "$(DESTDIR)$(DOCDIR)" ] || find "$(DESTDIR)$(DOCDIR)" -type d -empty -delete

dist:
	mkdir -p dist
	git archive --prefix=tpusim-$(VERSION)/ -o dist/tpusim-$(VERSION).tar.gz HEAD
