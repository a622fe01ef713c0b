#include "lib/symbols/syscall-numbers.h"

#include <elf.h>

enum { FIRST_SHARED = 424 };

/* In the order of their numbers, as of Linux 6.1. Each ends in a space, and a dash stands for none. */
static const char x86_64[] =
	"read write open close newstat newfstat newlstat poll lseek mmap mprotect munmap brk rt_sigaction "
	"rt_sigprocmask rt_sigreturn ioctl pread64 pwrite64 readv writev access pipe select sched_yield "
	"mremap msync mincore madvise shmget shmat shmctl dup dup2 pause nanosleep getitimer alarm "
	"setitimer getpid sendfile64 socket connect accept sendto recvfrom sendmsg recvmsg shutdown bind "
	"listen getsockname getpeername socketpair setsockopt getsockopt clone fork vfork execve exit "
	"wait4 kill newuname semget semop semctl shmdt msgget msgsnd msgrcv msgctl fcntl flock fsync "
	"fdatasync truncate ftruncate getdents getcwd chdir fchdir rename mkdir rmdir creat link unlink "
	"symlink readlink chmod fchmod chown fchown lchown umask gettimeofday getrlimit getrusage sysinfo "
	"times ptrace getuid syslog getgid setuid setgid geteuid getegid setpgid getppid getpgrp setsid "
	"setreuid setregid getgroups setgroups setresuid getresuid setresgid getresgid getpgid setfsuid "
	"setfsgid getsid capget capset rt_sigpending rt_sigtimedwait rt_sigqueueinfo rt_sigsuspend "
	"sigaltstack utime mknod - personality ustat statfs fstatfs sysfs getpriority setpriority "
	"sched_setparam sched_getparam sched_setscheduler sched_getscheduler sched_get_priority_max "
	"sched_get_priority_min sched_rr_get_interval mlock munlock mlockall munlockall vhangup "
	"modify_ldt pivot_root - prctl arch_prctl adjtimex setrlimit chroot sync acct settimeofday mount "
	"umount swapon swapoff reboot sethostname setdomainname iopl ioperm - init_module delete_module - "
	"- quotactl - - - - - - gettid readahead setxattr lsetxattr fsetxattr getxattr lgetxattr "
	"fgetxattr listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr tkill time futex "
	"sched_setaffinity sched_getaffinity - io_setup io_destroy io_getevents io_submit io_cancel - "
	"lookup_dcookie epoll_create - - remap_file_pages getdents64 set_tid_address restart_syscall "
	"semtimedop fadvise64 timer_create timer_settime timer_gettime timer_getoverrun timer_delete "
	"clock_settime clock_gettime clock_getres clock_nanosleep exit_group epoll_wait epoll_ctl tgkill "
	"utimes - mbind set_mempolicy get_mempolicy mq_open mq_unlink mq_timedsend mq_timedreceive "
	"mq_notify mq_getsetattr kexec_load waitid add_key request_key keyctl ioprio_set ioprio_get "
	"inotify_init inotify_add_watch inotify_rm_watch migrate_pages openat mkdirat mknodat fchownat "
	"futimesat newfstatat unlinkat renameat linkat symlinkat readlinkat fchmodat faccessat pselect6 "
	"ppoll unshare set_robust_list get_robust_list splice tee sync_file_range vmsplice move_pages "
	"utimensat epoll_pwait signalfd timerfd_create eventfd fallocate timerfd_settime timerfd_gettime "
	"accept4 signalfd4 eventfd2 epoll_create1 dup3 pipe2 inotify_init1 preadv pwritev "
	"rt_tgsigqueueinfo perf_event_open recvmmsg fanotify_init fanotify_mark prlimit64 "
	"name_to_handle_at open_by_handle_at clock_adjtime syncfs sendmmsg setns getcpu process_vm_readv "
	"process_vm_writev kcmp finit_module sched_setattr sched_getattr renameat2 seccomp getrandom "
	"memfd_create kexec_file_load bpf execveat userfaultfd membarrier mlock2 copy_file_range preadv2 "
	"pwritev2 pkey_mprotect pkey_alloc pkey_free statx io_pgetevents rseq ";

