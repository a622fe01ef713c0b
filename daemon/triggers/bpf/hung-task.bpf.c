/* The tracepoint comes in khungtaskd, for each hung task, also once the kernel has stopped logging them. */
#include "daemon/triggers/bpf/hung-task.h"

#include "daemon/triggers/bpf/report.h"

/* The kernel lets no other program read its memory. */
const char licence[] SEC("license") = "GPL";

/* There is one khungtaskd. */
static struct hung_task hung;

SEC("tp_btf/sched_process_hang")
int lookback_hung(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];

	task_facts_read(&hung.task, task);
	hung.cpu = bpf_core_field_exists(task->thread_info.cpu)
			   ? BPF_CORE_READ(task, thread_info.cpu)
			   : BPF_CORE_READ((struct task_struct___own_cpu *)task, cpu);
	hung.stack_size = (__s32)bpf_get_task_stack(task, hung.stack, sizeof(hung.stack), 0);
	report(arguments, &hung, sizeof(hung));
	return 0;
}
