#include "daemon/triggers/probe.h"

#include <bpf/bpf.h>
#include <elf.h>

#include "daemon/code/user/helper.h"
#include "daemon/sys/pmu.h"

static bool is_native(unsigned machine)
{
#if defined(__aarch64__)
	return machine == EM_AARCH64;
#else
	return machine == EM_X86_64 || machine == EM_386;
#endif
}

static int ask_helper(struct probe *probe, struct error *error)
{
	struct helper_request request = {.step = HELPER_PLAN_PROBES,
					 .probes.timed = probe->config->slower_than};
	struct probe_plan *plan = &probe->plan;
	struct helper_reply reply;

	snprintf(request.probes.function, sizeof(request.probes.function), "%s", probe->config->function);
	snprintf(request.query.path, sizeof(request.query.path), "%s", probe->file.link);

	enum code_status status = helper_call_once(&request, &reply);

	if (status != CODE_COPIED || reply.plan.count > PROBE_SITES_MAX)
		return error_set(error, -EIO, "reading it %s",
				 status == CODE_TIMED_OUT ? "took too long" : "failed");
	*plan = reply.plan;
	plan->remark.text[sizeof(plan->remark.text) - 1] = '\0';
	if (!plan->count)
		return error_set(error, -EINVAL, "%s", plan->remark.text);
	return is_native(plan->machine) ? 0
					: error_set(error, -ENOEXEC, "its code is for another kind of CPU");
}

static int find_in_program(struct probe *probe, struct error *error)
{
	int r = pmu_uprobe_event(&probe->entry, error);

	if (r < 0)
		return r;
	r = probed_file_open(&probe->file, probe->config->program, error);
	if (r < 0 || (r = ask_helper(probe, error)) < 0)
		return error_wrap(error, r, "%s", probe->config->program);
	probe->entry.config1 = (uintptr_t)probe->file.link;
	return 0;
}

/* The kernel's unwinders know of its own return probes. */
static int find_in_kernel(struct probe *probe, struct error *error)
{
	const struct trigger_config *config = probe->config;
	struct error *remark = &probe->plan.remark;
	int r = pmu_kprobe_event(config->function, false, &probe->entry, error);

	probe->plan.sites[probe->plan.count++].roles = PROBE_ENTRY;
	if (r < 0 || !config->slower_than)
		return r;
	probe->plan.sites[probe->plan.count++].roles = PROBE_RETURN;
	r = return_probe_define(&probe->wide_return, config->name, config->function, &probe->kernel_return,
				remark);
	if (r >= 0)
		return 0;
	error_wrap(remark, r, "it misses calls while 10, or 2 for each CPU, are under way");
	return pmu_kprobe_event(config->function, true, &probe->kernel_return, error);
}

int probe_find(struct probe *probe, const struct trigger_config *config, struct error *error)
{
	*probe = (struct probe){.config = config, .file = PROBED_FILE_INIT};
	return *config->program ? find_in_program(probe, error) : find_in_kernel(probe, error);
}

void probe_done(struct probe *probe)
{
	while (probe->link_count)
		close(probe->links[--probe->link_count]);
	return_probe_remove(&probe->wide_return);
	probed_file_done(&probe->file);
}

static int explain(const struct trigger_config *config, int code, struct error *error)
{
	if (!*config->program && (code == -ENOENT || code == -EINVAL))
		return error_set(error, code, "the kernel has no function %s that it lets be probed",
				 config->function);
	if (code == -EADDRNOTAVAIL)
		return error_set(error, code, "several kernel functions are called %s", config->function);
	return error_set(error, code, "cannot probe %s: %m", config->function);
}

static int attach_at(struct probe *probe, const struct probe_site *site, int program, struct error *error)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = site->roles);
	struct perf_event_attr attr = probe->entry;

	attr.probe_offset = site->offset;
	if (!*probe->config->program && site->roles == PROBE_RETURN)
		attr = probe->kernel_return;

	CLEANUP(closep) int event = pmu_open_for_programs(attr);

	if (event < 0)
		return explain(probe->config, event, error);

	/* It keeps the event open. */
	int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);

	if (link < 0)
		return error_set(error, link, PROBE_NEEDS ": %m");
	probe->links[probe->link_count++] = link;
	return 0;
}

int probe_attach(struct probe *probe, int program, struct watcher *watcher, struct error *error)
{
	const struct probe_plan *plan = &probe->plan;
	int r = *probe->config->program ? probed_file_watch(&probe->file, watcher->poll.fd) : 0;

	if (r < 0)
		return error_set(error, r, "cannot watch %s: %m", probe->config->program);
	/* The entries last, so that no start is noted whose end could be missed. */
	for (unsigned entry = 0; entry <= PROBE_ENTRY; entry += PROBE_ENTRY)
		for (unsigned i = 0; i < plan->count && r >= 0; i++)
			if ((plan->sites[i].roles & PROBE_ENTRY) == entry)
				r = attach_at(probe, &plan->sites[i], program, error);
	watcher->caveat = plan->remark;
	return r;
}

int probe_check(const struct probe *probe, struct error *error)
{
	const char *program = probe->config->program;
	int r = *program ? probed_file_check(&probe->file, program, error) : 0;

	return r < 0 ? error_wrap(error, r, "%s", program) : 0;
}

bool probe_is_stale(const struct probe *probe)
{
	return *probe->config->program && probed_file_is_replaced(&probe->file, probe->config->program);
}
