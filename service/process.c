#include "service/process.h"

#include "common/path.h"
#include "common/text.h"
#include "service/audit.h"
#include "service/lifecycle.h"
#include "service/link.h"
#include "service/network.h"
#include "units/systemd.h"

#include <signal.h>
#include <sys/pidfd.h>

#define NOTES_LIMIT 32
#define REPORT_PATIENCE (10 * SECONDS)
#define EXIT_PATIENCE (2 * SECONDS)
#define COMMAND_TEXT_LIMIT 16384
#define TIMEOUT_LIMIT ((guint64)1 << 53)

#define TERMINAL_AND_LOCALE                                                                                            \
    STRV("TERM=", "COLORTERM=", "NO_COLOR=", "LANG=", "LANGUAGE=", "LC_ALL=", "LC_CTYPE=", "LC_COLLATE=",              \
         "LC_MESSAGES=", "LC_MONETARY=", "LC_NUMERIC=", "LC_TIME=", "LC_PAPER=", "LC_NAME=", "LC_ADDRESS=",            \
         "LC_TELEPHONE=", "LC_MEASUREMENT=", "LC_IDENTIFICATION=", "TZ=")
#define EXIT_REASONS STRV("exited", "signal", "timeout", "hangup")

typedef struct {
    guint64 id;
    char *command;
    GPtrArray *notes;
    bool more_notes;
} Process;

static FiberCond exits;

static void process_free(Process *process) {
    g_free(process->command);
    g_ptr_array_unref(process->notes);
    g_free(process);
}

GHashTable *process_table_new(void) {
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)process_free);
}

static void process_add(Sandbox *sandbox, GVariant *about) {
    Process *process = g_new0(Process, 1);
    process->id = dict_number(about, "id");
    process->command =
        g_strndup(dict_string(about, "command") ? dict_string(about, "command") : "", COMMAND_TEXT_LIMIT);
    process->notes = list_new();
    g_hash_table_replace(sandbox->processes, &process->id, process);
}

void processes_adopt(Sandbox *sandbox, GVariant *hello) {
    g_autoptr(GPtrArray) commands = dict_children(hello, "commands");
    sandbox->last_process = MAX(sandbox->last_process, dict_number(hello, "last-id"));
    g_hash_table_remove_all(sandbox->processes);
    for (unsigned i = 0; i < commands->len; i++)
        process_add(sandbox, commands->pdata[i]);
}

void processes_note(Sandbox *sandbox, const char *line) {
    g_autoptr(GList) all = g_hash_table_get_values(sandbox->processes);
    for (GList *link = all; link; link = link->next) {
        Process *process = link->data;
        if (process->notes->len < NOTES_LIMIT)
            list_add_unique(process->notes, line);
        else
            process->more_notes = process->more_notes || !list_has(process->notes, line);
    }
}

static GPtrArray *environment_build(GVariant *plan, GVariant *options, GError **error) {
    g_auto(GStrv) callers = dict_strings(options, "caller-env");
    g_auto(GStrv) planned = dict_strings(plan, "env");
    g_auto(GStrv) given = dict_strings(options, "env");
    g_autoptr(GPtrArray) env = list_new();
    if (!assignments_check((const char *const *)given, error))
        return NULL;
    for (char **assignment = callers; *assignment; assignment++)
        for (const char *const *prefix = TERMINAL_AND_LOCALE; *prefix; prefix++)
            if (g_str_has_prefix(*assignment, *prefix))
                assignments_set(env, *assignment);
    for (char **assignment = planned; *assignment; assignment++)
        assignments_set(env, *assignment);
    for (char **assignment = given; *assignment; assignment++)
        assignments_set(env, *assignment);
    return g_steal_pointer(&env);
}

static char *cwd_choose(const Sandbox *sandbox, GVariant *options) {
    const char *directory = dict_string(options, "directory");
    const char *cwd = dict_string(options, "cwd");
    const char *base = path_is_clean(directory) && path_within(directory, sandbox_workspace(sandbox))
                           ? directory
                           : sandbox_workspace(sandbox);
    return cwd && cwd[0] == '/' ? g_strdup(cwd) : g_build_filename(base, cwd, NULL);
}

