#include "lib/trace/instruction-recent.h"

enum { ESCAPE = 0x0f, REX = 0x40, EVEX = 0x62, VEX3 = 0xc4, VEX2 = 0xc5, REX2 = 0xd5, JMPABS = 0xa1 };
enum { MAP_0F = 1, MAP_0F38, MAP_0F3A, MAP_APX, MAP_5, MAP_6, MAP_MSR };

/* An instruction as far as it has been read. Past the end of its bytes come zeros. */
struct reading {
	uint8_t bytes[3 * INSTRUCTION_MAX];
	size_t at;
	uint8_t repeat; /* the last f2 or f3 prefix */
	enum branch_kind branch;
	const char *name;
};

static void read_prefixes(struct reading *r)
{
	static const uint8_t legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};

	for (; memchr(legacy, r->bytes[r->at], sizeof(legacy)); r->at++)
		if (r->bytes[r->at] >= 0xf2)
			r->repeat = r->bytes[r->at];
	r->at += (r->bytes[r->at] & 0xf0) == REX;
}

/* With its SIB byte and displacement. Returns the reg field. */
static unsigned read_modrm(struct reading *r)
{
	unsigned modrm = r->bytes[r->at++], mod = modrm >> 6, base = modrm & 7;

	if (mod != 3 && base == 4)
		base = r->bytes[r->at++] & 7;
	r->at += mod == 1 ? 1 : mod == 2 || (mod == 0 && base == 5) ? 4 : 0;
	return modrm >> 3 & 7;
}

/* The integer instructions that APX gives an EVEX form keep their opcodes and immediates. */
static size_t promoted_immediate(unsigned opcode, unsigned reg, size_t word)
{
	switch (opcode) {
	case 0x24: /* shld */
	case 0x2c: /* shrd */
	case 0x6b:
	case 0x80:
	case 0x83:
	case 0xc0:
	case 0xc1:
		return 1;
	case 0x69:
	case 0x81:
		return word;
	case 0xf6:
	case 0xf7:
		return reg > 1 ? 0 : opcode == 0xf6 ? 1 : word;
	default:
		return 0;
	}
}

static int read_vector(struct reading *r)
{
	const uint8_t *prefix = r->bytes + r->at;
	bool evex = prefix[0] == EVEX;
	unsigned map = prefix[1] & (evex ? 7 : 0x1f);

	r->at += evex ? 4 : 3;

	unsigned opcode = r->bytes[r->at++], reg = read_modrm(r);

	if (map < MAP_0F || map > MAP_MSR || (!evex && (map == MAP_0F || map == MAP_APX || map == MAP_6)))
		return -ENOSYS;
	if (map == MAP_0F)
		r->at += (opcode & 0xfc) == 0x70 || opcode == 0xc2 || (opcode >= 0xc4 && opcode <= 0xc6);
	else if (map == MAP_APX) /* 16 bits wide with the 66 prefix and without W */
		r->at += promoted_immediate(opcode, reg, (prefix[2] & 0x83) == 1 ? 2 : 4);
	else if (map == MAP_MSR && opcode != 0xf6 && opcode != 0xf8)
		return -ENOSYS;
	else
		r->at += map == MAP_0F3A ? 1 : map == MAP_MSR ? 4 : 0;
	return 0;
}

static int read_escaped(struct reading *r)
{
	static const struct {
		uint8_t repeat, modrm;
		enum branch_kind branch;
		const char *name;
	} group7[] = {
		{0xf3, 0xca, BRANCH_IRET, "eretu"},     {0xf2, 0xca, BRANCH_IRET, "erets"},
		{0x00, 0xc6, BRANCH_NONE, "wrmsrns"},   {0xf2, 0xc6, BRANCH_NONE, "rdmsrlist"},
		{0xf3, 0xc6, BRANCH_NONE, "wrmsrlist"}, {0x00, 0xc7, BRANCH_NONE, "pbndkb"},
	};
	const uint8_t *opcode = r->bytes + r->at + 1;

	r->at += opcode[0] == 0x38 ? 3 : 2;

	unsigned reg = read_modrm(r);

	/* MOVRS, URDMSR and UWRMSR, and the atomic operations of RAO-INT. */
	if (opcode[0] == 0x38 &&
	    (opcode[1] == 0x8a || opcode[1] == 0x8b || opcode[1] == 0xf8 || opcode[1] == 0xfc))
		return 0;
	if (opcode[0] == 0 && r->repeat == 0xf2 && reg == 6)
		r->name = "lkgs";
	for (size_t i = 0; opcode[0] == 1 && i < ARRAY_SIZE(group7); i++) {
		if (group7[i].repeat == r->repeat && group7[i].modrm == opcode[1]) {
			r->branch = group7[i].branch;
			r->name = group7[i].name;
		}
	}
	return r->name ? 0 : -ENOSYS;
}

/* REX2 is a REX prefix with more registers, and with a bit in place of the escape byte. */
static int read_rex2(struct reading *r)
{
	unsigned payload = r->bytes[r->at + 1], opcode = r->bytes[r->at + 2], row = opcode >> 4;
	bool escaped = payload & 0x80;

	/* Its target is in the code, and yet it sends a TIP. */
	if (!escaped && opcode == JMPABS && !(payload & 8)) {
		r->at += 3 + sizeof(uint64_t);
		r->branch = BRANCH_INDIRECT_JUMP;
		r->name = "jmpabs";
		return 0;
	}
	if (escaped ? row == 3 || row == 8
		    : row == 4 || row == 7 || row == 0xa || row == 0xe || opcode == ESCAPE || opcode == REX2)
		return -ENOSYS;

	struct instruction plain;
	size_t start = escaped ? 0 : 1;

	if (escaped) {
		r->bytes[r->at + 1] = ESCAPE;
	} else {
		memmove(r->bytes + 1, r->bytes, r->at);
		r->at++;
	}
	r->bytes[r->at] = REX | (payload & 0xf);
	if (instruction_decode(r->bytes + start, INSTRUCTION_MAX, 0, &plain) < 0 || plain.trait != TRAIT_NONE)
		return -ENOSYS;
	r->at = start + plain.size;
	r->branch = plain.branch;
	return 0;
}

static int read_opcode(struct reading *r)
{
	switch (r->bytes[r->at]) {
	case ESCAPE:
		return read_escaped(r);
	case VEX3:
	case EVEX:
		return read_vector(r);
	case VEX2:
		return -ENOSYS;
	case REX2:
		return r->at && (r->bytes[r->at - 1] & 0xf0) == REX ? -EILSEQ : read_rex2(r);
	default: /* the map of one-byte opcodes is full */
		return -EILSEQ;
	}
}

int recent_instruction_decode(const uint8_t *bytes, size_t size, struct instruction *instruction,
			      const char **name)
{
	struct reading reading = {0};

	memcpy(reading.bytes, bytes, MIN(size, (size_t)INSTRUCTION_MAX));
	read_prefixes(&reading);

	int r = read_opcode(&reading);

	if (r < 0)
		return r;
	if (reading.at > INSTRUCTION_MAX)
		return -EILSEQ;
	if (reading.at > size)
		return -ENODATA;
	*instruction = (struct instruction){
		.branch = reading.branch, .size = (uint8_t)reading.at, .telling_size = (uint8_t)reading.at};
	*name = reading.name;
	return 0;
}
