/* Cleanup attributes, arithmetic and growing arrays. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define NSEC_PER_USEC 1000ULL
#define NSEC_PER_MSEC 1000000ULL
#define NSEC_PER_SEC 1000000000ULL
#define TIME_NEVER UINT64_MAX

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
/* For qsort(): -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define UNUSED __attribute__((unused))
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* `CLEANUP(freep) char *p = NULL;` releases p when it goes out of scope. */
#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines functionp(), for CLEANUP(), from a function that releases a pointer of this type. */
#define DEFINE_CLEANUP(type, function)                                                                       \
	static inline void function##p(__typeof__(type) *pointer)                                            \
	{                                                                                                    \
		if (*pointer)                                                                                \
			function(*pointer);                                                                  \
	}

/* Moves a pointer out of a variable, so that its cleanup does nothing. */
#define TAKE_PTR(variable)                                                                                   \
	({                                                                                                   \
		__typeof__(variable) taken_ = (variable);                                                    \
		(variable) = NULL;                                                                           \
		taken_;                                                                                      \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

static inline void freep(void *pointer)
{
	free(*(void **)pointer);
}

static inline void closep(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(take_fd(fd));
	errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

/* -errno after a failed call, and never 0. */
static inline int negative_errno(void)
{
	int code = -errno;

	return code < 0 ? code : -EIO;
}

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* Returns what follows the prefix, or NULL if text does not start with it. */
static inline const char *startswith(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline uint64_t align_up(uint64_t value, uint64_t power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline uint64_t saturating_add(uint64_t a, uint64_t b)
{
	return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static inline uint64_t saturating_sub(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* Whether [offset, offset + size) lies inside [0, limit), without overflow. */
static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t limit)
{
	return offset <= limit && size <= limit - offset;
}

int array_grow(void *array_pointer, size_t *capacity, size_t needed, size_t element_size);

/* Makes room for `needed` elements in a malloc()ed array. Returns 0 or -ENOMEM. */
#define ARRAY_RESERVE(array, capacity, needed)                                                               \
	((needed) <= (capacity) && (array)                                                                   \
		 ? 0                                                                                         \
		 : array_grow(&(array), &(capacity), (needed), sizeof(__typeof__(*(array)))))

/* A growing run of bytes. All zeros is an empty buffer. */
struct buffer {
	uint8_t *data;
	size_t size, capacity;
};

/* Appends size bytes, or as many zeros if data is NULL. Returns 0 or -ENOMEM. */
int buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_done(struct buffer *buffer);

/* qsort(), but it leaves alone the first items that are in their places already. items may be NULL. */
void sort_if_needed(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
