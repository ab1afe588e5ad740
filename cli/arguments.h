/* The command line, parsed. Each verb says which options it takes. */
#pragma once

#include "common/base/util.h"

typedef enum {
    OPTION_TEMPLATE,
    OPTION_WORKSPACE,
    OPTION_NO_WORKSPACE,
    OPTION_LABEL,
    OPTION_ALLOW,
    OPTION_DENY,
    OPTION_NETWORK,
    OPTION_PUBLISH,
    OPTION_ASK,
    OPTION_ALLOW_PUSH,
    OPTION_SECRET,
    OPTION_SSH_KEY,
    OPTION_HOST_PORT,
    OPTION_READ_ONLY,
    OPTION_READ_WRITE,
    OPTION_UNSAFE_PATHS,
    OPTION_ENV,
    OPTION_VOLUME,
    OPTION_REVIEW,
    OPTION_READ_ONLY_WORKSPACE,
    OPTION_NO_CHECKPOINTS,
    OPTION_HIDE,
    OPTION_IMAGE,
    OPTION_ISOLATION,
    OPTION_CONTAINERS,
    OPTION_NESTED,
    OPTION_DEVICE,
    OPTION_GPU,
    OPTION_32_BIT,
    /* In the order of Setting. */
    OPTION_AUTO_STOP,
    OPTION_AUTO_ARCHIVE,
    OPTION_AUTO_DELETE,
    OPTION_MAX_LIFETIME,
    OPTION_MEMORY,
    OPTION_CPUS,
    OPTION_TASKS,
    OPTION_DISK,
    OPTION_MOUNT_READ_ONLY,
    OPTION_SIGNAL,
    OPTION_BACKGROUND,
    OPTION_CWD,
    OPTION_ROOT,
    OPTION_TIMEOUT,
    OPTION_DETACH,
    OPTION_FORCE,
    OPTION_PURGE,
    OPTION_FOLLOW,
    OPTION_FOR,
    OPTION_SAVE,
    OPTION_ONCE,
    OPTION_ALWAYS,
    OPTION_SINCE,
    OPTION_EVENT,
    OPTION_DENIED,
    OPTION_TREE,
    OPTION_ALL_PROGRAMS,
    OPTION_ALL,
    OPTION_YES,
    OPTION_REVOKE,
    OPTION_STAT,
    OPTION_DRY_RUN,
    OPTION_INCLUDE_RISKY,
    OPTION_HASH,
    OPTION_UNDO,
    OPTION_COMMITS,
    OPTION_DELETE,
    OPTION_TO,
    OPTION_SINCE_CHECKPOINT,
    OPTION_DELETE_CHECKPOINT,
    OPTION_COUNT,
    OPTION_WITH_MEMORY,
    OPTION_COLD,
    OPTION_HTML,
    OPTION_HOST,
    OPTION_VARIABLE,
    OPTION_COMMAND,
    OPTION_SIGN_IN,
    OPTION_CLIPBOARD,
    OPTION_UNSET,
    OPTION_DEVCONTAINER,
    OPTION_FILE,
    OPTION_BUILD_ARG,
    OPTION_TARGET,
    OPTION_NO_CACHE,
    OPTION_WITH_LABEL,
    OPTION_PORT,
    OPTION_PRINT_ENV,
    OPTION_JSON,
    OPTION_HELP,
    OPTIONS,
} Option;

#define TAKES(...) ((const Option[]){__VA_ARGS__, OPTION_HELP})

typedef struct {
    GPtrArray *names;           /* the words that are not options */
    GPtrArray *values[OPTIONS]; /* a flag has an empty value for each time it was given */
    char **command;             /* what follows "--", for a verb that runs one */
} Arguments;

typedef struct {
    const char *name;
    const char *synopsis;
    const char *summary;
    const Option *options; /* up to OPTION_HELP; NULL for that alone */
    unsigned max_names;
    bool has_command;
    /* Returns the exit status. An error is printed, and makes that STATUS_FAILURE. */
    int (*run)(const Arguments *arguments, GError **error);
} Verb;

bool arguments_parse(Arguments *arguments, const Verb *verb, char **words, GError **error);
void arguments_clear(Arguments *arguments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, arguments_clear)
void options_print(const Verb *verb);
/* The verb's option of that name or letter; -1 if it has none. */
int option_lookup(const Verb *verb, const char *name);
const char *option_name(Option option);
/* What its value is called in the help; NULL for a flag. */
const char *option_value(Option option);
bool verb_takes(const Verb *verb, int option);

bool arguments_flag(const Arguments *arguments, Option option);
/* NULL if it wasn't given. */
const char *arguments_value(const Arguments *arguments, Option option);
const char *const *arguments_values(const Arguments *arguments, Option option);
const char *arguments_name(const Arguments *arguments);
/* For a verb whose words are [NAME] and then one more. name is NULL if that one stands alone. */
bool arguments_name_and(const Arguments *arguments, const char *what, const char **name, const char **last,
                        GError **error);
/* others, which is sunk, with each timer, limit, network and isolation option that was given. */
GVariant *arguments_add_settings(const Arguments *arguments, GVariant *others);
