#include "lib/model/crash-registers.h"

const char *crash_register_name(size_t count, size_t index)
{
	static const char *const x86[X86_REGISTERS] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp",
						       "rsi", "rdi", "r8",  "r9",  "r10", "r11",
						       "r12", "r13", "r14", "r15", "rip"};
	static const char *const arm64[ARM64_REGISTERS] = {
		"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
		"x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
		"x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc"};

	return count == X86_REGISTERS ? x86[index] : arm64[index];
}
