#include "helpers/vm-agent/groups.h"

#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/boot.h"

#include <dirent.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#define CONTROLLERS "+cpu +memory +pids"
/* gVisor has the first version of control groups, and counts tasks only in the group that they are in. So there, one
 * hierarchy has our tree, and another beside it has a single group for the count. */
#define GVISOR_GROUPS_FOLDER "/dev/.groups/tree"
#define GVISOR_COUNTS "/../counts"
#define GVISOR_COUNTED GVISOR_COUNTS "/work"
#define FILE_LIMIT ((size_t)4 << 20)
/* For the kernel and the agent. With it, the group's limit is met before the machine's. */
#define RESERVE ((guint64)48 << 20)

static rlim_t gvisor_tasks = RLIM_INFINITY;

/* gVisor holds only some forks to pids.max, but each to this. */
static void gvisor_limit_tasks(pid_t pid) {
    prlimit(pid, RLIMIT_NPROC, &(struct rlimit){gvisor_tasks, RLIM_INFINITY}, NULL);
}

static const char *groups_folder(void) {
    return in_gvisor ? GVISOR_GROUPS_FOLDER : GROUPS_FOLDER;
}

static bool group_write(const char *group, const char *file, const char *value) {
    g_autofree char *path = g_strconcat(groups_folder(), group, "/", file, NULL);
    return setting_write(path, value);
}

static bool group_make(const char *group) {
    g_autofree char *path = g_strconcat(groups_folder(), group, NULL);
    return mkdir(path, 0755) == 0 || errno == EEXIST;
}

static bool gvisor_groups_begin(GError **error) {
    if (g_mkdir_with_parents(GVISOR_GROUPS_FOLDER, 0755) < 0 || !group_make(GVISOR_COUNTS) ||
        mount("cgroup", GVISOR_GROUPS_FOLDER, "cgroup", 0, "cpuacct") < 0 ||
        mount("cgroup", GVISOR_GROUPS_FOLDER GVISOR_COUNTS, "cgroup", 0, "pids") < 0)
        return error_errno(error, "cannot mount its control groups");
    for (const char *const *group = STRV(TOP_GROUP, (WORK_GROUP), (GVISOR_COUNTED)); *group; group++)
        if (!group_make(*group))
            return error_errno(error, "cannot set up its control groups");
    return true;
}

bool groups_begin(GError **error) {
    if (in_gvisor)
        return gvisor_groups_begin(error);
    for (const char *const *group = STRV("", TOP_GROUP); *group; group++)
        if (!group_make(*group) || !group_write(*group, "cgroup.subtree_control", CONTROLLERS))
            return error_errno(error, "cannot set up its control groups");
    if (!group_make(WORK_GROUP) || !group_make(SERVICES_GROUP))
        return error_errno(error, "cannot set up its control groups");
    return true;
}

bool groups_limit(GVariant *limits, GError **error) {
    struct sysinfo machine = {0};
    sysinfo(&machine);
    guint64 memory = MIN(dict_number(limits, "memory"), (guint64)machine.totalram * machine.mem_unit) - RESERVE;
    guint64 tasks = dict_number(limits, "tasks");
    g_autofree char *memory_text = g_strdup_printf("%" G_GUINT64_FORMAT, memory);
    /* The spare is one more. */
    g_autofree char *tasks_text =
        tasks == G_MAXUINT64 ? g_strdup("max") : g_strdup_printf("%" G_GUINT64_FORMAT, tasks + 1);
    if (!in_gvisor && !group_write(TOP_GROUP, "memory.max", memory_text))
        return error_errno(error, "cannot limit its memory");
    if (!group_write(in_gvisor ? GVISOR_COUNTED : TOP_GROUP, "pids.max", tasks_text))
        return error_errno(error, "cannot limit its tasks");
    if (!in_gvisor)
        return true;
    /* The agent and its spare count too. */
    gvisor_tasks = tasks == G_MAXUINT64 ? RLIM_INFINITY : tasks + 2;
    g_autoptr(GArray) processes = group_members(TOP_GROUP);
    for (unsigned i = 0; i < processes->len; i++)
        gvisor_limit_tasks(g_array_index(processes, pid_t, i));
    return true;
}

