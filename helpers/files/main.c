/* sandbox-files: reads, writes, copies, watches and archives files. It never sets a locale, so names stay bytes. */
#include "common/base/text.h"
#include "common/protocol/progress.h"
#include "common/protocol/wire.h"
#include "helpers/files/entries.h"
#include "helpers/files/files.h"
#include "helpers/files/single.h"
#include "helpers/files/sshd.h"
#include "helpers/files/stream.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static GVariant *archive_job_run(const char *job, const char *source, int mount, const char *target, GError **error) {
    guint64 size = 0;
    if (!source || !target)
        error_format(error, ERROR_INVALID, "'%s' needs a source and a target", job);
    else if (str_equal(job, "archive"))
        return job_archive(source, mount, target, &size, error) ? dict_new("size", value_number(size), NULL) : NULL;
    else if (str_equal(job, "restore"))
        return job_restore(source, target, error) ? dict_new(NULL) : NULL;
    else
        error_format(error, ERROR_UNSUPPORTED, "sandbox-files cannot do '%s'", job);
    return NULL;
}

static bool daemon_serve(Wire *request) {
    g_autoptr(GError) error = NULL;
    (void)signal(SIGPIPE, SIG_IGN);
    /* We run in a scope of our own, and the next daemon must find nothing writing. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&(struct pollfd){.fd = DAEMON_FD}, 1, 0) != 0)
        return false;
    progress_connect(DAEMON_FD);
    keeps_overlay_marks = dict_flag(request->body, "layer");
    GVariant *result = archive_job_run(request->type, dict_string(request->body, "source"),
                                       wire_take_fd(request, "mount"), dict_string(request->body, "target"), &error);
    return result ? wire_send(DAEMON_FD, "reply", 0, result, NULL) : wire_send_error(DAEMON_FD, 0, error);
}

/* No shell has seen a path that is meant for a sandbox. */
static char *home_expand(const char *path) {
    bool at_home = str_equal(path, "~") || g_str_has_prefix(path, "~/");
    return at_home ? g_strconcat(g_get_home_dir(), path + 1, NULL) : g_strdup(path);
}

static bool move_run(const char *path, const char *new_path, GError **error) {
    g_autofree char *expanded = home_expand(new_path);
    return job_move(path, expanded, error);
}

/* A job whose exit status is an errno. It has one of the two functions. */
typedef struct {
    const char *name;
    bool (*run)(const char *path, GError **error);
    bool (*run_with)(const char *path, const char *argument, GError **error);
} ErrnoJob;

static const ErrnoJob errno_jobs[] = {
    {"cat", .run = job_cat},         {"replace", .run_with = job_replace},
    {"stat", .run = job_stat},       {"find", .run_with = job_find},
    {"mkdir", .run = job_mkdir},     {"move", .run_with = move_run},
    {"remove", .run = job_remove},   {"remove-tree", .run = job_remove_tree},
    {"watch", .run = job_watch},     {"events", .run_with = job_events},
    {"store", .run = job_store},     {"describe", .run_with = job_describe},
    {"connect", .run = job_connect},
};

static const ErrnoJob *errno_job_find(int argc, char **argv) {
    for (const ErrnoJob *job = errno_jobs; job < errno_jobs + G_N_ELEMENTS(errno_jobs); job++)
        if (argc == (job->run ? 3 : 4) && str_equal(argv[1], job->name))
            return job;
    return NULL;
}

static int errno_job_run(const ErrnoJob *job, char **argv, GError **error) {
    g_autofree char *path = home_expand(argv[2]);
    bool ok = job->run ? job->run(path, error) : job->run_with(path, argv[3], error);
    return ok ? EXIT_SUCCESS : failure_status(*error);
}

static bool command_run(int argc, char **argv, GError **error) {
    g_autofree char *path = argc > 2 ? home_expand(argv[2]) : NULL;
    if (argc == 3 && str_equal(argv[1], "sshd"))
        return job_sshd(argv[2], error);
    if (argc == 2 && str_equal(argv[1], "furnish"))
        return job_furnish(error);
    if (argc == 2 && str_equal(argv[1], "paste"))
        return job_paste(error);
    if (argc == 3 && str_equal(argv[1], "browser"))
        return job_browser(argv[2], error);
    if (argc == 4 && str_equal(argv[1], "browse"))
        return job_browse(argv[2], argv[3], error);
    if (argc != 4)
        return error_set(error, ERROR_INVALID, "sandbox-files is started by sandboxd; see sandboxctl --help");
    if (str_equal(argv[1], "pack"))
        return job_pack(path, argv[3], error);
    if (str_equal(argv[1], "unpack"))
        return job_unpack(path, argv[3], error);
    if (str_equal(argv[1], "read"))
        return job_read(path, argv[3], error);
    if (str_equal(argv[1], "write"))
        return job_write(path, argv[3], error);
    if (str_equal(argv[1], "list"))
        return job_list(path, argv[3], error);
    g_autoptr(GVariant) result = archive_job_run(argv[1], argv[2], -1, argv[3], error);
    return result != NULL;
}

static int job_dispatch(int argc, char **argv, GError **error) {
    const ErrnoJob *job = errno_job_find(argc, argv);
    if (job)
        return errno_job_run(job, argv, error);
    if (argc == 3 && str_equal(argv[1], "service"))
        return job_service(argv[2]);
    if (argc >= 2 && str_equal(argv[1], "clipboard"))
        return job_clipboard(argv + 2);
    g_autoptr(Wire) request = argc == 1 ? wire_receive(DAEMON_FD) : NULL;
    bool ok = request ? daemon_serve(request) : command_run(argc, argv, error);
    return ok ? EXIT_SUCCESS : STATUS_FAILURE;
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    umask(077);
    int status = job_dispatch(argc, argv, &error);
    if (error) {
        g_autofree char *shown = text_escape(error->message);
        (void)fprintf(stderr, "%s\n", shown);
    }
    (void)fflush(stdout);
    /* Exit handlers may expect to trace this process, which a sandbox need not allow. */
    _exit(status);
}
