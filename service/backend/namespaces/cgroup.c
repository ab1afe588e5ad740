#include "service/backend/namespaces/cgroup.h"

#include "service/backend/link.h"

#include <sys/stat.h>

#define FILE_LIMIT ((size_t)1 << 20)
#define FREEZE_PATIENCE (10 * SECONDS)
#define COUNTED_PROCESSES_LIMIT 256

static const struct {
    Setting setting;
    const char *controller;
    const char *file;
} controlled[] = {
    {SETTING_MEMORY, "memory", "memory.max"}, {SETTING_CPUS, "cpu", "cpu.max"}, {SETTING_TASKS, "pids", "pids.max"}};

static GString *group_read(const Sandbox *sandbox, const char *file) {
    g_autofree char *path = init_of(sandbox) ? link_cgroup_file(init_of(sandbox), file) : NULL;
    errno = ENOENT;
    return path ? file_read(AT_FDCWD, path, FILE_LIMIT) : NULL;
}

/* The number after key in one of the group's files, or with NULL, the file's only number. 0 if there is none. */
guint64 cgroup_read(const Sandbox *sandbox, const char *file, const char *key) {
    g_autoptr(GString) text = group_read(sandbox, file);
    g_autofree char *start = g_strconcat("\n", key, " ", NULL);
    const char *line = text ? strstr(g_string_prepend_c(text, '\n')->str, start) : NULL;
    return line ? g_ascii_strtoull(line + strlen(start), NULL, 10) : 0;
}

/* That file of each command's scope, or without one, the scope's name. NULL if they can't be listed. The spare child is
 * no command. */
static GPtrArray *scopes_list(const Sandbox *sandbox, const char *file) {
    g_autofree char *path = init_of(sandbox) ? link_cgroup_file(init_of(sandbox), "") : NULL;
    g_autofree char *spare = unit_scope_name(&sandbox->units, spare_of(sandbox));
    g_autoptr(GDir) group = path ? g_dir_open(path, 0, NULL) : NULL;
    GPtrArray *files = group ? list_new() : NULL;
    for (const char *name; group && (name = g_dir_read_name(group));)
        if (g_str_has_suffix(name, ".scope") && !str_equal(name, spare))
            g_ptr_array_add(files, g_build_filename(name, file, NULL));
    return files;
}

/* A folder has two links, and one for each folder in it. That is much quicker to learn than a listing. */
static bool scopes_are_absent(const Sandbox *sandbox) {
    g_autofree char *path = init_of(sandbox) ? link_cgroup_file(init_of(sandbox), "") : NULL;
    g_autofree char *spare = unit_scope_name(&sandbox->units, spare_of(sandbox));
    auto_fd int group = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    struct stat st;
    if (group < 0 || fstat(group, &st) < 0)
        return false;
    return st.st_nlink == 2 || (st.st_nlink == 3 && faccessat(group, spare, F_OK, 0) == 0);
}

/* The lines of all those files. */
static GPtrArray *scopes_read(const Sandbox *sandbox, const char *file) {
    g_autoptr(GPtrArray) files = scopes_are_absent(sandbox) ? NULL : scopes_list(sandbox, file);
    GPtrArray *all = list_new();
    for (unsigned i = 0; files && i < files->len; i++) {
        g_autoptr(GString) text = group_read(sandbox, files->pdata[i]);
        g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);
        for (char **line = lines; *line && **line; line++)
            list_add(all, *line);
    }
    return all;
}

guint64 cgroup_memory(const Sandbox *sandbox) {
    if (cgroup_can_limit(SETTING_MEMORY))
        return cgroup_read(sandbox, "memory.current", NULL);
    g_autoptr(GPtrArray) pids = scopes_read(sandbox, "cgroup.procs");
    guint64 pages = 0;
    for (unsigned i = 0; i < MIN(pids->len, COUNTED_PROCESSES_LIMIT); i++) {
        g_autofree char *path = g_strdup_printf("/proc/%s/statm", (const char *)pids->pdata[i]);
        g_autoptr(GString) sizes = file_read(AT_FDCWD, path, FILE_LIMIT);
        pages += sizes ? g_ascii_strtoull(sizes->str + strcspn(sizes->str, " "), NULL, 10) : 0;
    }
    return pages * (guint64)sysconf(_SC_PAGESIZE);
}

