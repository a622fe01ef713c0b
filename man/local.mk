# Each page is a template here, around a file of docs/.
MAN_PAGES = man/lookback.1 man/lookback-calls.1 man/lookback-export.1 man/lookback-gdb.1
MAN_PAGES += man/lookback-import.1 man/lookback-source.1
MAN_PAGES += man/lookback-recover.1 man/lookback-selftest.1 man/lookback-trim.1
MAN_PAGES += man/lookback-format.5 man/lookbackd.conf.5
MAN_PAGES += man/lookback-api.7
MAN_PAGES += man/lookback-gateway.8 man/lookbackd.8 man/lookbackd.service.8

EXTRA_DIST += $(MAN_PAGES:=.md) man/assemble.awk man/polish.sed
CLEANFILES += $(MAN_PAGES)

if BUILD_MAN
man_MANS = $(MAN_PAGES)
endif

# A configured folder may be longer than a line.
BREAKABLE = $(SED) 's|\(.\)/|\1/\\\\:|g'
RELOCATE_BREAKABLY = $(SED) -e "s|/etc/lookback|$$(echo '$(pkgsysconfdir)' | $(BREAKABLE))|g" \
	-e "s|/usr/share/doc/lookback|$$(echo '$(docdir)' | $(BREAKABLE))|g"

# The date is the release's, so that every build of it gives the same pages.
$(MAN_PAGES): $(srcdir)/man/*.md $(srcdir)/docs/*.md man/assemble.awk man/polish.sed Makefile
	$(AM_V_GEN)$(MKDIR_P) man && page=$(@F) && \
	$(AWK) -v root=$(srcdir) -v page=$(srcdir)/$@.md -f $(srcdir)/man/assemble.awk $(srcdir)/man/*.md >$@.in && \
	$(LOWDOWN) -s -Tman --out-no-smarty --parse-no-autolink --parse-no-super \
		-M "title=$$(echo "$${page%.*}" | tr a-z A-Z)" -M "section=$${page##*.}" -M "date=$(RELEASE_DATE)" \
		-M "source=$(PACKAGE_STRING)" -M "volume=Lookback Manual" -o $@.out $@.in && \
	$(SED) -f $(srcdir)/man/polish.sed $@.out | $(RELOCATE_BREAKABLY) >$@ && rm $@.in $@.out
