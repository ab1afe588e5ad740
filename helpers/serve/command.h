/* A command in a sandbox, by its descriptors. All that it says may be forged. */
#pragma once

#include "helpers/serve/box.h"

typedef struct {
    int in;
    int out;
    int err;
    int control;
    int client; /* see waiting.h */
    char *sandbox;
} Command;

#define COMMAND_NONE                                                                                                   \
    { -1, -1, -1, -1, -1, NULL }

/* user is E2B's name for one, or NULL. Sinks options, which may be NULL. */
bool command_start(Command *command, Box *box, const char *user, const char *const *argv, GVariant *options, int client,
                   GError **error);
/* Unless it persists, this ends the command. */
void command_clear(Command *command);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Command, command_clear)
/* Reads the rest, and takes an exit status for the errno of a job: see common/protocol/file-jobs.h. output may be NULL.
 */
bool command_finish(Command *command, GString *output, GError **error);

/* Both run `/.sandbox/files WORDS...`. */
bool job_start(Command *command, Box *box, const char *user, const char *const *words, int client, GError **error);
bool job_run(Box *box, const char *user, const char *const *words, int client, GString *output, GError **error);
/* Makes in and out a connection to a port or an abstract socket of the sandbox. Fails with 503 if nothing listens. */
bool tunnel_open(Command *command, Box *box, const char *address, int client, GError **error);
/* An absolute path. path may be NULL, relative, or begin with ~: each of those starts from HOME_ALIAS. */
char *path_resolve(const char *path);