static GVariant *request_build(Sandbox *sandbox, const char *const *argv, GVariant *options, GError **error) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) env = environment_build(plan, options, error);
    g_auto(GStrv) terminal = dict_strings(options, "terminal");
    if (!env)
        return NULL;
    for (char **stream = terminal; *stream; stream++) {
        if (!g_strv_contains(STRV("stdin", "stdout", "stderr"), *stream) ||
            !g_strv_contains((const char *const *)terminal, "stdout")) {
            error_format(error, ERROR_INVALID, "option 'terminal' lists stdout, and may add stdin and stderr");
            return NULL;
        }
    }
    const char *shell[] = {g_environ_getenv((char **)list_strv(env), "SHELL"), NULL};
    argv = argv[0] ? argv : shell[0] ? shell : STRV("/bin/sh");
    g_autofree char *cwd = cwd_choose(sandbox, options);
    g_autofree char *whole = text_command(argv);
    g_autofree char *command = g_strndup(whole, COMMAND_TEXT_LIMIT);
    guint64 id = ++sandbox->last_process;
    guint64 timeout = dict_number(options, "timeout");
    return g_variant_ref_sink(dict_new(
        "id", value_number(id), "about", dict_new("id", value_number(id), "command", value_text(command), NULL), //
        "argv", value_bytes_list(argv), "env", value_bytes_list(list_strv(env)), "cwd", value_bytes(cwd),        //
        "umask", value_number(dict_has(options, "umask") ? dict_number(options, "umask") & 0777 : 022),          //
        "timeout", timeout > 0 && timeout < TIMEOUT_LIMIT ? value_number(timeout) : NULL,                        //
        "terminal", value_texts((const char *const *)terminal), "rows", value_number(dict_number(options, "rows")),
        "columns", value_number(dict_number(options, "columns")), NULL));
}

/* The kernel translates the sender's PID into our namespace; nothing that the sandbox says is involved. */
static pid_t report_receive(int socket) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    char byte = 0;
    struct ucred sender = {0};
    struct msghdr packet = {.msg_iov = &(struct iovec){&byte, 1},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    if (fiber_wait_fd(socket, POLLIN, deadline_in(REPORT_PATIENCE)) &&
        recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1 && control.header.cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, control.space + CMSG_LEN(0), sizeof sender);
    return sender.pid;
}

/* systemd takes a bare PID. Init keeps the child unreaped meanwhile, and the pidfd shows it to be the same process
 * before and after. */
static pid_t child_place(Sandbox *sandbox, Link *init, int report, GVariant *request, GError **error) {
    g_autofree char *scope = unit_scope_name(&sandbox->units, dict_number(request, "id"));
    g_auto(GStrv) terminal = dict_strings(request, "terminal");
    pid_t pid = report_receive(report);
    auto_fd int pidfd = pid > 0 ? pidfd_open(pid, 0) : -1;
    if (pidfd >= 0 && link_check_process(init, pidfd, pid, sandbox->owner, sandbox->units.service)) {
        if (!units_start_scope(&sandbox->units, scope, pid, terminal[0] != NULL, error)) {
            g_prefix_error(error, "the command's scope: ");
            return 0;
        }
        if (link_check_process(init, pidfd, pid, sandbox->owner, scope))
            return pid;
    }
    error_format(error, ERROR_FAILED, "the command's process was killed before it could run");
    return 0;
}

static Wire *child_fork(Link *init, GVariant *request, int *report, GError **error) {
    g_auto(Fds) fds = {0};
    int ends[2];
    int on = 1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_format_errno(error, "cannot open a socket");
        return NULL;
    }
    *report = ends[0];
    setsockopt(*report, SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
    return link_call(init, "exec", dict_with(request, "report", fds_give(&fds, &ends[1]), NULL), &fds, error);
}

