AM_CPPFLAGS = -include config.h -I$(top_srcdir) \
	-DSYSCONFDIR='"$(sysconfdir)"' -DBINDIR='"$(bindir)"' -DSBINDIR='"$(sbindir)"' \
	$(ZSTD_CFLAGS) $(JANSSON_CFLAGS) $(CRYPTO_CFLAGS) $(XXHASH_CFLAGS) $(ELF_CFLAGS) $(DW_CFLAGS) \
	$(EVENT_CFLAGS) $(SYSTEMD_CFLAGS) $(BPF_CFLAGS) $(CURL_CFLAGS) $(CMOCKA_CFLAGS) \
	$(DEBUGINFOD_CFLAGS) $(LZMA_CFLAGS) $(KDUMPFILE_CFLAGS) $(CAPSTONE_CFLAGS) $(TLS_CFLAGS) \
	$(TRACEEVENT_CFLAGS)

BASE_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -fstack-protector-strong
AM_CFLAGS = $(BASE_CFLAGS) $(WERROR_CFLAGS) $(SANITIZER_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr

COMMON_LIBS = libcommon.a $(ZSTD_LIBS) $(JANSSON_LIBS) $(CRYPTO_LIBS) $(XXHASH_LIBS) $(ELF_LIBS)
DAEMON_LIBS = libdaemon.a $(COMMON_LIBS) $(EVENT_LIBS) $(SYSTEMD_LIBS) $(BPF_LIBS) $(TRACEEVENT_LIBS) \
	$(DW_LIBS) $(ZYDIS_LIBS)
CLIENT_LIBS = libclient.a liblookback.a $(COMMON_LIBS) $(DW_LIBS) $(IPT_LIBS) $(ZYDIS_LIBS) \
	$(IBERTY_LIBS) $(LZMA_LIBS) $(KDUMPFILE_LIBS) $(BPF_LIBS)

bin_PROGRAMS =
sbin_PROGRAMS =
check_PROGRAMS =
noinst_LIBRARIES = libcommon.a liblookback.a libclient.a libdaemon.a
libcommon_a_SOURCES =
libdaemon_a_SOURCES =
liblookback_a_SOURCES =
libclient_a_SOURCES =
EXTRA_DIST = .ci .clang-format .clang-tidy .gitignore docs
# By name, because a package build leaves its work in that folder.
EXTRA_DIST += debian/changelog debian/control debian/copyright debian/rules debian/source/format \
	debian/lookback.install debian/lookbackd.install debian/lookbackd.postrm
CLEANFILES =

# A folder in EXTRA_DIST brings along whatever was built in it.
dist-hook:
	find "$(distdir)" \( -name __pycache__ -o -name .deps -o -name .dirstamp -o -name '*.o' \) -prune -exec rm -rf {} +
	cd "$(distdir)" && rm -f $(check_PROGRAMS)

include common/local.mk
include lib/local.mk
include client/local.mk
include daemon/local.mk
include daemon/bpf.mk
include gateway/local.mk
include install.mk
include man/local.mk
include tests/local.mk
include tests/unit/local.mk
include tests/fuzz/local.mk
