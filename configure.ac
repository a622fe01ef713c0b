AC_INIT([Lookback], [1.0.0], [], [lookback])
AC_SUBST([RELEASE_DATE], [2026-12-25])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([common/base/util.h])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects dist-xz no-dist-gzip tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CC
AC_PROG_CXX dnl for one test workload
AM_PROG_AR
AM_PROG_AS
AC_PROG_RANLIB
AC_PROG_SED
AC_SYS_LARGEFILE
PKG_PROG_PKG_CONFIG
AC_C_BIGENDIAN([AC_MSG_ERROR([Lookback needs a little-endian machine])])
AC_CHECK_DECL([__x86_64__], [x86_64=yes], [x86_64=no])
AM_CONDITIONAL([HOST_X86_64], [test "$x86_64" = yes])

dnl Every missing library is named in one run, with the Debian package that has it.
missing=""
dnl LB_PKG(VARIABLE, MODULES, PACKAGE)
AC_DEFUN([LB_PKG], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing
  $2 ($3)"])])
dnl LB_LIB(VARIABLE, LIBRARY, FUNCTION, HEADER, PACKAGE), for those without a pkg-config file
AC_DEFUN([LB_LIB], [
	AC_CHECK_HEADER([$4], [AC_CHECK_LIB([$2], [$3], [$1_LIBS=-l$2])])
	AS_IF([test -z "$$1_LIBS"], [missing="$missing
  lib$2 ($5)"])
	AC_SUBST([$1_LIBS])])

LB_PKG([ZSTD], [libzstd >= 1.4], [libzstd-dev])
LB_PKG([JANSSON], [jansson >= 2.13], [libjansson-dev])
LB_PKG([CRYPTO], [libcrypto], [libssl-dev])
LB_PKG([XXHASH], [libxxhash >= 0.8], [libxxhash-dev])
LB_PKG([ELF], [libelf], [libelf-dev])
LB_PKG([DW], [libdw], [libdw-dev])
LB_PKG([DEBUGINFOD], [libdebuginfod], [libdebuginfod-dev])
LB_PKG([LZMA], [liblzma], [liblzma-dev])
LB_PKG([EVENT], [libevent >= 2.1], [libevent-dev])
LB_PKG([TLS], [libevent_openssl >= 2.1 libssl >= 3.0 libcrypto], [libevent-dev libssl-dev])
LB_PKG([SYSTEMD], [libsystemd], [libsystemd-dev])
LB_PKG([BPF], [libbpf >= 1.0], [libbpf-dev])
LB_PKG([KDUMPFILE], [libkdumpfile >= 0.5 libaddrxlat], [libkdumpfile-dev])
LB_PKG([CAPSTONE], [capstone >= 4], [libcapstone-dev])
LB_PKG([TRACEEVENT], [libtraceevent >= 1.5], [libtraceevent-dev])
LB_PKG([CURL], [libcurl], [libcurl4-openssl-dev])
AC_CHECK_HEADER([libiberty/demangle.h], [demangle_h=libiberty/demangle.h], [demangle_h=demangle.h])
AC_DEFINE_UNQUOTED([LIBIBERTY_DEMANGLE_H], [<$demangle_h>], [Debian has this header in a folder, and Red Hat does not.])
LB_LIB([IBERTY], [iberty], [rust_demangle_callback], [$demangle_h], [libiberty-dev])
LB_LIB([OPENCSD], [opencsd_c_api], [ocsd_create_dcd_tree], [opencsd/c_api/opencsd_c_api.h], [libopencsd-dev])
LB_LIB([ZYDIS], [Zydis], [ZydisDecoderDecodeFull], [Zydis/Zydis.h], [libzydis-dev])

AC_ARG_WITH([libipt], [AS_HELP_STRING([--without-libipt],
	[do not decode Intel PT (by default, libipt is required on x86-64 and used elsewhere if found)])],
	[], [AS_IF([test "$x86_64" = yes], [with_libipt=yes], [with_libipt=check])])
missing_besides_libipt=$missing
AS_IF([test "$with_libipt" != no], [LB_LIB([IPT], [ipt], [pt_pkt_next], [intel-pt.h], [libipt-dev])])
AS_IF([test -n "$IPT_LIBS"], [AC_DEFINE([HAVE_LIBIPT], [1], [Define if Intel PT can be decoded.])],
	[test "$with_libipt" = check], [missing=$missing_besides_libipt
	AC_MSG_WARN([libipt is missing: this build will not decode Intel PT])])
AM_CONDITIONAL([HAVE_LIBIPT], [test -n "$IPT_LIBS"])

dnl LB_PROG(VARIABLE, PROGRAM), for one whose package has its name
AC_DEFUN([LB_PROG], [
	AC_ARG_VAR([$1], [$2, which builds the BPF programs])
	AC_PATH_PROG([$1], [$2], [], [$PATH:/usr/sbin])
	AS_IF([test -z "$$1"], [missing="$missing
  the program $2 ($2)"])])
LB_PROG([CLANG], [clang])
LB_PROG([BPFTOOL], [bpftool])
dnl For the BPF target, clang knows neither the CPU that will run the daemon nor where its headers are.
AS_IF([test "$x86_64" = yes], [BPF_TARGET_FLAGS=-D__TARGET_ARCH_x86], [BPF_TARGET_FLAGS=-D__TARGET_ARCH_arm64])
for folder in $($CC $CPPFLAGS -v -E - </dev/null 2>&1 | sed -n 's|^ \(/[[^ ]]*\)$|\1|p'); do
	BPF_TARGET_FLAGS="$BPF_TARGET_FLAGS -idirafter $folder"
done
AC_SUBST([BPF_TARGET_FLAGS])

AC_ARG_ENABLE([man], [AS_HELP_STRING([--disable-man], [do not build the manual pages, which needs lowdown])])
AC_CHECK_PROG([LOWDOWN], [lowdown], [lowdown])
AS_IF([test "$enable_man" != no && test -z "$LOWDOWN"], [missing="$missing
  the program lowdown (lowdown), unless you give --disable-man"])
AM_CONDITIONAL([BUILD_MAN], [test "$enable_man" != no])

AS_IF([test -n "$missing"], [AC_MSG_ERROR([these are missing:$missing])])

dnl LB_DIR(NAME, WHAT, DEFAULT). Each is under the prefix, where systemd and bash also look in /usr/local.
AC_DEFUN([LB_DIR], [
	AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR], [where $2 @<:@$3@:>@])], [], [with_$1='$3'])
	AS_CASE([$with_$1], [yes | no], [AC_MSG_ERROR([--with-$1 needs a folder])])
	AC_SUBST([$1], [$with_$1])])
LB_DIR([systemdsystemunitdir], [the units go], [${prefix}/lib/systemd/system])
LB_DIR([sysusersdir], [the sysusers file goes], [${prefix}/lib/sysusers.d])
LB_DIR([bashcompletiondir], [bash completion goes], [${datadir}/bash-completion/completions])
LB_DIR([lsbhookdir], [the hook for kdump-tools goes], [${prefix}/lib/lsb/init-functions.d])
dnl Init scripts do not look in /usr/local.
AS_CASE([$prefix:$lsbhookdir], [NONE:\$* | /usr/local:\$*], [lsbhookdir=/usr/lib/lsb/init-functions.d])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes],
	[have_cmocka=no; AC_MSG_WARN([cmocka (libcmocka-dev) is missing: the unit tests cannot be built])])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings in the product as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AC_ARG_ENABLE([sanitizers],
	[AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@], [build with ASan and UBSan, or with ThreadSanitizer])])
AS_CASE([$enable_sanitizers],
	[yes], [SANITIZER_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"],
	[thread], [SANITIZER_CFLAGS="-fsanitize=thread -fno-omit-frame-pointer"],
	[no | ""], [],
	[AC_MSG_ERROR([--enable-sanitizers takes no value, or "thread"])])
AC_SUBST([SANITIZER_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
