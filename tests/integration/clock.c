/* Preloaded, it sets the monotonic clock ahead by as many seconds as the file AHEAD has bytes. */
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef AHEAD
#define AHEAD "ahead"
#endif

int clock_gettime(clockid_t clock, struct timespec *time) {
    struct stat file;
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_MONOTONIC && stat(AHEAD, &file) == 0)
        time->tv_sec += file.st_size;
    return result;
}
