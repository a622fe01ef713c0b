#include "console.h"

#include <glib.h>
#include <linux/serial_reg.h>
#include <time.h>

enum { COM1 = 0x3f8, BITS_PER_BYTE = 10, NSEC_PER_SEC = 1000000000 };

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * NSEC_PER_SEC + (uint64_t)time.tv_nsec;
}

void console_write(struct console *console, uint16_t port, uint8_t value)
{
	if (port == COM1 + UART_LCR)
		console->line_control = value;
	if (console->line_control & UART_LCR_DLAB)
		return;
	if (port == COM1 + UART_IER)
		console->interrupts = value;
	if (port == COM1 + UART_TX) {
		uint64_t start = now();

		console->idle_at =
			MAX(start, console->idle_at) + (uint64_t)BITS_PER_BYTE * NSEC_PER_SEC / console->baud;
	}
}

/* Only a writer that polls, as the kernel's log does, is held up: QEMU's interrupts cannot be put off. */
uint8_t console_read(const struct console *console, uint16_t port, uint8_t value)
{
	if (port != COM1 + UART_LSR || (console->interrupts & UART_IER_THRI) || now() >= console->idle_at)
		return value;
	return value & ~(UART_LSR_THRE | UART_LSR_TEMT);
}
