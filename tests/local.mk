include tests/workloads/local.mk
include tests/bench/local.mk

check_PROGRAMS += tests/vm/check-branches
tests_vm_check_branches_CFLAGS = $(BASE_CFLAGS) $(WERROR_CFLAGS)

# For .ci/lint, which runs in the source directory. Each flag is printed in quotes.
.PHONY: print-lint-flags
print-lint-flags:
	@printf "'%s'\n" $(DEFS) -isystem "$(abs_builddir)" -I. $(AM_CPPFLAGS) $(BASE_CFLAGS)

.PHONY: print-bpf-lint-flags
print-bpf-lint-flags:
	@printf "'%s'\n" -I. $(BPF_PROGRAM_FLAGS)

.PHONY: test-programs
test-programs: $(check_PROGRAMS)

# The emulated machine is left to tests/run: a package build has no network to fetch its kernel.
CHECK_SUITES = unit host
check-local: $(check_PROGRAMS)
	BUILD="$(abs_builddir)" $(top_srcdir)/tests/run $(CHECK_SUITES)

EXTRA_DIST += bootstrap tests/bench tests/cross tests/data tests/demo tests/full tests/host tests/lib tests/long tests/run tests/soak tests/vm