bool group_enter(const char *group, pid_t pid) {
    g_autofree char *text = g_strdup_printf("%d", pid);
    if (in_gvisor)
        gvisor_limit_tasks(pid);
    if (in_gvisor && !group_write(GVISOR_COUNTED, "cgroup.procs", text))
        return false;
    return group_make(group) && group_write(group, "cgroup.procs", text);
}

void group_kill(const char *group) {
    if (!in_gvisor) {
        group_write(group, "cgroup.kill", "1");
        return;
    }
    /* Stopped, they fork no more. */
    group_signal(group, SIGSTOP);
    group_signal(group, SIGSTOP);
    group_signal(group, SIGKILL);
}

bool group_remove(const char *group) {
    g_autofree char *path = g_strconcat(groups_folder(), group, NULL);
    return rmdir(path) == 0 || errno == ENOENT;
}

static GString *group_read(const char *group, const char *file) {
    g_autofree char *path = g_strconcat(groups_folder(), group, "/", file, NULL);
    return file_read(AT_FDCWD, path, FILE_LIMIT);
}

GArray *group_members(const char *group) {
    GArray *processes = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GPtrArray) groups = list_from(STRV(group));
    for (unsigned i = 0; i < groups->len; i++) {
        g_autoptr(GString) members = group_read(groups->pdata[i], "cgroup.procs");
        for (char *at = members ? members->str : ""; g_ascii_isdigit(*at); at++) {
            pid_t pid = (pid_t)g_ascii_strtoll(at, &at, 10);
            g_array_append_val(processes, pid);
        }
        g_autofree char *path = g_strconcat(groups_folder(), groups->pdata[i], NULL);
        DIR *below = opendir(path);
        if (!below)
            continue;
        for (const struct dirent *entry; (entry = readdir(below));)
            if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
                g_ptr_array_add(groups, g_build_filename(groups->pdata[i], entry->d_name, NULL));
        closedir(below);
    }
    return processes;
}

void group_signal(const char *group, int signal) {
    g_autoptr(GArray) processes = group_members(group);
    for (unsigned i = 0; i < processes->len; i++)
        kill(g_array_index(processes, pid_t, i), signal);
}

void groups_freeze(bool frozen) {
    group_write(TOP_GROUP, "cgroup.freeze", frozen ? "1" : "0");
}

/* The number after key, or with "", the file's first. This runs at each command's end, so the files stay open. */
static guint64 counter_read(const char *group, const char *file, const char *key) {
    static GHashTable *files;
    g_autofree char *path = g_strconcat(groups_folder(), group, "/", file, NULL);
    char text[512] = "\n";
    if (!files)
        files = g_hash_table_new(g_str_hash, g_str_equal);
    if (!g_hash_table_contains(files, path))
        g_hash_table_insert(files, g_strdup(path), GINT_TO_POINTER(open(path, O_RDONLY | O_CLOEXEC)));
    if (pread(GPOINTER_TO_INT(g_hash_table_lookup(files, path)), text + 1, sizeof text - 2, 0) <= 0)
        return 0;
    const char *found = strstr(text, key);
    return found ? g_ascii_strtoull(found + strlen(key), NULL, 10) : 0;
}

guint64 group_tasks(const char *group) {
    if (in_gvisor)
        return str_equal(group, WORK_GROUP) ? counter_read(GVISOR_COUNTED, "pids.current", "") : 0;
    return counter_read(group, "pids.current", "");
}

GVariant *groups_describe(void) {
    if (in_gvisor)
        return dict_new("cpu", value_number(counter_read(WORK_GROUP, "cpuacct.usage", "") / 1000), NULL);
    /* Before Linux 6.11, a refused fork is counted only where it was tried. */
    guint64 refused =
        MAX(counter_read(TOP_GROUP, "pids.events", "max "), counter_read(WORK_GROUP, "pids.events", "max "));
    return dict_new("cpu", value_number(counter_read(WORK_GROUP, "cpu.stat", "usage_usec ")), "oom",
                    value_number(counter_read(TOP_GROUP, "memory.events", "\noom ")), "oom-kill",
                    value_number(counter_read(TOP_GROUP, "memory.events", "\noom_kill ")), "refused-tasks",
                    value_number(refused), NULL);
}