guint64 cgroup_tasks(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) threads = cgroup_can_limit(SETTING_TASKS) ? NULL : scopes_read(sandbox, "cgroup.threads");
    guint64 tasks = threads ? threads->len : cgroup_read(sandbox, "pids.current", NULL);
    return tasks - (!threads && tasks > 0 && spare_of(sandbox));
}

/* It can go down, as scopes end. */
static guint64 refused_tasks_count(const Sandbox *sandbox) {
    /* Before Linux 6.11 this is counted only where the fork was tried. */
    g_autoptr(GPtrArray) lines = cgroup_can_limit(SETTING_TASKS) ? scopes_read(sandbox, "pids.events") : list_new();
    guint64 count = cgroup_read(sandbox, "pids.events", "max");
    for (unsigned i = 0; i < lines->len; i++)
        count += g_ascii_strtoull((const char *)lines->pdata[i] + strlen("max"), NULL, 10);
    return count;
}

LimitHits cgroup_limit_hits(const Sandbox *sandbox) {
    return (LimitHits){cgroup_read(sandbox, "memory.events", "oom"), cgroup_read(sandbox, "memory.events", "oom_kill"),
                       refused_tasks_count(sandbox)};
}

guint64 cgroup_id(const Sandbox *sandbox) {
    g_autofree char *path = init_of(sandbox) ? link_cgroup_file(init_of(sandbox), "") : NULL;
    guint64 id = 0;
    int mount = 0;
    g_autofree struct file_handle *handle = g_malloc0(sizeof *handle + sizeof id);
    handle->handle_bytes = sizeof id;
    if (path && name_to_handle_at(AT_FDCWD, path, handle, &mount, 0) == 0)
        memcpy(&id, handle->f_handle, sizeof id);
    return id;
}

guint64 cgroup_cpu_time(const Sandbox *sandbox) {
    return cgroup_read(sandbox, "cpu.stat", "usage_usec");
}

/* When in doubt, it is. A group that is removed between opening and reading gives ENODEV. */
static bool group_is_populated(const Sandbox *sandbox, const char *events) {
    g_autoptr(GString) text = group_read(sandbox, events);
    return text ? !strstr(text->str, "populated 0") : errno != ENOENT && errno != ENODEV;
}

bool cgroup_is_populated(const Sandbox *sandbox) {
    if (!group_is_populated(sandbox, "cgroup.events"))
        return false;
    g_autoptr(GPtrArray) files = spare_of(sandbox) ? scopes_list(sandbox, "cgroup.events") : NULL;
    for (unsigned i = 0; files && i < files->len; i++)
        if (group_is_populated(sandbox, files->pdata[i]))
            return true;
    return !files;
}

bool cgroup_is_busy(const Sandbox *sandbox) {
    if (!cgroup_is_populated(sandbox))
        return false;
    g_autoptr(GPtrArray) files = scopes_list(sandbox, "cgroup.events");
    for (unsigned i = 0; files && i < files->len; i++) {
        /* A scope's name ends with its command's ID. */
        const char *dash = strrchr(files->pdata[i], '-');
        bool service = dash && process_is_service(sandbox, g_ascii_strtoull(dash + 1, NULL, 10));
        if (!service && group_is_populated(sandbox, files->pdata[i]))
            return true;
    }
    return !files;
}

bool cgroup_can_limit(Setting setting) {
    static GStrv available;
    g_autoptr(GString) text = available ? NULL : file_read(AT_FDCWD, "/sys/fs/cgroup/cgroup.controllers", FILE_LIMIT);
    if (text)
        available = g_strsplit_set(text->str, " \n", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(controlled); i++)
        if (controlled[i].setting == setting)
            return available && g_strv_contains((const char *const *)available, controlled[i].controller);
    return true;
}

