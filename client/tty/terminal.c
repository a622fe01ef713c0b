#include "client/tty/terminal.h"

#include <locale.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "common/base/parse.h"

#define ELLIPSIS "..."
#define ARROW " > "

enum { WIDTH_DEFAULT = 80, WIDTH_MAX = 1000, ROOM_MIN = 16 };

static size_t find_width(void)
{
	const char *columns = getenv("COLUMNS");
	struct winsize window = {0};
	uint64_t width = 0;

	if (!isatty(STDOUT_FILENO))
		return TERMINAL_UNLIMITED;
	if ((!columns || parse_u64(columns, &width) < 0 || !width) &&
	    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0)
		width = window.ws_col;
	return width ? MIN(width, (size_t)WIDTH_MAX) : WIDTH_DEFAULT;
}

size_t terminal_width(void)
{
	static size_t width;

	if (!width)
		width = find_width();
	return width;
}

size_t terminal_room(size_t used)
{
	size_t width = terminal_width();

	return width == TERMINAL_UNLIMITED ? width : MAX(saturating_sub(width, used), (size_t)ROOM_MIN);
}

bool terminal_is_capable(int fd)
{
	const char *name = getenv("TERM");

	return name && *name && !streq(name, "dumb") && isatty(fd);
}

const char *terminal_style(enum style style)
{
	static const char *const sequences[] = {
		[STYLE_PLAIN] = "\033[0m",   [STYLE_BOLD] = "\033[1m",     [STYLE_DIM] = "\033[2m",
		[STYLE_GOOD] = "\033[32m",   [STYLE_WARNING] = "\033[33m", [STYLE_BAD] = "\033[31m",
		[STYLE_ACCENT] = "\033[36m",
	};
	static int coloured = -1;

	if (coloured < 0) {
		const char *refusal = getenv("NO_COLOR");

		coloured = !(refusal && *refusal) && terminal_is_capable(STDOUT_FILENO);
	}
	return coloured ? sequences[style] : "";
}

/* Names are UTF-8 whatever the user's locale, which the rest of the program does not follow either. */
static size_t measure_wide(const char *text, size_t *columns)
{
	static locale_t utf8;
	wchar_t character = 0;

	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);

	locale_t before = uselocale(utf8);
	ssize_t size = (ssize_t)mbrtowc(&character, text, strnlen(text, 4), &(mbstate_t){0});
	int width = size > 0 ? wcwidth(character) : -1;

	uselocale(before);
	*columns = width < 0 ? 1 : (size_t)width;
	return size > 0 ? (size_t)size : 1;
}

/* Returns the bytes of the character or style that text starts with. */
static size_t measure(const char *text, size_t *columns)
{
	if ((uint8_t)*text >= 0x80)
		return measure_wide(text, columns);

	const char *end = *text == '\033' ? strchr(text, 'm') : NULL;

	*columns = !end;
	return end ? (size_t)(end + 1 - text) : 1;
}

size_t terminal_columns(const char *text)
{
	size_t total = 0, columns;

	for (; *text; total += columns)
		text += measure(text, &columns);
	return total;
}

char *terminal_fit(char *text, size_t columns)
{
	if (columns >= strlen(text) || terminal_columns(text) <= columns)
		return text;

	size_t dots = MIN(columns, strlen(ELLIPSIS)), used = 0, width;
	char *cut = text;

	for (size_t size; size = measure(cut, &width), used + width + dots <= columns; used += width)
		cut += size;

	/* The last style is kept, because it ends those before it. What is dropped has room for the dots. */
	const char *style = strrchr(cut, '\033');
	size_t style_size = style ? measure(style, &width) : 0;

	if (style)
		memmove(cut + dots, style, style_size);
	memset(cut, '.', dots);
	cut[dots + style_size] = '\0';
	return text;
}

const char *terminal_pad(char *out, size_t size, const char *text, size_t columns)
{
	snprintf(out, size, "%s", text);

	size_t length = strlen(terminal_fit(out, columns));
	size_t spaces = MIN(columns - terminal_columns(out), size - 1 - length);

	memset(out + length, ' ', spaces);
	out[length + spaces] = '\0';
	return out;
}

/* The innermost frames say most, so they get about two thirds of the room. */
static void choose_frames(const char *const *names, size_t count, size_t columns, size_t *outer,
			  size_t *inner)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += terminal_columns(names[i]) + (i ? strlen(ARROW) : 0);
	*outer = 0;
	*inner = count;
	if (total <= columns || count < 2)
		return;

	bool outer_fits = true, inner_fits = true;

	*inner = 1;
	total = strlen(ELLIPSIS ARROW) + terminal_columns(names[count - 1]);
	while ((outer_fits || inner_fits) && *outer + *inner + 1 < count) {
		bool outward = outer_fits && (!inner_fits || *inner > 2 * *outer + 1);
		size_t cost = terminal_columns(names[outward ? *outer : count - 1 - *inner]) + strlen(ARROW);

		if (total + cost > columns) {
			*(outward ? &outer_fits : &inner_fits) = false;
		} else {
			total += cost;
			++*(outward ? outer : inner);
		}
	}
}

char *terminal_stack(const char *const *names, size_t count, size_t columns)
{
	size_t outer, inner, size = sizeof(ELLIPSIS ARROW);

	choose_frames(names, count, columns, &outer, &inner);
	for (size_t i = 0; i < count; i++)
		size += strlen(names[i]) + strlen(ARROW);

	char *text = calloc(size, 1), *at = text;

	for (size_t i = 0; text && i < count; i++) {
		if (i < outer || i >= count - inner)
			at = stpcpy(stpcpy(at, names[i]), i + 1 < count ? ARROW : "");
		else if (i == outer)
			at = stpcpy(at, ELLIPSIS ARROW);
	}
	return text ? terminal_fit(text, columns) : NULL;
}

void terminal_line(const char *format, ...)
{
	CLEANUP(freep) char *line = NULL;
	va_list arguments, again;

	va_start(arguments, format);
	va_copy(again, arguments);
	if (terminal_width() != TERMINAL_UNLIMITED && vasprintf(&line, format, arguments) < 0)
		line = NULL;
	if (line)
		fputs(terminal_fit(line, terminal_width()), stdout);
	else
		vprintf(format, again);
	putchar('\n');
	va_end(again);
	va_end(arguments);
}
