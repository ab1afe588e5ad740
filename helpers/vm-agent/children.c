#include "helpers/vm-agent/children.h"

#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/groups.h"
#include "helpers/vm-agent/programs.h"

#include <grp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static Child spare = {0, -1};
static char *spare_group;
/* By a command's ID, for as long as it has processes. */
static GHashTable *groups;

/* In the child. It keeps what lets sudo work. */
static bool owner_become(int inherited, int channel) {
    g_autoptr(GVariant) list = dict_lookup(owner, "groups", "au");
    gsize count = 0;
    const gid_t *gids = g_variant_get_fixed_array(list, &count, sizeof(gid_t));
    close(inherited);
    if (in_gvisor)
        return true;
    setpriority(PRIO_PROCESS, 0, 0);
    return setgroups(count, gids) == 0 && setgid((gid_t)dict_number(owner, "gid")) == 0 &&
           setuid((uid_t)dict_number(owner, "uid")) == 0;
}

static gboolean group_is_gone(void *id, void *group, void *data) {
    return group_remove(group);
}

bool spare_ensure(GError **error) {
    static guint64 count;
    spare_reap();
    if (spare.pid > 0)
        return true;
    if (!groups)
        groups = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    g_hash_table_foreach_remove(groups, group_is_gone, NULL);
    if (!child_fork(owner_become, STDIN_FILENO, &spare, error))
        return false;
    if (!spare_group)
        spare_group = g_strdup_printf(WORK_GROUP "/command-%" G_GUINT64_FORMAT, ++count);
    if (group_enter(spare_group, spare.pid))
        return true;
    error_format_errno(error, "cannot make the command's control group");
    spare_dismiss();
    return false;
}

static void spare_forget(void) {
    fd_close(&spare.channel);
    spare.pid = 0;
}

void spare_dismiss(void) {
    if (spare.pid == 0)
        return;
    kill(spare.pid, SIGKILL);
    waitpid(spare.pid, NULL, 0);
    spare_forget();
}

void spare_reap(void) {
    if (spare.pid > 0 && waitpid(spare.pid, NULL, WNOHANG) > 0)
        spare_forget();
}

static bool spare_is(pid_t pid) {
    return spare.pid == pid;
}

static bool child_provide(guint64 id, Child *child, GError **error) {
    /* An earlier command may have stopped it. */
    kill(spare.pid, SIGCONT);
    g_hash_table_insert(groups, g_memdup2(&id, sizeof id), g_steal_pointer(&spare_group));
    programs_begin_command(id, spare.pid);
    *child = (Child){spare.pid, fd_steal(&spare.channel)};
    spare_forget();
    return true;
}

const ChildSupplier children_supplier = {.provide = child_provide, .owns = spare_is};

void children_kill(guint64 id) {
    const char *group = groups ? g_hash_table_lookup(groups, &id) : NULL;
    if (group)
        group_kill(group);
}

void children_signal(int signal) {
    g_autoptr(GList) all = groups ? g_hash_table_get_values(groups) : NULL;
    for (GList *link = all; link; link = link->next)
        group_signal(link->data, signal);
}

guint64 children_count(void) {
    guint64 tasks = group_tasks(WORK_GROUP);
    return tasks - (tasks > 0 && spare.pid > 0);
}
