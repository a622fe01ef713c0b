/*
 * usage: libipt-blocks KCORE TRACE...
 * The peer of `lookback check`: libipt's block decoder with its section cache, on raw kernel traces of the
 * emulated machine. Prints the numbers of instructions and errors.
 */
#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t instructions, errors;

static struct pt_image *load_kernel(const char *path)
{
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	struct pt_image *image = pt_image_alloc(NULL);
	GElf_Phdr segment;

	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(open(path, O_RDONLY), ELF_C_READ, NULL);

	if (!elf || !cache || !image)
		errx(1, "cannot read %s", path);
	/* Without a limit, sections are unmapped as soon as the walk leaves them, and their blocks forgotten.
	 */
	pt_iscache_set_limit(cache, UINT64_MAX);
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;

		int id =
			pt_iscache_add_file(cache, path, segment.p_offset, segment.p_filesz, segment.p_vaddr);

		if (id < 0 || pt_image_add_cached(image, cache, id, NULL) < 0)
			errx(1, "cannot add segment %d of %s", i, path);
	}
	return image;
}

static int decode_from_sync(struct pt_block_decoder *decoder, int status)
{
	while (status >= 0) {
		struct pt_block block = {0};
		struct pt_event event;

		if (status & pts_event_pending)
			status = pt_blk_event(decoder, &event, sizeof(event));
		else
			status = pt_blk_next(decoder, &block, sizeof(block));
		instructions += block.ninsn;
	}
	return status;
}

static void decode(const char *path, struct pt_image *image)
{
	int fd = open(path, O_RDONLY), status;
	struct pt_config config;
	struct stat file;

	if (fd < 0 || fstat(fd, &file) < 0)
		err(1, "%s", path);
	pt_config_init(&config);
	config.begin = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (config.begin == MAP_FAILED)
		err(1, "%s", path);
	config.end = config.begin + file.st_size;

	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);

	if (!decoder || pt_blk_set_image(decoder, image) < 0)
		errx(1, "cannot start decoding %s", path);
	while ((status = pt_blk_sync_forward(decoder)) != -pte_eos &&
	       decode_from_sync(decoder, status) != -pte_eos)
		errors++;
	pt_blk_free_decoder(decoder);
	close(fd);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: libipt-blocks KCORE TRACE...");

	struct pt_image *image = load_kernel(argv[1]);

	for (int i = 2; i < argc; i++)
		decode(argv[i], image);
	printf("%" PRIu64 " %" PRIu64 "\n", instructions, errors);
	return 0;
}
