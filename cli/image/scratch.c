#include "cli/image/scratch.h"

#include "cli/agent/host.h"
#include "common/client/daemon.h"

#include <ftw.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define OPEN_FOLDERS 16
#define SWEEPS 10

static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
static char *folder;
/* The sweeper deletes the folder once nothing holds the leash, so also after a SIGKILL. */
static pid_t sweeper;
static int leash = -1;
static volatile sig_atomic_t program;
static GPtrArray *projects;

static int node_remove(const char *path, const struct stat *st, int type, struct FTW *place) {
    (void)remove(path);
    return 0;
}

static G_NORETURN void sweeper_main(int watched) {
    setsid();
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        (void)signal(endings[i], SIG_IGN);
    dup2(watched, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    /* After a SIGKILL, the program that fills it dies a moment later than we are told. */
    for (int tries = SWEEPS; tries > 0; tries--) {
        scratch_remove_part(folder);
        if (access(folder, F_OK) < 0)
            break;
        g_usleep(100 * MSEC);
    }
    _exit(EXIT_SUCCESS);
}

void scratch_remove(void) {
    if (program > 0 && kill(program, SIGKILL) == 0)
        waitpid(program, NULL, 0);
    if (sweeper > 0 && close(leash) == 0)
        waitpid(sweeper, NULL, 0);
    program = sweeper = 0;
}

static void on_ending(int number) {
    scratch_remove();
    (void)raise(number);
}

const char *scratch_make(GError **error) {
    if (sweeper > 0)
        return folder;
    const char *base = g_getenv("TMPDIR") && *g_getenv("TMPDIR") ? g_getenv("TMPDIR") : "/var/tmp";
    g_autofree char *absolute = g_canonicalize_filename(base, NULL);
    int ends[2];
    g_free(folder);
    folder = g_build_filename(absolute, "sandboxctl-XXXXXX", NULL);
    if (pipe2(ends, O_CLOEXEC) < 0 || !g_mkdtemp(folder) || (sweeper = fork()) < 0) {
        error_format_errno(error, "cannot make a temporary folder in %s", base);
        return NULL;
    }
    if (sweeper == 0)
        sweeper_main(ends[0]);
    close(ends[0]);
    leash = ends[1];
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        if (signal(endings[i], SIG_IGN) != SIG_IGN)
            sigaction(endings[i], &(struct sigaction){.sa_handler = on_ending, .sa_flags = SA_RESETHAND}, NULL);
    return folder;
}

char *scratch_subfolder(GError **error) {
    g_autofree char *path = scratch_make(error) ? g_build_filename(folder, "XXXXXX", NULL) : NULL;
    if (path && !g_mkdtemp(path)) {
        error_format_errno(error, "cannot make a temporary folder in %s", folder);
        return NULL;
    }
    return g_steal_pointer(&path);
}

void scratch_remove_part(const char *path) {
    nftw(path, node_remove, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void scratch_distrust(const char *path) {
    projects = projects ? projects : list_new();
    host_distrust(projects, path);
}

/* skopeo and tar look for further programs in PATH. */
static GStrv environment_get(GError **error) {
    static GStrv environment;
    g_autoptr(GPtrArray) untrusted = environment ? NULL : host_list_writable(error);
    if (!untrusted)
        return environment;
    /* A download can take long, and a user has only so many connections. */
    daemon_disconnect();
    for (unsigned i = 0; projects && i < projects->len; i++)
        list_add(untrusted, projects->pdata[i]);
    environment = host_environment(untrusted);
    return environment;
}

static void program_prepare(void *unused) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static bool program_start(const char *const *argv, int output, GError **error) {
    GStrv base = environment_get(error);
    if (!base)
        return false;
    g_auto(GStrv) env = g_environ_setenv(g_strdupv(base), "TMPDIR", folder, true);
    GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH_FROM_ENVP;
    GPid pid = 0;
    if (!g_spawn_async_with_fds(NULL, (char **)argv, env, flags, program_prepare, NULL, &pid, -1, output, -1, error))
        return false;
    program = pid;
    return true;
}

static bool program_await(const char *name, GError **error) {
    int status = 0;
    waitpid(program, &status, 0);
    program = 0;
    if (status != 0)
        return error_set(error, ERROR_FAILED, "%s failed", name);
    return true;
}

bool scratch_run(const char *const *argv, int output, GError **error) {
    return program_start(argv, output, error) && program_await(argv[0], error);
}

GString *scratch_capture(const char *const *argv, size_t limit, GError **error) {
    int ends[2];
    if (!g_unix_open_pipe(ends, FD_CLOEXEC, error))
        return NULL;
    auto_fd int input = ends[0];
    bool started = program_start(argv, ends[1], error);
    close(ends[1]);
    if (!started)
        return NULL;
    g_autoptr(GString) text = fd_read_all(input, limit);
    if (text)
        return program_await(argv[0], error) ? g_steal_pointer(&text) : NULL;
    error_format_errno(error, "cannot read the output of %s", argv[0]);
    kill(program, SIGKILL);
    program_await(argv[0], NULL);
    return NULL;
}
