/* sandbox-serve, which is `sandboxctl serve`: E2B's protocol on localhost. It is an ordinary client of the bus. */
#include "common/base/text.h"
#include "common/client/print.h"
#include "common/protocol/isolation.h"
#include "helpers/serve/bus.h"
#include "helpers/serve/create.h"
#include "helpers/serve/key.h"
#include "helpers/serve/listener.h"

#include <signal.h>
#include <sys/resource.h>

static char *port_text;
static char *template;
static char *isolation;
static gboolean prints_env;

static const GOptionEntry options[] = {
    {"port", .arg = G_OPTION_ARG_FILENAME, .arg_data = &port_text},
    {"template", .arg = G_OPTION_ARG_FILENAME, .arg_data = &template},
    {"isolation", .arg = G_OPTION_ARG_FILENAME, .arg_data = &isolation},
    {"env", .arg = G_OPTION_ARG_NONE, .arg_data = &prints_env},
    {NULL},
};

static bool env_print(guint16 port, GError **error) {
    uid_t uid = 0;
    if (template || isolation)
        return error_set(error, ERROR_INVALID, "--env starts no server, so it takes only --port");
    if (!port_text && listener_find(key_last_port(), &uid) && uid == getuid())
        port = key_last_port();
    bool is_taken = listener_find(port, &uid);
    /* A client sends its key and its files to whoever answers. */
    if (is_taken && uid != getuid())
        return error_set(error, ERROR_CONFLICT, "another user listens on port %u: run `sandboxctl serve --port N`",
                         port);
    if (!is_taken)
        print_message("nothing listens on port %u yet; `sandboxctl serve` starts the server", port);
    printf("export E2B_API_URL=http://127.0.0.1:%u\nexport E2B_SANDBOX_URL=http://127.0.0.1:%u\n"
           "export E2B_DOMAIN=localhost:%u\nexport E2B_API_KEY=%s\n",
           port, port, port, key_get());
    if (fflush(stdout) != 0)
        return error_errno(error, "cannot write the output");
    return true;
}

static bool server_run(guint16 port, GError **error) {
    Isolation unused;
    if (isolation && !isolation_parse(isolation, &unused, error))
        return false;
    create_configure(template, isolation);
    if (!create_check(error) || !listeners_open(&port, error) || !key_note_port(port, error))
        return false;
    /* Each command takes four. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    (void)signal(SIGPIPE, SIG_IGN);
    bus_share();
    boxes_watch();
    print_message("serving on http://127.0.0.1:%u; in a program's shell, run: eval \"$(sandboxctl serve --env)\"",
                  port);
    for (;;)
        g_main_context_iteration(NULL, true);
}

static bool arguments_run(int argc, char **argv, GError **error) {
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_add_main_entries(context, options, NULL);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    guint64 port = SERVE_PORT;
    if (port_text && !text_to_number(port_text, G_MAXUINT16, &port))
        return error_set(error, ERROR_INVALID, "--port takes a number up to 65535, or 0 for any free port");
    if (!key_load(error))
        return false;
    return (prints_env ? env_print : server_run)((guint16)port, error);
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (arguments_run(argc, argv, &error))
        return EXIT_SUCCESS;
    print_message("%s", error->message);
    return STATUS_FAILURE;
}
