/* Stands in for pt-fixture.c in a build without libipt: a test is skipped as soon as it makes a fixture. */
#include "tests/unit/pt-fixture.h"

#define UNREACHED(declaration)                                                                               \
	declaration                                                                                          \
	{                                                                                                    \
		abort();                                                                                     \
	}

void fixture_init(struct fixture *fixture UNUSED)
{
	SKIP_BECAUSE("this build has no libipt");
}

UNREACHED(void fixture_done(struct fixture *fixture UNUSED))
UNREACHED(struct journal_map *fixture_map(struct fixture *fixture UNUSED, uint64_t time UNUSED,
					  int32_t pid UNUSED, uint64_t address UNUSED,
					  const void *code UNUSED, size_t size UNUSED,
					  const char *symbol UNUSED))
UNREACHED(void put_packet(struct fixture *fixture UNUSED, struct pt_packet packet UNUSED))
UNREACHED(void put_ip(struct fixture *fixture UNUSED, enum pt_packet_type type UNUSED, uint64_t ip UNUSED))
UNREACHED(void put_mode(struct fixture *fixture UNUSED, enum pt_exec_mode mode UNUSED))
UNREACHED(void put_tnt(struct fixture *fixture UNUSED, const char *outcomes UNUSED))
UNREACHED(void put_tsc(struct fixture *fixture UNUSED, uint64_t tsc UNUSED))
UNREACHED(void put_sync(struct fixture *fixture UNUSED, uint64_t tsc UNUSED, uint64_t ip UNUSED))
UNREACHED(void put_stop(struct fixture *fixture UNUSED, uint64_t ip UNUSED))
UNREACHED(struct decoded decode_bytes(const struct fixture *fixture UNUSED, const uint8_t *trace UNUSED,
				      size_t size UNUSED, struct flow_options options UNUSED))
UNREACHED(struct decoded decode_fixture(const struct fixture *fixture UNUSED))
UNREACHED(void decoded_done(struct decoded *decoded UNUSED))
UNREACHED(size_t count_gaps(const struct decoded *decoded UNUSED, enum gap_cause cause UNUSED))
