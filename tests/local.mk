include tests/workloads/local.mk

# For .ci/lint, which runs in the source directory. Each flag is printed in quotes.
.PHONY: print-lint-flags
print-lint-flags:
	@printf "'%s'\n" $(DEFS) -I"$(abs_builddir)" -I. $(AM_CPPFLAGS) $(BASE_CFLAGS)
