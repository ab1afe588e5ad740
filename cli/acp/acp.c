#include "cli/acp/acp.h"

#include "cli/acp/from-editor.h"
#include "cli/notes.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#include <signal.h>

/* For the adapter to save its sessions, once the editor has closed our stdin. */
#define GRACE (10 * SECONDS)

enum {
    EDITOR_READ = ADAPTER_FDS,
    EDITOR_WRITE,
    RELAY_FDS
};

typedef struct {
    Rpc *editor;
    const char *reason;
    bool is_told;
} Refusal;

static void refusal_tell(void *data, const char *method, json_object *id, json_object *params) {
    Refusal *refusal = data;
    if (id)
        rpc_refuse(refusal->editor, id, RPC_INTERNAL_ERROR, refusal->reason);
    refusal->is_told = refusal->is_told || id;
}

/* An editor shows the answer to its first request, where it would hide stderr in a log. */
static void failure_tell(Rpc *editor, const char *reason) {
    static const RpcRole role = {refusal_tell, NULL, ACP_MESSAGE_MIB};
    Refusal refusal = {editor, reason};
    editor->role = &role;
    editor->data = &refusal;
    while (!isatty(STDIN_FILENO) && !refusal.is_told &&
           poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, GRACE / MSEC) > 0 && rpc_read(editor))
        continue;
    editor->data = NULL;
}

static void calls_abandon(Relay *relay, GPtrArray *calls, const char *reason) {
    for (unsigned i = 0; i < calls->len; i++)
        if (((Call *)calls->pdata[i])->id)
            rpc_refuse(&relay->editor, ((Call *)calls->pdata[i])->id, RPC_INTERNAL_ERROR, reason);
}

static int relay_finish(Relay *relay, bool was_expected) {
    const Adapter *adapter = relay->adapter;
    const char *title = agent_title(&adapter->launch->agent);
    g_autofree char *reason =
        adapter->status < 0
            ? g_strdup_printf("%s was stopped: start it again", title)
            : g_strdup_printf("%s exited with status %d: the editor's log has its output", title, adapter->status);
    calls_abandon(relay, relay->to_agent, reason);
    calls_abandon(relay, relay->held, reason);
    if (relay->has_project)
        notes_print(adapter->notes, adapter->launch->sandbox, 0);
    if (!was_expected)
        print_message("%s", reason);
    if (!was_expected && !relay->greeting)
        failure_tell(&relay->editor, reason);
    if (adapter->status >= 0)
        return adapter->status;
    return was_expected ? EXIT_SUCCESS : STATUS_FAILURE;
}

static void relay_catch_up(Relay *relay) {
    editor_release_held(relay);
    if (relay->has_project && (relay->adapter->has_news || deadline_passed(relay->prompts.check_at)))
        prompts_check(&relay->prompts, relay->adapter->launch->sandbox);
    relay->adapter->has_news = false;
    daemon_disconnect();
}

static int relay_run(Relay *relay) {
    gint64 leave_at = DEADLINE_NEVER;
    while (!adapter_has_ended(relay->adapter) && relay->editor.output >= 0 && !deadline_passed(leave_at)) {
        bool is_reading = leave_at == DEADLINE_NEVER;
        relay_catch_up(relay);
        if (!is_reading && relay->held->len == 0 && relay->adapter->rpc.unsent->len == 0)
            fd_close(&relay->adapter->rpc.output);
        struct pollfd fds[RELAY_FDS] = {
            [EDITOR_READ] = {is_reading ? STDIN_FILENO : -1, POLLIN}, [EDITOR_WRITE] = {relay->editor.output}};
        adapter_watch(relay->adapter, fds);
        gint64 check_at = relay->has_project ? relay->prompts.check_at : DEADLINE_NEVER;
        if (poll(fds, RELAY_FDS, deadline_timeout(MIN(leave_at, check_at))) < 0)
            continue;
        adapter_attend(relay->adapter, fds);
        /* This comes last, since it may replace the adapter. */
        if (fds[EDITOR_READ].revents && !rpc_read(&relay->editor))
            leave_at = deadline_in(GRACE);
        if (fds[EDITOR_WRITE].revents)
            fd_close(&relay->editor.output);
    }
    return relay_finish(relay, leave_at != DEADLINE_NEVER || relay->editor.output < 0);
}

int verb_acp(const Arguments *arguments, GError **error) {
    g_auto(Relay) relay;
    relay_init(&relay, arguments);
    (void)signal(SIGPIPE, SIG_IGN);
    if (!rpc_open(&relay.editor, &EDITOR_ROLE, &relay, error))
        return STATUS_FAILURE;
    if (editor_prepare(&relay, error))
        return relay_run(&relay);
    failure_tell(&relay.editor, (*error)->message);
    return STATUS_FAILURE;
}
