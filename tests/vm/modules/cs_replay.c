/*
 * A cs_etm PMU with CoreSight's sysfs layout and rules for the AUX head. It traces nothing: when a sink
 * stops, it hands over the bytes that a test wrote to /sys/kernel/debug/cs_replay/SINK, once.
 */
#include <linux/cpu.h>
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/pid_namespace.h>
#include <linux/vmalloc.h>

enum { CPUS = 2, SHARED = CPUS, SINKS, REPLAY_MAX = 1 << 20, SHARED_HASH = 0x5eed };

static bool trbe;
module_param(trbe, bool, 0);
MODULE_PARM_DESC(trbe, "each CPU has an ETE unit, and by default a sink of its own");
static unsigned long report_id;
module_param(report_id, ulong, 0);
MODULE_PARM_DESC(report_id, "the address of perf_report_aux_output_id(), to give CPU n the trace id n + 1");
static char *midr = "0x00000000410fd4f1";
module_param(midr, charp, 0);
MODULE_PARM_DESC(midr, "what the CPUs say that they are");
static unsigned int starts[CPUS], starts_without_ids[CPUS];
module_param_array(starts, uint, NULL, 0444);
module_param_array(starts_without_ids, uint, NULL, 0444);
MODULE_PARM_DESC(starts_without_ids, "how often the driver would have left thread ids out, on each CPU");

static struct sink {
	u8 *bytes;
	size_t size;
	atomic_t users;
	pid_t owner;
} sinks[SINKS];

struct aux {
	struct sink *sink;
	size_t size;
	void *pages[];
};

static DEFINE_PER_CPU(struct perf_output_handle, handles);
static struct pmu pmu;
static struct dentry *folder;
static struct kobject *cpu_folders[CPUS], *register_folders[CPUS];

static void *setup_aux(struct perf_event *event, void **pages, int count, bool overwrite)
{
	u32 hash = (u32)event->attr.config2;
	struct sink *sink = &sinks[trbe && !hash ? event->cpu : SHARED];
	struct aux *aux;

	if (!overwrite || event->cpu < 0 || event->cpu >= CPUS || (hash && hash != SHARED_HASH))
		return NULL;
	/* A sink's buffer belongs to the thread that opened the events. */
	if (atomic_read(&sink->users) && sink->owner != current->pid)
		return NULL;
	sink->owner = current->pid;
	aux = kzalloc(struct_size(aux, pages, count), GFP_KERNEL);
	if (!aux)
		return NULL;
	aux->sink = sink;
	aux->size = (size_t)count << PAGE_SHIFT;
	memcpy(aux->pages, pages, count * sizeof(*pages));
	return aux;
}

static void free_aux(void *aux)
{
	kfree(aux);
}

static void start(struct perf_event *event, int flags __always_unused)
{
	struct aux *aux = perf_aux_output_begin(this_cpu_ptr(&handles), event);

	event->hw.state = aux ? 0 : PERF_HES_STOPPED;
	if (!aux)
		return;
	atomic_inc(&aux->sink->users);
	starts[event->cpu]++;
	starts_without_ids[event->cpu] += !task_is_in_init_pid_ns(current);
	if (report_id && !event->hw.config++)
		((void (*)(struct perf_event *, u64))report_id)(
			event, 1ULL << 56 | (u64)(aux->sink - sinks) << 8 | (event->cpu + 1));
}

static void write_at_head(struct perf_output_handle *handle, struct aux *aux, const u8 *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++, handle->head++) {
		size_t at = handle->head % aux->size;

		((u8 *)aux->pages[at >> PAGE_SHIFT])[at % PAGE_SIZE] = bytes[i];
	}
}

/* What does not fit the ring is lost, and a barrier lies over the oldest frame that does. */
static size_t empty_shared_sink(struct perf_output_handle *handle, struct aux *aux)
{
	static const u32 barrier[] = {0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff};
	struct sink *sink = aux->sink;
	size_t size = min(sink->size, aux->size);
	u8 *first = sink->bytes + sink->size - size;

	if (size < sink->size)
		memcpy(first, barrier, sizeof(barrier));
	write_at_head(handle, aux, first, size);
	return size;
}

/* It interrupts each time that it comes to the end of the ring. */
static size_t empty_own_sink(struct perf_output_handle *handle, struct aux *aux)
{
	struct perf_event *event = handle->event;
	const u8 *bytes = aux->sink->bytes;
	size_t left = aux->sink->size, room;

	for (; left > (room = aux->size - handle->head % aux->size); left -= room, bytes += room) {
		write_at_head(handle, aux, bytes, room);
		perf_aux_output_flag(handle, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW | PERF_AUX_FLAG_COLLISION);
		perf_aux_output_end(handle, room);
		if (!perf_aux_output_begin(handle, event))
			return 0;
	}
	write_at_head(handle, aux, bytes, left);
	perf_aux_output_flag(handle, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);
	return left;
}

static void stop(struct perf_event *event, int flags __always_unused)
{
	struct perf_output_handle *handle = this_cpu_ptr(&handles);
	struct aux *aux = perf_get_aux(handle);
	size_t size = 0;

	if (event->hw.state == PERF_HES_STOPPED || !aux)
		return;
	event->hw.state = PERF_HES_STOPPED;
	/* As in the driver, looking and leaving are two steps. */
	if (atomic_read(&aux->sink->users) == 1) {
		size = aux->sink == &sinks[SHARED] ? empty_shared_sink(handle, aux)
						   : empty_own_sink(handle, aux);
		aux->sink->size = 0;
	}
	atomic_dec(&aux->sink->users);
	if (handle->event)
		perf_aux_output_end(handle, size);
}

