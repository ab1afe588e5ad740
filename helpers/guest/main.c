/* sandbox-guest: what sandboxd needs to run inside an image. Its name says which of two programs it is. */
#include "helpers/guest/guest.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARGUMENTS_LIMIT 8

int main(int argc, char **argv) {
    const char *words[ARGUMENTS_LIMIT + 6] = {GUEST_HOST_LOADER, "--inhibit-cache", "--library-path",
                                              GUEST_HOST_LIBRARIES, GUEST_HOST_FILES};
    if (strcmp(program_invocation_short_name, "files") != 0)
        sudo_main(argv);
    for (int i = 1; i < argc && i <= ARGUMENTS_LIMIT; i++)
        words[4 + i] = argv[i];
    unsetenv("LD_PRELOAD");
    execv(words[0], (char **)words);
    perror(words[0]);
    return EXIT_FAILURE;
}
