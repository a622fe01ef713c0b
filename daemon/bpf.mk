# NAME.bpf.c runs in the kernel. NAME.skel.h holds its object, and the functions that load it.
bpf_sources = daemon/rings/trace-stop.bpf.c
bpf_sources += daemon/sideband/exec-bell.bpf.c
bpf_sources += daemon/triggers/bpf/call.bpf.c
bpf_sources += daemon/triggers/bpf/crash.bpf.c
bpf_sources += daemon/triggers/bpf/hung-task.bpf.c
bpf_sources += daemon/triggers/bpf/kernel-report.bpf.c
bpf_sources += daemon/triggers/bpf/oom-kill.bpf.c
bpf_sources += daemon/triggers/bpf/senders.bpf.c
bpf_sources += daemon/triggers/bpf/service-end.bpf.c
bpf_sources += daemon/triggers/bpf/slow-call.bpf.c
bpf_sources += daemon/triggers/bpf/tracepoint.bpf.c

BPF_PROGRAM_FLAGS = -target bpf -std=gnu11 -Wall -Wextra -Wshadow -I$(top_srcdir) $(BPF_CFLAGS) $(BPF_TARGET_FLAGS)
BUILT_SOURCES = $(bpf_sources:.bpf.c=.skel.h)
EXTRA_DIST += $(bpf_sources)
CLEANFILES += $(BUILT_SOURCES) $(bpf_sources:.c=.o) $(bpf_sources:.c=.d)
SUFFIXES = .bpf.c .skel.h

# Linking leaves out the debug information, of which the kernel needs only the BTF.
.bpf.c.skel.h:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(CLANG) $(BPF_PROGRAM_FLAGS) $(WERROR_CFLAGS) -O2 -g -ffile-prefix-map=$(top_srcdir)/= \
		-fdebug-compilation-dir=. -MMD -MP -MT $@ -MF $*.bpf.d -c $< -o $@.o && \
	$(BPFTOOL) gen object $*.bpf.o $@.o && \
	$(BPFTOOL) gen skeleton $*.bpf.o >$@.new && rm $@.o && mv $@.new $@

-include $(bpf_sources:.c=.d)

# Asked for by name, a target is made without BUILT_SOURCES.
$(libdaemon_a_OBJECTS): | $(BUILT_SOURCES)
