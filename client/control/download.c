#include "client/control/download.h"

#include <libgen.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "common/format/archive/archive.h"
#include "common/format/snapshot-name.h"

static bool is_folder(const char *path)
{
	struct stat status;

	return !is_stdout(path) && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool ends_in_slash(const char *path)
{
	return path[strlen(path) - 1] == '/';
}

static int parse_name(const char *name, struct snapshot_name *parsed, struct error *error)
{
	if (snapshot_name_parse(name, parsed))
		return 0;
	return error_set(error, -EINVAL, "%.200s is not a snapshot's name; `lookback list` shows them", name);
}

int download_check_name(const char *name, struct error *error)
{
	return parse_name(name, &(struct snapshot_name){0}, error);
}

int download_path(const char *output, const char *name, char path[static PATH_MAX], struct error *error)
{
	int length = is_folder(output) ? snprintf(path, PATH_MAX, "%s%s%s", output,
						  ends_in_slash(output) ? "" : "/", name)
				       : snprintf(path, PATH_MAX, "%s", output);

	return length < PATH_MAX ? 0 : error_set(error, -ENAMETOOLONG, "cannot create the file: %m");
}

int download_prepare_output(const char *output, size_t count, struct error *error)
{
	const char *folder = output ? output : ".";
	char copy[PATH_MAX];

	if (is_stdout(output))
		return 0;
	if (!is_folder(folder) && (count > 1 || ends_in_slash(folder))) {
		int r = make_directories(folder, 0700);

		if (r < 0 || !is_folder(folder))
			return error_set(error, r < 0 ? r : -ENOTDIR, "cannot create the folder %s: %m",
					 folder);
	} else if (!is_folder(folder)) {
		if (access(folder, W_OK) == 0)
			return 0;
		snprintf(copy, sizeof(copy), "%s", folder);
		folder = dirname(copy);
	}
	return access(folder, W_OK) < 0 ? error_set(error, negative_errno(), "cannot write to %s: %m", folder)
					: 0;
}

int download_open(struct download *download, const char *output, const char *name, const char *label,
		  bool must_be_new, struct error *error)
{
	char own_name[SNAPSHOT_NAME_SIZE];
	struct snapshot_name parsed;
	struct stat status;
	int r = parse_name(name, &parsed, error);

	if (r < 0)
		return r;
	snprintf(parsed.host, sizeof(parsed.host), "%s", label);
	snapshot_name_format(own_name, &parsed);
	r = download_path(output ? output : own_name, own_name, download->path, error);
	if (r < 0)
		return r;

	bool exists = lstat(download->path, &status) == 0;

	if (exists && must_be_new && (!output || is_folder(output)))
		return error_set(error, -EEXIST, "%s exists already", download->path);
	if (!is_stdout(output) && (!exists || S_ISREG(status.st_mode))) {
		r = out_file_open(download->path, &download->file, error);
		download->fd = download->file.fd;
		return r;
	}
	download->spool = tmpfile();
	if (!download->spool)
		return error_set(error, negative_errno(), "cannot create a temporary file: %m");
	download->fd = fileno(download->spool);
	return 0;
}

static void note_damage(void *error, const char *what)
{
	error_format(error, -EBADMSG, false, "%s", what);
}

static int verify(int fd, struct error *error)
{
	CLEANUP(archive_freep) struct archive *archive = NULL;
	int r = archive_open(fd, &archive, error);

	if (r >= 0)
		r = archive_verify(archive, note_damage, error);
	if (r == -ENOMEM)
		return error_set(error, r, "cannot check what came: %m");
	return r ? error_wrap(error, r < 0 ? r : -EBADMSG, "what came is damaged") : 0;
}

static int unspool(struct download *download, struct error *error)
{
	char part[64 * KIB];
	ssize_t size = 0;
	int r = out_file_open(download->path, &download->file, error);

	if (r < 0)
		return r;
	for (off_t at = 0; r >= 0 && (size = pread(download->fd, part, sizeof(part), at)) > 0; at += size)
		r = write_all(download->file.fd, part, size);
	if (size < 0)
		r = negative_errno();
	return r < 0 ? error_set(error, r, "cannot write %s: %m", download->path) : 0;
}

int download_commit(struct download *download, struct error *error)
{
	int r = verify(download->fd, error);

	if (r >= 0 && download->spool)
		r = unspool(download, error);
	return r < 0 ? r : out_file_commit(&download->file, error);
}

void download_done(struct download *download)
{
	out_file_done(&download->file);
	if (download->spool)
		fclose(TAKE_PTR(download->spool));
}
