/* sandboxctl: arguments, the terminal and output. What is allowed is for the daemon to decide. */
#include "cli/print.h"
#include "cli/verbs.h"
#include "common/text.h"

#define CREATING                                                                                                       \
    (WITH(TEMPLATE) | WITH(WORKSPACE) | WITH(ALLOW) | WITH(READ_ONLY) | WITH(READ_WRITE) | WITH(UNSAFE_PATHS) |        \
     WITH(ENV))
#define RUNNING (WITH(CWD) | WITH(ENV) | WITH(TIMEOUT))

static const Verb verbs[] = {
    {"start", "[NAME] [OPTION]...", "Create or resume a sandbox, and open a shell in it", CREATING | WITH(DETACH), 1,
     false, verb_start},
    {"run", "[NAME] [OPTION]... -- COMMAND...", "Run a command in a throwaway sandbox", CREATING | RUNNING, 1, true,
     verb_run},
    {"exec", "[NAME] [OPTION]... -- COMMAND...", "Run a command in a sandbox", RUNNING, 1, true, verb_exec},
    {"shell", "[NAME] [OPTION]...", "Open a shell in a sandbox", WITH(CWD) | WITH(ENV), 1, false, verb_exec},
    {"status", "[NAME] [--json]", "Show a sandbox, and what it can reach", WITH(JSON), 1, false, verb_status},
    {"stop", "[NAME]", "End a sandbox's processes, and keep its home", 0, 1, false, verb_stop},
    {"log", "[NAME] [--follow] [--json]", "Show what happened in a sandbox", WITH(FOLLOW) | WITH(JSON), 1, false,
     verb_log},
    {"rm", "[--force] NAME...", "Delete sandboxes and their homes, never their workspaces", WITH(FORCE), G_MAXUINT,
     false, verb_rm},
    {"list", "[--json]", "List your sandboxes", WITH(JSON), 0, false, verb_list},
    {"templates", "[--json]", "List the templates", WITH(JSON), 0, false, verb_templates},
    {"doctor", "[--json]", "Check that sandboxes work on this machine", WITH(JSON), 0, false, verb_doctor},
};

static void help_print(void) {
    printf("Usage: sandboxctl VERB [ARGUMENT]...\n\nRuns code where it sees only its project, and reaches only the "
           "hosts that you allow.\n\n");
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        printf("  %-10s %s\n", verbs[i].name, verbs[i].summary);
    printf("\nNAME defaults to the current folder's sandbox. `sandboxctl VERB --help` lists a verb's options.\n"
           "To begin, run `sandboxctl start --template python` in a project.\n");
}

static int verb_dispatch(const char *name, char **words, GError **error) {
    g_autoptr(GPtrArray) known = list_new();
    for (const Verb *verb = verbs; verb < verbs + G_N_ELEMENTS(verbs); verb++) {
        list_add(known, verb->name);
        if (!str_equal(verb->name, name))
            continue;
        g_auto(Arguments) arguments;
        if (!arguments_parse(&arguments, verb, words, error))
            return STATUS_FAILURE;
        if (!arguments_flag(&arguments, OPTION_HELP))
            return verb->run(&arguments, error);
        printf("Usage: sandboxctl %s %s\n\n%s.\n\n", verb->name, verb->synopsis, verb->summary);
        options_print(verb);
        return EXIT_SUCCESS;
    }
    g_autofree char *shown = text_quote(name);
    error_format(error, ERROR_INVALID, "there is no verb %s; the nearest is '%s', and --help lists them all", shown,
                 text_nearest(name, list_strv(known)));
    return STATUS_FAILURE;
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    /* With a standard stream closed, the bus connection would take its number. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return STATUS_FAILURE;
    if (argc < 2 || g_strv_contains(STRV("--help", "-h", "help"), argv[1]))
        help_print();
    else if (str_equal(argv[1], "--version"))
        printf("sandboxctl " VERSION "\n");
    else
        status = verb_dispatch(argv[1], argv + 2, &error);
    if (!error && fflush(stdout) != 0)
        error_format_errno(&error, "cannot write the output");
    if (error)
        print_message("%s", error->message);
    return error ? STATUS_FAILURE : status;
}