static int add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED;
	if (flags & PERF_EF_START)
		start(event, 0);
	return 0;
}

static void read_nothing(struct perf_event *event)
{
}

static int init_event(struct perf_event *event)
{
	return event->attr.type == pmu.type ? 0 : -ENOENT;
}

static ssize_t fill_sink(struct file *file, const char __user *from, size_t size, loff_t *position)
{
	struct sink *sink = file->private_data;
	ssize_t written = simple_write_to_buffer(sink->bytes, REPLAY_MAX, position, from, size);

	sink->size = *position;
	return written;
}

static const struct file_operations sink_file = {
	.owner = THIS_MODULE, .open = simple_open, .write = fill_sink};

struct constant {
	struct kobj_attribute attribute;
	const char *of_etm, *of_ete;
};

static ssize_t show_constant(struct kobject *kobject __always_unused, struct kobj_attribute *attribute,
			     char *out)
{
	const struct constant *constant = container_of(attribute, struct constant, attribute);

	return sysfs_emit(out, "%s\n", trbe ? constant->of_ete : constant->of_etm);
}

#define CONSTANT(file, of_etm, of_ete)                                                                       \
	(&(struct constant){__ATTR(file, 0444, show_constant, NULL), of_etm, of_ete}.attribute.attr)

static struct attribute *formats[] = {
	CONSTANT(contextid, "config:14", "config:15"),    CONSTANT(contextid1, "config:14", "config:14"),
	CONSTANT(contextid2, "config:15", "config:15"),   CONSTANT(timestamp, "config:28", "config:28"),
	CONSTANT(sinkid, "config2:0-31", "config2:0-31"), NULL};
static struct attribute *sink_names[] = {CONSTANT(tmc_etr0, "0x5eed", "0x5eed"), NULL};
static struct attribute *identity[] = {
	CONSTANT(trcidr0, "0x28000ea1", "0x28000ea1"), CONSTANT(trcidr1, "0x4100f421", "0x4100fff0"),
	CONSTANT(trcidr2, "0x20001088", "0xc0001088"), CONSTANT(trcidr8, "0x0", "0x0"), NULL};
static struct attribute *management[] = {CONSTANT(trcauthstatus, "0xcc", "0xcc"),
					 CONSTANT(trcdevarch, "0x47724a13", "0x47705a13"), NULL};
static const struct attribute_group groups[] = {{.name = "format", .attrs = formats},
						{.name = "sinks", .attrs = sink_names},
						{.name = "trcidr", .attrs = identity},
						{.name = "mgmt", .attrs = management}};
static const struct attribute_group *pmu_groups[] = {&groups[0], &groups[1], NULL};
static const struct attribute_group *cpu_groups[] = {&groups[2], &groups[3], NULL};

static ssize_t midr_el1_show(struct kobject *kobject __always_unused,
			     struct kobj_attribute *attribute __always_unused, char *out)
{
	return sysfs_emit(out, "%s\n", midr);
}

static struct kobj_attribute midr_file = __ATTR_RO(midr_el1);
static struct attribute *identifiers[] = {&midr_file.attr, NULL};
static const struct attribute_group identification = {.name = "identification", .attrs = identifiers};

static struct pmu pmu = {
	.module = THIS_MODULE,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
	.task_ctx_nr = perf_sw_context,
	.attr_groups = pmu_groups,
	.event_init = init_event,
	.setup_aux = setup_aux,
	.free_aux = free_aux,
	.add = add,
	.del = stop,
	.start = start,
	.stop = stop,
	.read = read_nothing,
};

static void cs_replay_exit(void)
{
	debugfs_remove(folder);
	for (int cpu = 0; cpu < CPUS; cpu++) {
		kobject_put(cpu_folders[cpu]);
		kobject_put(register_folders[cpu]);
	}
	perf_pmu_unregister(&pmu);
	for (int i = 0; i < SINKS; i++)
		vfree(sinks[i].bytes);
}

static int __init cs_replay_init(void)
{
	static const char *const names[SINKS] = {"cpu0", "cpu1", "shared"};
	int r = perf_pmu_register(&pmu, "cs_etm", -1);

	if (r < 0)
		return r;
	folder = debugfs_create_dir("cs_replay", NULL);
	for (int i = 0; i < SINKS && r == 0; i++) {
		sinks[i].bytes = vzalloc(REPLAY_MAX);
		r = sinks[i].bytes ? 0 : -ENOMEM;
		debugfs_create_file(names[i], 0200, folder, &sinks[i], &sink_file);
	}
	for (int cpu = 0; cpu < CPUS && r == 0; cpu++) {
		cpu_folders[cpu] = kobject_create_and_add(names[cpu], &pmu.dev->kobj);
		r = cpu_folders[cpu] ? sysfs_create_groups(cpu_folders[cpu], cpu_groups) : -ENOMEM;
	}
	for (int cpu = 0; cpu < CPUS && r == 0; cpu++) {
		register_folders[cpu] = kobject_create_and_add("regs", &get_cpu_device(cpu)->kobj);
		r = register_folders[cpu] ? sysfs_create_group(register_folders[cpu], &identification)
					  : -ENOMEM;
	}
	if (r < 0)
		cs_replay_exit();
	return r;
}

module_init(cs_replay_init);
module_exit(cs_replay_exit);
MODULE_DESCRIPTION("Replays CoreSight trace, for tests");
MODULE_LICENSE("GPL");
