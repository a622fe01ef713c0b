/*
 * usage: protect-storm PAGES CHANGES
 * Makes pages of an anonymous mapping executable, in a fixed random order. The kernel reports each as a
 * mapping.
 */
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BURST = 100, REST_US = 2000 };

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: protect-storm PAGES CHANGES");

	size_t page_size = getpagesize(), pages = strtoul(argv[1], NULL, 10);
	char *area = mmap(NULL, pages * page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned short seed[3] = {1, 2, 3};

	if (area == MAP_FAILED)
		err(1, "mmap");
	for (unsigned long left = strtoul(argv[2], NULL, 10); left; left--) {
		char *page = area + nrand48(seed) % pages * page_size;

		if (mprotect(page, page_size, PROT_READ | PROT_EXEC) < 0 ||
		    mprotect(page, page_size, PROT_NONE) < 0)
			err(1, "mprotect");
		/* Records that overflow the sideband ring would never reach the journal. */
		if (left % BURST == 0)
			usleep(REST_US);
	}
	return 0;
}
