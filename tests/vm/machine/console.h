/* The speed of the console's line. QEMU's serial port takes every byte at once. */
#pragma once

#include <stdint.h>

struct console {
	uint64_t baud;
	/* One CPU at a time has the port. */
	uint64_t idle_at; /* on the host's CLOCK_MONOTONIC */
	uint8_t interrupts, line_control;
};

void console_write(struct console *console, uint16_t port, uint8_t value);
/* Returns what the guest reads, given QEMU's answer. */
uint8_t console_read(const struct console *console, uint16_t port, uint8_t value);
