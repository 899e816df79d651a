/* Preloaded into cubekv by the tests. It makes one call that changes the disk go wrong.
 *
 * FAULT_AT is the number of that call. FAULT is "once" or "full", under which that call, or that and
 * all later ones, fail for lack of space; or "kill". The exit status is 99 if there were fewer calls. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_long calls;

static int fails(void) {
    long past = ++calls - atol(getenv("FAULT_AT"));
    char fault = getenv("FAULT")[0];
    if (past < 0 || (past > 0 && fault == 'o')) return 0;
    if (fault == 'k') kill(getpid(), SIGKILL);
    errno = ENOSPC;
    return 1;
}

__attribute__((destructor)) static void finished(void) {
    if (calls < atol(getenv("FAULT_AT"))) _exit(99);
}

#define WRAP(type, name, counts, parameters, arguments)                \
    type name parameters {                                             \
        if ((counts) && fails()) return -1;                            \
        return ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments; \
    }

WRAP(ssize_t, write, file > 2, (int file, const void *bytes, size_t count), (file, bytes, count))
WRAP(ssize_t, pwrite64, 1, (int file, const void *bytes, size_t count, off64_t at), (file, bytes, count, at))
WRAP(int, fsync, 1, (int file), (file))
WRAP(int, fdatasync, 1, (int file), (file))
WRAP(int, rename, 1, (const char *from, const char *to), (from, to))
WRAP(int, link, 1, (const char *from, const char *to), (from, to))
WRAP(int, mkdir, 1, (const char *path, mode_t mode), (path, mode))
WRAP(int, unlink, 1, (const char *path), (path))
WRAP(int, unlinkat, 1, (int folder, const char *path, int flags), (folder, path, flags))
