# What is installed beside the programs and the manual pages.

pkgsysconfdir = $(sysconfdir)/$(PACKAGE)
CONFIGURATION = conf/lookbackd.conf conf/gateway.conf
UNITS = systemd/lookbackd.service systemd/lookbackd.socket systemd/lookback-recover.service
UNITS += systemd/lookback-rescue.service systemd/lookback-gateway.service
# run-parts passes over a name with a dot.
KDUMP_HOOK = 90-lookback
COMPLETION_LINKS = lookbackd lookback-gateway

dist_sysusers_DATA = systemd/lookback.conf
dist_bashcompletion_DATA = completion/lookback
dist_doc_DATA = README.md CHANGELOG.md CONTRIBUTING.md
EXTRA_DIST += $(CONFIGURATION) $(UNITS) systemd/$(KDUMP_HOOK).sh

# In the source, units name their programs without a folder, and every text has the paths of a distribution.
RELOCATE = $(SED) -e 's|^ExecStart=lookback|ExecStart=$(sbindir)/lookback|' \
	-e 's|/etc/lookback|$(pkgsysconfdir)|g' -e 's|/usr/share/doc/lookback|$(docdir)|g'

# The documents keep their layout, for the links between them.
install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(docdir)/docs" "$(DESTDIR)$(docdir)/conf" "$(DESTDIR)$(pkgsysconfdir)" \
		"$(DESTDIR)$(systemdsystemunitdir)" "$(DESTDIR)$(bashcompletiondir)" "$(DESTDIR)$(lsbhookdir)"
	$(INSTALL_DATA) $(srcdir)/systemd/$(KDUMP_HOOK).sh "$(DESTDIR)$(lsbhookdir)/$(KDUMP_HOOK)"
	$(INSTALL_DATA) $(srcdir)/docs/*.md $(srcdir)/docs/*.png "$(DESTDIR)$(docdir)/docs"
	set -e; for file in $(CONFIGURATION); do \
		copy="$(DESTDIR)$(docdir)/$$file" live="$(DESTDIR)$(pkgsysconfdir)/$${file##*/}"; \
		$(RELOCATE) $(srcdir)/$$file >"$$copy"; chmod 644 "$$copy"; \
		test -e "$$live" || test -h "$$live" || $(INSTALL_DATA) "$$copy" "$$live"; \
	done
	set -e; for file in $(UNITS); do \
		unit="$(DESTDIR)$(systemdsystemunitdir)/$${file##*/}"; \
		rm -f "$$unit"; $(RELOCATE) $(srcdir)/$$file >"$$unit"; chmod 644 "$$unit"; \
	done
	set -e; for name in $(COMPLETION_LINKS); do ln -sf lookback "$(DESTDIR)$(bashcompletiondir)/$$name"; done

# A configuration that was edited stays.
uninstall-local:
	set -e; for file in $(CONFIGURATION); do \
		copy="$(DESTDIR)$(docdir)/$$file" live="$(DESTDIR)$(pkgsysconfdir)/$${file##*/}"; \
		if cmp -s "$$copy" "$$live"; then rm "$$live"; fi; \
		rm -f "$$copy"; \
	done
	set -e; for file in $(srcdir)/docs/*; do rm -f "$(DESTDIR)$(docdir)/docs/$${file##*/}"; done
	set -e; for file in $(UNITS); do rm -f "$(DESTDIR)$(systemdsystemunitdir)/$${file##*/}"; done
	set -e; for name in $(COMPLETION_LINKS); do rm -f "$(DESTDIR)$(bashcompletiondir)/$$name"; done
	rm -f "$(DESTDIR)$(lsbhookdir)/$(KDUMP_HOOK)"

uninstall-hook:
	for folder in "$(docdir)/docs" "$(docdir)/conf" "$(docdir)" "$(pkgsysconfdir)"; do \
		rmdir "$(DESTDIR)$$folder" 2>/dev/null || true; \
	done
