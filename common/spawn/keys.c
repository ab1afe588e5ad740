#include "common/spawn/keys.h"

#include <signal.h>
#include <termios.h>

static int key_signal(const struct termios *settings, cc_t key) {
    if (!(settings->c_lflag & ISIG) || key == _POSIX_VDISABLE)
        return 0;
    if (key == settings->c_cc[VINTR])
        return SIGINT;
    if (key == settings->c_cc[VQUIT])
        return SIGQUIT;
    return key == settings->c_cc[VSUSP] ? SIGTSTP : 0;
}

ssize_t keys_write(int terminal, pid_t leader, const char *keys, size_t size) {
    struct termios settings = {0};
    size_t plain = 0;
    tcgetattr(terminal, &settings);
    while (plain < size && key_signal(&settings, (cc_t)keys[plain]) == 0)
        plain++;
    if (plain > 0 || size == 0)
        return write(terminal, keys, plain);
    if (leader > 0)
        kill(leader, key_signal(&settings, (cc_t)keys[0]));
    return 1;
}