static const char arm64[] =
	"io_setup io_destroy io_submit io_cancel io_getevents setxattr lsetxattr fsetxattr getxattr "
	"lgetxattr fgetxattr listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr getcwd "
	"lookup_dcookie eventfd2 epoll_create1 epoll_ctl epoll_pwait dup dup3 fcntl inotify_init1 "
	"inotify_add_watch inotify_rm_watch ioctl ioprio_set ioprio_get flock mknodat mkdirat unlinkat "
	"symlinkat linkat renameat umount mount pivot_root - statfs fstatfs truncate ftruncate fallocate "
	"faccessat chdir fchdir chroot fchmod fchmodat fchownat fchown openat close vhangup pipe2 "
	"quotactl getdents64 lseek read write readv writev pread64 pwrite64 preadv pwritev sendfile64 "
	"pselect6 ppoll signalfd4 vmsplice splice tee readlinkat newfstatat newfstat sync fsync fdatasync "
	"sync_file_range timerfd_create timerfd_settime timerfd_gettime utimensat acct capget capset "
	"arm64_personality exit exit_group waitid set_tid_address unshare futex set_robust_list "
	"get_robust_list nanosleep getitimer setitimer kexec_load init_module delete_module timer_create "
	"timer_gettime timer_getoverrun timer_settime timer_delete clock_settime clock_gettime "
	"clock_getres clock_nanosleep syslog ptrace sched_setparam sched_setscheduler sched_getscheduler "
	"sched_getparam sched_setaffinity sched_getaffinity sched_yield sched_get_priority_max "
	"sched_get_priority_min sched_rr_get_interval restart_syscall kill tkill tgkill sigaltstack "
	"rt_sigsuspend rt_sigaction rt_sigprocmask rt_sigpending rt_sigtimedwait rt_sigqueueinfo "
	"rt_sigreturn setpriority getpriority reboot setregid setgid setreuid setuid setresuid getresuid "
	"setresgid getresgid setfsuid setfsgid times setpgid getpgid getsid setsid getgroups setgroups "
	"newuname sethostname setdomainname getrlimit setrlimit getrusage umask prctl getcpu gettimeofday "
	"settimeofday adjtimex getpid getppid getuid geteuid getgid getegid gettid sysinfo mq_open "
	"mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr msgget msgctl msgrcv msgsnd "
	"semget semctl semtimedop semop shmget shmctl shmat shmdt socket socketpair bind listen accept "
	"connect getsockname getpeername sendto recvfrom setsockopt getsockopt shutdown sendmsg recvmsg "
	"readahead brk munmap mremap add_key request_key keyctl clone execve mmap fadvise64_64 swapon "
	"swapoff mprotect msync mlock munlock mlockall munlockall mincore madvise remap_file_pages mbind "
	"get_mempolicy set_mempolicy migrate_pages move_pages rt_tgsigqueueinfo perf_event_open accept4 "
	"recvmmsg - - - - - - - - - - - - - - - - wait4 prlimit64 fanotify_init fanotify_mark "
	"name_to_handle_at open_by_handle_at clock_adjtime syncfs setns sendmmsg process_vm_readv "
	"process_vm_writev kcmp finit_module sched_setattr sched_getattr renameat2 seccomp getrandom "
	"memfd_create bpf execveat userfaultfd membarrier mlock2 copy_file_range preadv2 pwritev2 "
	"pkey_mprotect pkey_alloc pkey_free statx io_pgetevents rseq kexec_file_load ";

/* From FIRST_SHARED on, all architectures count alike. */
static const char shared[] =
	"pidfd_send_signal io_uring_setup io_uring_enter io_uring_register open_tree move_mount fsopen "
	"fsconfig fsmount fspick pidfd_open clone3 close_range openat2 pidfd_getfd faccessat2 "
	"process_madvise epoll_pwait2 mount_setattr quotactl_fd landlock_create_ruleset landlock_add_rule "
	"landlock_restrict_self memfd_secret process_mrelease futex_waitv set_mempolicy_home_node ";

bool syscall_of_number(uint16_t machine, uint64_t number, char out[static SYSCALL_NAME_MAX])
{
	const char *at = machine == EM_X86_64 ? x86_64 : machine == EM_AARCH64 ? arm64 : "";

	if (*at && number >= FIRST_SHARED) {
		at = shared;
		number -= FIRST_SHARED;
	}
	for (; *at && number; number--)
		at += strcspn(at, " ") + 1;
	if (!*at || *at == '-')
		return false;
	snprintf(out, SYSCALL_NAME_MAX, "%.*s", (int)strcspn(at, " "), at);
	return true;
}
