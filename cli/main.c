/* sandboxctl: arguments, the terminal and output. What is allowed is for the daemon to decide. */
#include "cli/completion/complete.h"
#include "cli/verbs/table.h"
#include "common/base/text.h"
#include "common/client/print.h"

static void help_print(void) {
    printf("Usage: sandboxctl VERB [ARGUMENT]...\n\nRuns code where it sees only its project, and reaches only the "
           "hosts that you allow.\n");
    for (const VerbGroup *group = verb_groups; group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const Verb *verb = group->verbs; verb->name; verb++)
            printf("  %-11s  %s\n", verb->name, verb->summary);
    }
    printf("\nNAME defaults to the current folder's sandbox. `sandboxctl VERB --help` lists a verb's options.\n"
           "To begin, run `sandboxctl start --template python` in a project.\n");
}

static int verb_dispatch(const char *name, char **words, GError **error) {
    const Verb *verb = verb_find(name);
    if (!verb) {
        g_autoptr(GPtrArray) known = verbs_list();
        g_autofree char *shown = text_quote(name);
        error_format(error, ERROR_INVALID, "there is no verb %s; the nearest is '%s', and --help lists them all", shown,
                     text_nearest(name, list_strv(known)));
        return STATUS_FAILURE;
    }
    g_auto(Arguments) arguments;
    if (!arguments_parse(&arguments, verb, words, error))
        return STATUS_FAILURE;
    if (!arguments_flag(&arguments, OPTION_HELP))
        return verb->run(&arguments, error);
    printf("Usage: sandboxctl %s %s\n\n%s.\n\n", verb->name, verb->synopsis, verb->summary);
    options_print(verb);
    return EXIT_SUCCESS;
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
    else if (str_equal(argv[1], "--complete"))
        completions_print(argv + 2);
    else
        status = verb_dispatch(argv[1], argv + 2, &error);
    if (!error && fflush(stdout) != 0)
        error_format_errno(&error, "cannot write the output");
    if (error)
        print_message("%s", error->message);
    return error ? STATUS_FAILURE : status;
}
