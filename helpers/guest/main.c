/* sandbox-guest: what sandboxd needs to run inside an image or a virtual machine. It is sudo, or under another name, it
 * starts the host's program of that name. */
#include "helpers/guest/guest.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define LOADER_WORDS 5

int main(int argc, char **argv) {
    /* A set-user-ID copy is sudo, whatever its caller names it. */
    if (getauxval(AT_SECURE) || strcmp(program_invocation_short_name, "sudo") == 0)
        sudo_main(argv);
    char *program = NULL;
    const char **words = calloc(LOADER_WORDS + (size_t)argc, sizeof *words);
    if (!words || asprintf(&program, GUEST_HOST "/%s", program_invocation_short_name) < 0)
        err(EXIT_FAILURE, NULL);
    const char *loader[LOADER_WORDS] = {GUEST_HOST_LOADER, "--inhibit-cache", "--library-path", GUEST_HOST_LIBRARIES,
                                        program};
    memcpy(words, loader, sizeof loader);
    memcpy(words + LOADER_WORDS, argv + 1, (size_t)argc * sizeof *words);
    unsetenv("LD_PRELOAD");
    execv(words[0], (char **)words);
    err(EXIT_FAILURE, "%s", words[0]);
}
