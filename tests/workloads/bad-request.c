/* Opens a counter ten times. The seventh request is one that the kernel refuses with EINVAL, far from the
 * entry. */
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	int refused = 0;

	for (int i = 1; i <= 10; i++) {
		struct perf_event_attr attr = {.size = sizeof(attr),
					       .type = PERF_TYPE_SOFTWARE,
					       .config = PERF_COUNT_SW_PAGE_FAULTS,
					       .disabled = 1,
					       .inherit = 1,
					       .sample_type = i == 7 ? PERF_SAMPLE_READ : PERF_SAMPLE_IP};
		int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

		if (fd >= 0)
			close(fd);
		else if (errno == EINVAL)
			refused = refused * 10 + i;
	}
	return refused != 7;
}
