// faulty_fsync MICROSECONDS PROGRAM ARGUMENT... FILE: becomes the program, with every fsync delayed.
//
// Beside FILE may lie the symbolic links hold-syncs and fail-syncs, whose targets are shell
// patterns. A sync of a path that matches waits until the link is gone, or fails with EIO.
//
// A seccomp filter reaches a static binary, which LD_PRELOAD does not, and leaves other system
// calls at full speed, which strace does not in a program with many threads.

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// Syncs that can wait at once, so that a snapshot's does not hold up the journal's.
enum { HANDLERS = 3 };
enum { POLL_MICROSECONDS = 1000 };

static bool is_named_by(int directory, const char *link, const struct seccomp_notif *call) {
    char pattern[PATH_MAX] = {0}, descriptor[PATH_MAX], path[PATH_MAX] = {0};
    if (readlinkat(directory, link, pattern, sizeof pattern - 1) < 0) {
        return false;
    }
    snprintf(descriptor, sizeof descriptor, "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    return readlink(descriptor, path, sizeof path - 1) > 0 && fnmatch(pattern, path, 0) == 0;
}

static void handle_calls(int listener, int microseconds, int directory) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
            continue;
        }
        usleep(microseconds);
        while (is_named_by(directory, "hold-syncs", &call)) {
            usleep(POLL_MICROSECONDS);
        }
        struct seccomp_notif_resp answer = {.id = call.id};
        if (is_named_by(directory, "fail-syncs", &call)) {
            answer.error = -EIO;
        } else {
            answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        }
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}

int main(int count, char **arguments) {
    if (count < 4) {
        errx(2, "usage: faulty_fsync MICROSECONDS PROGRAM ARGUMENT... FILE");
    }
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fdatasync, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    if (listener < 0) {
        err(1, "cannot install the filter");
    }
    for (int started = 0; started < HANDLERS; started++) {
        if (fork() == 0) {
            int directory = open(dirname(arguments[count - 1]), O_DIRECTORY);
            handle_calls(listener, atoi(arguments[1]), directory);
        }
    }
    execvp(arguments[2], arguments + 2);
    err(1, "cannot run %s", arguments[2]);
}