GVariant *process_exec(Sandbox *sandbox, const Caller *caller, const char *const *argv, GVariant *options, Fds *fds,
                       GError **error) {
    /* With the lock held, no stop can come between the fork and the scope. */
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(GVariant) request =
        sandbox_start_locked(sandbox, caller, -1, error) ? request_build(sandbox, argv, options, error) : NULL;
    if (!request)
        return NULL;
    auto_fd int report = -1;
    g_autoptr(Link) init = link_ref(sandbox->init);
    g_autoptr(Wire) reply = child_fork(init, request, &report, error);
    if (!reply)
        return NULL;
    guint64 id = dict_number(request, "id");
    pid_t pid = child_place(sandbox, init, report, request, error);
    if (pid > 0) {
        g_autoptr(GVariant) about = dict_child(request, "about");
        const char *command = dict_string(about, "command");
        process_add(sandbox, about);
        audit(sandbox, EVENT_EXEC,
              dict_new("process", value_number(id), "pid", value_number((guint64)pid), "command", value_text(command),
                       "cwd", value_bytes(dict_string(request, "cwd")), "caller-uid", value_number(caller->uid), NULL),
              "running %s", command);
    }
    link_send(init, "release", dict_new("id", value_number(id), "run", value_flag(pid > 0), NULL), NULL);
    if (pid <= 0)
        return NULL;
    int ends[] = {wire_take_fd(reply, "stdin"), wire_take_fd(reply, "stdout"), wire_take_fd(reply, "stderr"),
                  wire_take_fd(reply, "control")};
    return dict_new("id", value_number(id), "stdin", fds_give(fds, &ends[0]), "stdout", fds_give(fds, &ends[1]),
                    "stderr", fds_give(fds, &ends[2]), "control", fds_give(fds, &ends[3]), NULL);
}

static void exit_audit(Sandbox *sandbox, const Process *process, guint64 status, const char *reason) {
    audit(sandbox, EVENT_EXIT,
          dict_new("process", value_number(process->id), "command", value_text(process->command), "exit-status",
                   value_number(status), "reason", value_text(reason), NULL),
          "exit status %u (%s) from %s", (unsigned)status, reason, process->command);
}

typedef struct {
    Link *init;
    char *doomed_scope;
    GVariant *answer;
} Acknowledgement;

static void acknowledge_main(void *data) {
    g_autofree Acknowledgement *acknowledgement = data;
    /* Init could signal only the process group. The scope also has what left that. */
    if (acknowledgement->doomed_scope)
        systemd_kill(acknowledgement->doomed_scope, SIGKILL);
    link_send(acknowledgement->init, "acknowledge", acknowledgement->answer, NULL);
    link_unref(acknowledgement->init);
    g_free(acknowledgement->doomed_scope);
}

void process_exited(Sandbox *sandbox, GVariant *report) {
    guint64 id = dict_number(report, "id");
    const char *reason = dict_string(report, "reason");
    Process *process = g_hash_table_lookup(sandbox->processes, &id);
    if (!process || !reason || !g_strv_contains(EXIT_REASONS, reason))
        return;
    network_drain(sandbox);
    exit_audit(sandbox, process, dict_number(report, "status") & 0xff, reason);
    g_autoptr(GString) notes = g_string_new(NULL);
    for (unsigned i = 0; i < process->notes->len; i++)
        g_string_append_printf(notes, "%s\n", (const char *)process->notes->pdata[i]);
    g_string_append(notes, process->more_notes ? "more\n" : "");
    bool doomed = str_equal(reason, "timeout") || str_equal(reason, "hangup");
    Acknowledgement acknowledgement = {link_ref(sandbox->init), doomed ? unit_scope_name(&sandbox->units, id) : NULL,
                                       dict_new("id", value_number(id), "notes", value_text(notes->str), NULL)};
    fiber_spawn(acknowledge_main, g_memdup2(&acknowledgement, sizeof acknowledgement));
    g_hash_table_remove(sandbox->processes, &id);
    fiber_cond_broadcast(&exits);
}

void processes_await(Sandbox *sandbox) {
    gint64 deadline = deadline_in(EXIT_PATIENCE);
    while (g_hash_table_size(sandbox->processes) > 0 && sandbox->init && link_is_open(sandbox->init) &&
           fiber_cond_wait(&exits, deadline))
        continue;
}

void processes_abandon(Sandbox *sandbox) {
    g_autoptr(GList) all = g_hash_table_get_values(sandbox->processes);
    for (GList *link = all; link; link = link->next)
        exit_audit(sandbox, link->data, STATUS_SIGNAL + SIGKILL, "signal");
    g_hash_table_remove_all(sandbox->processes);
}
