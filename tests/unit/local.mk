# One cmocka program for each tests/unit/test-NAME.c.
if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test-util
tests_unit_test_util_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
endif
