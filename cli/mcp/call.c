#include "cli/mcp/call.h"

#include "common/client/daemon.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define REPORT_FD 3
#define REPORT_LIMIT (16 << 20)
#define NOTES_LIMIT (1 << 20)

/* A command would resume the sandbox, and so overrule the person or the disk limit that paused it. */
static bool pause_check(GVariant *sandbox, GError **error) {
    g_autoptr(GVariant) now = sandbox_call(sandbox, "Describe", NULL, NULL, NULL, error);
    if (!now)
        return false;
    if (!str_equal(dict_string(now, "state"), "paused") || str_equal(dict_string(now, "paused-by"), "idle"))
        return true;
    return error_set(error, ERROR_CONFLICT, "the sandbox is paused: ask the user to run `sandboxctl resume %s`",
                     dict_string(now, "name"));
}

static GVariant *notes_collect(void) {
    g_autoptr(GString) printed =
        lseek(STDERR_FILENO, 0, SEEK_SET) == 0 ? fd_read_all(STDERR_FILENO, NOTES_LIMIT) : NULL;
    g_auto(GStrv) lines = g_strsplit(printed ? g_strchomp(printed->str) : "", "\n", -1);
    g_autoptr(GPtrArray) notes = list_new();
    for (char **line = lines; *line; line++)
        list_add(notes, *line + (g_str_has_prefix(*line, "sandboxctl: ") ? strlen("sandboxctl: ") : 0));
    return notes->len > 0 ? value_texts(list_strv(notes)) : NULL;
}

static bool child_run(const Tool *tool, GVariant *sandbox, GVariant *arguments) {
    g_autoptr(GError) error = NULL;
    GVariant *result = pause_check(sandbox, &error) ? tool->run(sandbox, arguments, &error) : NULL;
    g_autoptr(GVariant) plain = g_variant_ref_sink(
        result ? result : dict_new("error", value_text(error ? error->message : "sandboxd gave no result"), NULL));
    GVariant *notes = notes_collect();
    g_autoptr(GVariant) report = g_variant_ref_sink(notes ? dict_with(plain, "notes", notes, NULL) : plain);
    return fd_write_all(REPORT_FD, g_variant_get_data(report), g_variant_get_size(report));
}

/* It ends with the server, and holds none of the protocol's descriptors. */
static bool child_detach(pid_t server, int report) {
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == server && dup2(report, REPORT_FD) >= 0 &&
           close_range(REPORT_FD + 1, ~0U, 0) == 0 && dup2(memfd_create("notes", 0), STDERR_FILENO) >= 0 &&
           dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0;
}

Call *call_start(const Tool *tool, json_object *id, Era era, GVariant *sandbox, GVariant *arguments, GError **error) {
    int ends[2] = {-1, -1};
    pid_t server = getpid();
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    if (pid == 0)
        _exit(child_detach(server, theirs) && child_run(tool, sandbox, arguments) ? EXIT_SUCCESS : STATUS_FAILURE);
    if (pid < 0) {
        error_format_errno(error, "cannot start a process for the call");
        return NULL;
    }
    return g_memdup2(&(Call){tool, json_object_get(id), era, pid, fd_steal(&ours)}, sizeof(Call));
}

GVariant *call_finish(Call *call) {
    GString *report = fd_read_all(call->report, REPORT_LIMIT);
    g_autoptr(GBytes) bytes = report ? g_string_free_to_bytes(report) : NULL;
    int status = -1;
    fd_close(&call->report);
    waitpid(call->pid, &status, 0);
    call->pid = 0;
    return g_variant_ref_sink(bytes && status == 0
                                  ? g_variant_new_from_bytes(G_VARIANT_TYPE_VARDICT, bytes, false)
                                  : dict_new("error", value_text("the call ended without a result"), NULL));
}

void call_cancel(Call *call) {
    g_clear_pointer(&call->id, json_object_put);
    /* The daemon would make the fork anyway, and it has to count towards the limit. */
    if (call->tool->effect != EFFECT_FORKS)
        kill(call->pid, SIGKILL);
}

void call_free(Call *call) {
    if (call->pid > 0 && kill(call->pid, SIGKILL) == 0)
        waitpid(call->pid, NULL, 0);
    fd_close(&call->report);
    json_object_put(call->id);
    g_free(call);
}
