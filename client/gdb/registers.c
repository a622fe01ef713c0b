/* The registers, as gdb numbers them. A trace knows only the instruction pointer. */
#include "client/gdb/session.h"
#include "client/tty/output.h"

#define AT_CRASH_WITH_CORE (1ULL << 32)

struct register_set {
	const char *feature; /* starts another, or NULL */
	const char *names;   /* with a space after each */
	unsigned bits;
	const char *type;
};

/* gdb refuses a description that lacks any of these. */
static const struct register_set x86_sets[] = {
	{"org.gnu.gdb.i386.core", "rax rbx rcx rdx rsi rdi ", 64, "int64"},
	{NULL, "rbp rsp ", 64, "data_ptr"},
	{NULL, "r8 r9 r10 r11 r12 r13 r14 r15 ", 64, "int64"},
	{NULL, "rip ", 64, "code_ptr"},
	{NULL, "eflags cs ss ds es fs gs ", 32, "int32"},
	{NULL, "st0 st1 st2 st3 st4 st5 st6 st7 ", 80, "i387_ext"},
	{NULL, "fctrl fstat ftag fiseg fioff foseg fooff fop ", 32, "int32"},
	{"org.gnu.gdb.i386.sse",
	 "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15 ", 128,
	 "uint128"},
	{NULL, "mxcsr ", 32, "int32"},
	{"lookback", "lookback_frame ", 64, "uint64"},
	{0},
};

static const struct register_set arm64_sets[] = {
	{"org.gnu.gdb.aarch64.core",
	 "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 "
	 "x27 x28 x29 x30 ",
	 64, "int64"},
	{NULL, "sp ", 64, "data_ptr"},
	{NULL, "pc ", 64, "code_ptr"},
	{NULL, "cpsr ", 32, "int32"},
	{"lookback", "lookback_frame ", 64, "uint64"},
	{0},
};

static const struct register_set *sets_of(const struct gdb_session *session)
{
	return session->is_arm ? arm64_sets : x86_sets;
}

char *gdb_registers_describe(const struct gdb_session *session)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	fprintf(out, "<target><architecture>%s</architecture>", session->is_arm ? "aarch64" : "i386:x86-64");
	for (const struct register_set *set = sets_of(session); set->names; set++) {
		if (set->feature)
			fprintf(out, "%s<feature name=\"%s\">", set > sets_of(session) ? "</feature>" : "",
				set->feature);
		for (const char *name = set->names; *name; name = strchr(name, ' ') + 1)
			fprintf(out, "<reg name=\"%.*s\" bitsize=\"%u\" type=\"%s\"%s/>",
				(int)strcspn(name, " "), name, set->bits, set->type,
				set[1].names ? "" : " group=\"system\"");
	}
	fputs("</feature></target>", out);
	if (fclose(out) != 0)
		free(TAKE_PTR(text));
	return text;
}

static bool is_named(const char *word, const char *name)
{
	return *(startswith(word, name) ?: "") == ' ';
}

static bool find_value(const struct gdb_session *session, size_t thread, const char *name, uint64_t *value)
{
	const struct crash_registers *registers = &session->registers;
	bool is_at_crash = gdb_is_at_crash(session, thread);

	*value = player_address(&session->player, thread);
	if (is_named(name, "rip") || is_named(name, "pc"))
		return true;
	*value = player_run(&session->player, thread)->frame |
		 (is_at_crash && session->core ? AT_CRASH_WITH_CORE : 0);
	if (is_named(name, "lookback_frame"))
		return true;
	for (size_t i = 0; is_at_crash && i < registers->count; i++) {
		*value = registers->values[i];
		if (is_named(name, crash_register_name(registers->count, i)))
			return crash_register_is_known(registers, i);
	}
	return false;
}

char *gdb_registers_put(const struct gdb_session *session, size_t thread, char *at)
{
	uint64_t value;

	for (const struct register_set *set = sets_of(session); set->names; set++)
		for (const char *name = set->names; *name; name = strchr(name, ' ') + 1, at += set->bits / 4)
			if (set->bits == 64 && find_value(session, thread, name, &value))
				text_hex(at, (const uint8_t *)&value, sizeof(value));
			else
				memset(at, 'x', set->bits / 4);
	return at;
}
