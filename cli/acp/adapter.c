#include "cli/acp/adapter.h"

#include "cli/notes.h"
#include "cli/session.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/protocol/exit-line.h"

#include <sys/stat.h>

#define CONTROL_LIMIT 65536
#define NOTES_LIMIT 1024
/* While it leaves this much unread, we take no more requests from it. */
#define UNSENT_LIMIT ((size_t)64 << 20)

static bool adapter_run(Adapter *adapter, const RpcRole *role, void *data, GError **error) {
    const Launch *launch = adapter->launch;
    mode_t mask = umask(0);
    umask(mask);
    g_auto(Fds) fds = {0};
    GVariant *options = dict_new("env", value_bytes_list(list_strv(launch->env)), "directory", value_directory(),
                                 "caller-env", value_environment(), "umask", value_number(mask), NULL);
    g_autoptr(GVariant) process =
        sandbox_call(launch->sandbox, "Exec", value_bytes_list(list_strv(launch->argv)), options, &fds, error);
    if (!process)
        return false;
    rpc_init(&adapter->rpc, fds_take(&fds, process, "stdout"), fds_take(&fds, process, "stdin"), role, data);
    adapter->errors = fds_take(&fds, process, "stderr");
    adapter->control = fds_take(&fds, process, "control");
    return true;
}

static bool adapter_set_up(Adapter *adapter, GError **error) {
    Launch *launch = adapter->launch;
    if (!launch_set_up(launch, error))
        return false;
    adapter->sign_in = sign_in_start(&launch->agent, launch->sandbox, launch->untrusted, launch->env, error);
    return adapter->sign_in != NULL;
}

Adapter *adapter_start(const Arguments *arguments, bool bare, const RpcRole *role, void *data, GError **error) {
    g_autoptr(Adapter) adapter = g_new(Adapter, 1);
    *adapter = (Adapter){launch_new(arguments, true, error), .errors = -1,        .control = -1,
                         .heard = g_string_new(NULL),        .notes = list_new(), .status = -1};
    if (!adapter->launch)
        return NULL;
    bool is_set_up = bare ? launch_set_up_bare(adapter->launch, error) : adapter_set_up(adapter, error);
    if (!is_set_up || !adapter_run(adapter, role, data, error))
        return NULL;
    return g_steal_pointer(&adapter);
}

void adapter_free(Adapter *adapter) {
    if (adapter->rpc.role)
        rpc_clear(&adapter->rpc);
    fd_close(&adapter->errors);
    fd_close(&adapter->control);
    g_clear_pointer(&adapter->sign_in, sign_in_end);
    g_clear_pointer(&adapter->launch, launch_free);
    g_string_free(adapter->heard, true);
    g_ptr_array_unref(adapter->notes);
    g_free(adapter);
}

void adapter_watch(const Adapter *adapter, struct pollfd fds[ADAPTER_FDS]) {
    const Rpc *rpc = &adapter->rpc;
    fds[ADAPTER_READ] = (struct pollfd){rpc->unsent->len < UNSENT_LIMIT ? rpc->input : -1, POLLIN};
    fds[ADAPTER_WRITE] = (struct pollfd){rpc->unsent->len > 0 ? rpc->output : -1, POLLOUT};
    fds[ADAPTER_ERRORS] = (struct pollfd){adapter->errors, POLLIN};
    fds[ADAPTER_CONTROL] = (struct pollfd){adapter->control, POLLIN};
    fds[ADAPTER_BROWSER] = (struct pollfd){session_aside ? session_aside->fd : -1, POLLIN};
}

/* An editor may show its log on a terminal, or read it along with stdout, so no line stays as the agent wrote it. */
static bool errors_relay(const Adapter *adapter) {
    char chunk[16384];
    ssize_t size = read(adapter->errors, chunk, sizeof chunk - 1);
    chunk[MAX(size, 0)] = '\0';
    g_auto(GStrv) lines = g_strsplit(chunk, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *shown = text_escape(*line);
        if (*shown)
            (void)fprintf(stderr, "%s: %s\n", adapter->launch->agent.name, shown);
    }
    return size > 0;
}

static void line_handle(Adapter *adapter, const char *line) {
    ExitLine ending;
    if (exit_line_parse(line, &ending)) {
        adapter->status = ending.status;
    } else if (g_str_has_prefix(line, "waiting ")) {
        adapter->has_news = true;
        note_print_now(line, false);
    } else if (g_str_has_prefix(line, "limit ")) {
        note_print_now(line, false);
    } else if (!str_equal(line, "suspended") && adapter->notes->len < NOTES_LIMIT) {
        list_add(adapter->notes, line);
    }
}

static bool control_read(Adapter *adapter) {
    GString *heard = adapter->heard;
    char chunk[4096];
    ssize_t size = read(adapter->control, chunk, sizeof chunk);
    g_string_append_len(heard, chunk, MAX(size, 0));
    for (char *end; (end = memchr(heard->str, '\n', heard->len));) {
        *end = '\0';
        line_handle(adapter, heard->str);
        g_string_erase(heard, 0, end + 1 - heard->str);
    }
    return size > 0 && heard->len <= CONTROL_LIMIT;
}

void adapter_attend(Adapter *adapter, const struct pollfd fds[ADAPTER_FDS]) {
    if (fds[ADAPTER_WRITE].revents)
        rpc_flush(&adapter->rpc);
    if (fds[ADAPTER_READ].revents && !rpc_read(&adapter->rpc))
        fd_close(&adapter->rpc.input);
    if (fds[ADAPTER_ERRORS].revents && !errors_relay(adapter))
        fd_close(&adapter->errors);
    if (fds[ADAPTER_CONTROL].revents && !control_read(adapter))
        fd_close(&adapter->control);
    if (fds[ADAPTER_BROWSER].revents && !session_aside->attend(session_aside))
        session_aside = NULL;
}

bool adapter_has_ended(const Adapter *adapter) {
    return adapter->control < 0 && adapter->errors < 0 && adapter->rpc.input < 0;
}
