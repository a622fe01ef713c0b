/* What differs between QEMU 7.2 and QEMU 10.0. The build defines QEMU_MAJOR. */
#include <string.h>

#include "qemu.h"

#if QEMU_MAJOR >= 10

int qemu_plugin_version = 4;

size_t qemu_plugin_insn_data(const struct qemu_plugin_insn *insn, void *bytes, size_t size);

size_t copy_insn(const struct qemu_plugin_insn *insn, uint8_t bytes[MAX_INSN_SIZE])
{
	return qemu_plugin_insn_data(insn, bytes, MAX_INSN_SIZE);
}

bool shares_translations(void)
{
	return true;
}

#else

int qemu_plugin_version = 1;

const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *insn);

size_t copy_insn(const struct qemu_plugin_insn *insn, uint8_t bytes[MAX_INSN_SIZE])
{
	size_t size = MIN(qemu_plugin_insn_size(insn), MAX_INSN_SIZE);

	memcpy(bytes, qemu_plugin_insn_data(insn), size);
	return size;
}

bool shares_translations(void)
{
	return false;
}

#endif