bool cgroup_has_limit(const Sandbox *sandbox, Setting setting) {
    for (size_t i = 0; i < G_N_ELEMENTS(controlled); i++)
        if (controlled[i].setting == setting)
            return cgroup_can_limit(setting) && cgroup_read(sandbox, controlled[i].file, NULL) != 0;
    return true;
}

/* Each scope repeats the slice's limits. One that ends meanwhile fails, and needs none. */
static void scopes_set_limits(const Sandbox *sandbox, const UnitLimits *limits) {
    g_autofree char *spare = spare_of(sandbox) ? unit_scope_name(&sandbox->units, spare_of(sandbox)) : NULL;
    g_autoptr(GPtrArray) scopes = scopes_list(sandbox, NULL);
    if (spare)
        units_set_scope_limits(spare, limits, NULL);
    for (unsigned i = 0; scopes && i < scopes->len; i++)
        units_set_scope_limits(scopes->pdata[i], limits, NULL);
}

bool cgroup_set_limits(Sandbox *sandbox, const UnitLimits *limits, GError **error) {
    BackendState *state = sandbox->backend_state;
    /* Only a start saves the call. Later, someone else may have changed the unit. */
    if (sandbox->prepared && memcmp(limits, &state->limits, sizeof *limits) == 0)
        return true;
    state->limits = (UnitLimits){0};
    if (!units_set_limits(&sandbox->units, limits, error))
        return false;
    state->limits = *limits;
    scopes_set_limits(sandbox, limits);
    return true;
}

/* Written directly: what systemd's FreezeUnit does, it undoes whenever a unit in the slice stops. */
static bool freezer_write(const Sandbox *sandbox, const char *value, GError **error) {
    if (!init_of(sandbox))
        return error_set(error, ERROR_FAILED, "the sandbox's init has exited: try again");
    g_autofree char *path = link_cgroup_file(init_of(sandbox), "cgroup.freeze");
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || !fd_write_all(fd, value, 1))
        return error_errno(error, "cannot use the cgroup freezer");
    return true;
}

static int events_open(const Sandbox *sandbox) {
    g_autofree char *path = init_of(sandbox) ? link_cgroup_file(init_of(sandbox), "cgroup.events") : NULL;
    return path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

/* Reading also asks for POLLPRI at the next change. -1 once the group is gone. */
static int events_frozen(int events) {
    char text[256] = {0};
    return pread(events, text, sizeof text - 1, 0) < 0 ? -1 : strstr(text, "frozen 1") != NULL;
}

bool cgroup_is_frozen(const Sandbox *sandbox) {
    auto_fd int events = events_open(sandbox);
    return events >= 0 && (sandbox->backend_state->frozen || events_frozen(events) == 1);
}

static void freezer_guard(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    auto_fd int events = events_open(sandbox);
    for (int frozen; sandbox->backend_state->frozen && sandbox_is_up(sandbox) && init_of(sandbox) &&
                     (frozen = events_frozen(events)) >= 0;) {
        if (!frozen)
            freezer_write(sandbox, "1", NULL);
        fiber_wait_fd(events, POLLPRI, frozen ? deadline_in(600 * SECONDS) : deadline_in(SECONDS));
    }
}

/* From then on, for as long as the sandbox is to stand still, a thaw by systemd is undone. */
bool cgroup_freeze(Sandbox *sandbox, GError **error) {
    auto_fd int events = events_open(sandbox);
    if (!freezer_write(sandbox, "1", error))
        return false;
    /* A process that is stuck in a file system freezes when it comes out, and runs no code until then. */
    for (gint64 deadline = deadline_in(FREEZE_PATIENCE);
         events_frozen(events) == 0 && fiber_wait_fd(events, POLLPRI, deadline);)
        continue;
    sandbox->backend_state->frozen = true;
    fiber_spawn(freezer_guard, sandbox_ref(sandbox));
    return true;
}

bool cgroup_thaw(Sandbox *sandbox, GError **error) {
    if (!init_of(sandbox))
        return true;
    sandbox->backend_state->frozen = false;
    return freezer_write(sandbox, "0", error);
}
