#include "lib/model/oops.h"

#include <ctype.h>
#include <fnmatch.h>

enum { LINE_MAX_LENGTH = 512, WORD_DIGITS = 16 };

/* Returns what follows the line. */
static const char *copy_line(const char *text, char line[static LINE_MAX_LENGTH])
{
	size_t length = strcspn(text, "\n");

	snprintf(line, LINE_MAX_LENGTH, "%.*s", (int)MIN(length, (size_t)LINE_MAX_LENGTH), text);
	return text + length + (text[length] != '\0');
}

bool oops_line_numbers_it(const char *line)
{
	return fnmatch("*: [0-9a-f][0-9a-f][0-9a-f][0-9a-f]* \\[#[0-9]*\\]*", line, 0) == 0;
}

static bool parse_word(const char *text, uint64_t *value)
{
	if (strspn(text, "0123456789abcdef") != WORD_DIGITS)
		return false;
	*value = strtoull(text, NULL, 16);
	return true;
}

/* "RAX: 0000000000000000", "RSP: 0018:ffff...", "R08: ...", or on arm64 "x9 : ..." and "sp : ...". */
static bool find_register(const char *line, size_t count, size_t index, uint64_t *value)
{
	const char *name = crash_register_name(count, index), *at;
	char label[8];

	if (count == X86_REGISTERS)
		snprintf(label, sizeof(label), "R%c%c: ", name[2] ? toupper(name[1]) : '0',
			 toupper(name[2] ?: name[1]));
	else
		snprintf(label, sizeof(label), "%-3s: ", name);
	if (!(at = strstr(line, label)) || (at > line && at[-1] != ' '))
		return false;
	at += strlen(label);
	return parse_word(at, value) || (strlen(at) > 5 && at[4] == ':' && parse_word(at + 5, value));
}

/* Keeps the first of each: those of the system call follow. Returns whether the line has any. */
static bool take_registers(const char *line, struct crash_registers *registers)
{
	static const size_t counts[] = {X86_REGISTERS, ARM64_REGISTERS};
	bool has_any = false;
	uint64_t value;

	for (size_t machine = 0; machine < ARRAY_SIZE(counts) && !has_any; machine++)
		for (size_t i = 0; i < counts[machine]; i++) {
			if (!find_register(line, counts[machine], i, &value))
				continue;
			has_any = true;
			registers->count = registers->count ?: counts[machine];
			if (registers->count == counts[machine] && !crash_register_is_known(registers, i)) {
				registers->values[i] = value;
				registers->known |= 1ULL << i;
			}
		}
	return has_any;
}

static bool parse_place(const char *text, struct oops_place *place)
{
	size_t length = strcspn(text, "+ ");
	char *end;

	if (!length || length >= OOPS_NAME_MAX || !startswith(text + length, "+0x"))
		return false;
	*place = (struct oops_place){.offset = strtoull(text + length + 1, &end, 16)};
	if (!startswith(end, "/0x"))
		return false;
	place->size = strtoull(end + 1, &end, 16);
	memcpy(place->function, text, length);
	if (startswith(end, " ["))
		snprintf(place->module, sizeof(place->module), "%.*s", (int)strcspn(end + 2, " ]"), end + 2);
	return true;
}

static void take_address(const char *line, struct oops *oops)
{
	static const char *const leads[] = {" address: ", " virtual address ", " address 0x"};

	for (size_t i = 0; i < ARRAY_SIZE(leads) && !oops->has_address; i++) {
		const char *at = strstr(line, leads[i]);

		if (at && isxdigit((unsigned char)at[strlen(leads[i])])) {
			oops->address = strtoull(at + strlen(leads[i]), NULL, 16);
			oops->has_address = true;
		}
	}
}

/* "Code: 48 8b <89> 38 c3", or on arm64 "Code: d2800001 (b9000020)" */
static void take_code(const char *line, struct oops *oops)
{
	const char *at = startswith(line, "Code: ") && !oops->code_size ? strpbrk(line, "<(") : NULL;

	for (size_t digits; at && *at; at += digits) {
		at += strspn(at, "<>() ");
		digits = strspn(at, "0123456789abcdef");
		if ((digits != 2 && digits != 8) || oops->code_size + digits / 2 > sizeof(oops->code))
			return;

		uint32_t value = (uint32_t)strtoul(at, NULL, 16);

		memcpy(oops->code + oops->code_size, &value, digits / 2);
		oops->code_size += digits / 2;
	}
}

static void take_caller(const char *line, struct oops *oops)
{
	const struct oops_place *first = oops->frames;
	struct oops_place place;

	/* A guess starts with "? ". arm64 repeats the place itself. */
	if (line[0] != ' ' || !parse_place(line + 1, &place) || !oops->frame_count ||
	    oops->frame_count == OOPS_FRAMES_MAX ||
	    (oops->frame_count == 1 && place.offset == first->offset &&
	     streq(place.function, first->function)))
		return;
	oops->frames[oops->frame_count++] = place;
}

void oops_parse(const char *log, struct oops *oops)
{
	enum { IN_HEAD, IN_REGISTERS, IN_TRACE } part = IN_HEAD;
	char line[LINE_MAX_LENGTH];

	*oops = (struct oops){0};
	while (*log) {
		log = copy_line(log, line);

		const char *place = startswith(line, "RIP: 0010:") ?: startswith(line, "pc : ");

		if (startswith(line, "---[ end trace") || startswith(line, " </TASK>") ||
		    (part != IN_HEAD && oops_line_numbers_it(line)))
			break;
		if (part == IN_HEAD && place) {
			oops->frame_count = parse_place(place, oops->frames);
			part = IN_REGISTERS;
		} else if (part == IN_HEAD) {
			oops->is_oops |= oops_line_numbers_it(line);
			take_address(line, oops);
		} else if (strcasecmp(line, "Call Trace:") == 0) {
			part = IN_TRACE;
		} else if (part == IN_REGISTERS) {
			take_registers(line, &oops->registers);
			take_code(line, oops);
		} else {
			take_caller(line, oops);
			if (oops->registers.count == ARM64_REGISTERS)
				take_code(line, oops);
		}
	}
}

static bool line_has_registers(const char *line)
{
	return take_registers(line, &(struct crash_registers){0});
}

bool oops_has_registers(const char *log)
{
	char line[LINE_MAX_LENGTH];

	while (*log) {
		log = copy_line(log, line);
		if (line_has_registers(line))
			return true;
	}
	return false;
}

void oops_drop_registers(char *log)
{
	char line[LINE_MAX_LENGTH], *kept = log;

	for (const char *at = log, *next; *at; at = next) {
		next = copy_line(at, line);
		if (!line_has_registers(line))
			kept = (char *)memmove(kept, at, (size_t)(next - at)) + (next - at);
	}
	*kept = '\0';
}
