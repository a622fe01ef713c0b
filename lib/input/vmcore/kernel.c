#include "lib/input/vmcore/kernel.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

#define TYPES_MAX (64 * MIB)

static int read_types(struct kernel *kernel, struct error *error)
{
	uint64_t start = kernel_address(kernel, "__start_BTF");
	uint64_t size = kernel_address(kernel, "__stop_BTF") - start;

	if (!start || !size)
		return error_set(error, -ENOENT,
				 "the kernel has no BTF (CONFIG_DEBUG_INFO_BTF, CONFIG_KALLSYMS_ALL)");

	CLEANUP(freep) void *bytes = size <= TYPES_MAX ? malloc(size) : NULL;

	if (bytes && vmcore_read(kernel->core, start, bytes, size) < 0)
		return error_set(error, -ENODATA, "the kernel's BTF is not in the dump");
	libbpf_set_print(NULL);
	kernel->types = bytes ? btf__new(bytes, (uint32_t)size) : NULL;
	shortage_note(&kernel->shortage);
	return kernel->types
		       ? 0
		       : error_set(error, -EBADMSG, "the kernel's BTF is damaged, or too new for libbpf");
}

int kernel_open(const char *path, uint64_t keep_free, struct kernel *kernel, struct error *error)
{
	int r = vmcore_open(path, keep_free, &kernel->shortage, &kernel->core, error);

	if (r < 0)
		return r;
	r = kernel_symbols_read(kernel->core, &kernel->symbols, &kernel->lack);
	if (r < 0)
		return r == -ENOMEM ? error_set(error, r, "%m") : 0;
	/* x86 has the tables of its linear map at the top of memory, which is the first that a cut loses. */
	if (vmcore_is_cut(kernel->core))
		vmcore_set_linear_map(
			kernel->core,
			VMCORE_POINTER(kernel->core, kernel_address(kernel, "page_offset_base")),
			VMCORE_POINTER(kernel->core, kernel_address(kernel, "vmalloc_base")));
	(void)read_types(kernel, &kernel->lack);
	return 0;
}

void kernel_keep_only_memory(struct kernel *kernel)
{
	btf__free(TAKE_PTR(kernel->types));
	kernel_symbols_done(&kernel->symbols);
}

void kernel_done(struct kernel *kernel)
{
	kernel_keep_only_memory(kernel);
	vmcore_free(kernel->core);
	*kernel = (struct kernel){0};
}
