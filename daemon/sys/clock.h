/*
 * The perf clock, on which every record, trace and trigger is dated. It is the kernel's default where the
 * TSC, or Arm's virtual counter, converts to that, as hardware trace needs, and CLOCK_MONOTONIC elsewhere.
 * It stands still while the machine is suspended. Thread-safe after init.
 */
#pragma once

#include "common/format/manifest.h"

/* Chooses the clock. Call it once, before any event is opened. */
void perf_clock_init(void);
/* Makes an event use it. */
void perf_clock_apply(struct perf_event_attr *attr);
uint64_t perf_clock_now(void);
/* CLOCK_MONOTONIC, which BPF programs and systemd go by. */
uint64_t monotonic_now(void);
/* Rises each time that the clock is found to have stood still. The TSC then converts differently. */
uint64_t perf_clock_epoch(void);
/* The latest times at which it did, oldest first. Returns how many there are. */
size_t perf_clock_suspends(struct suspend list[static SUSPENDS_MAX]);
/* Since it was booted. */
bool machine_has_slept(void);
/* Wall-clock time, in ns since 1970, of an instant since the start. */
uint64_t perf_clock_to_wall(uint64_t time);
/* A recent instant on another clock: CLOCK_MONOTONIC, or that of the kernel's scheduler and log. */
uint64_t perf_clock_from_monotonic(uint64_t time);
uint64_t perf_clock_from_scheduler(uint64_t time);
/* 0 if it cannot be read. */
uint64_t scheduler_clock_now(void);
/* Returns false if the TSC does not convert to this clock. */
bool perf_clock_tsc(struct tsc_conversion *conversion);
