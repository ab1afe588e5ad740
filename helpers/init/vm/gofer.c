#include "helpers/init/vm/gofer.h"

#include "common/base/path.h"
#include "common/protocol/gvisor.h"
#include "common/protocol/layout.h"
#include "common/spawn/loop.h"
#include "helpers/init/session/command.h"
#include "helpers/init/vm/status.h"
#include "helpers/init/vm/watches.h"

#include <glob.h>
#include <sys/stat.h>

#define NAME "runsc-gofer"
#define INTERVAL (100 * MSEC)
/* Looking takes at most a hundredth of the time. */
#define REST 100
#define KNOWN_LIMIT 20000
#define BATCH_LIMIT 1000

static int served = -1;
static char *descriptors;
static GHashTable *known; /* by inode and birth time, since a new folder often gets the number of an old one */
static gint64 due_at;

bool gofer_find(GError **error) {
    glob_t found = {0};
    glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !descriptors; i++) {
        g_autofree char *arguments = g_build_filename(found.gl_pathv[i], "cmdline", NULL);
        g_autofree char *root = g_build_filename(found.gl_pathv[i], "root", NULL);
        g_autoptr(GString) text = file_read(AT_FDCWD, arguments, PATH_MAX);
        g_autofree char *place = text && str_equal(text->str, NAME) ? g_file_read_link(root, NULL) : NULL;
        if (!str_equal(place, GVISOR_SERVED))
            continue;
        descriptors = g_build_filename(found.gl_pathv[i], "fd", NULL);
        served = open(root, O_PATH | O_CLOEXEC);
    }
    globfree(&found);
    known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!descriptors)
        return error_set(error, ERROR_UNSUPPORTED,
                         "this runsc serves files in a way that sandboxd doesn't know: use the one of Debian 13");
    return true;
}

bool gofer_handle_root(Wire *request, Wire *reply, GError **error) {
    reply->body = g_variant_ref_sink(dict_new("root", fds_copy(&reply->fds, served), NULL));
    return true;
}

void gofer_forget(void) {
    if (known)
        g_hash_table_remove_all(known);
}

static bool anything_runs(void) {
    return descriptors && (commands_list() || status_has_tasks());
}

/* Watches it, if it is a folder that is new to us. */
static void folder_take(const char *name, GPtrArray *folders) {
    static guint32 last_id;
    g_autofree char *link = g_build_filename(descriptors, name, NULL);
    struct statx st;
    if (statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_BTIME, &st) < 0 ||
        !S_ISDIR(st.stx_mode))
        return;
    g_autofree char *path = g_file_read_link(link, NULL);
    if (!path || !g_str_has_prefix(path, GVISOR_SERVED "/"))
        return;
    const char *inside = path + strlen(GVISOR_SERVED);
    if (path_within_any(inside, LAYOUT_SYSTEM) ||
        !g_hash_table_add(known,
                          g_strdup_printf("%llu %lld.%u", st.stx_ino, st.stx_btime.tv_sec, st.stx_btime.tv_nsec)))
        return;
    if (watch_add(link, true, ++last_id) == 0)
        dicts_add(folders, dict_new("id", value_number(last_id), "path", value_bytes(inside), NULL));
}

void gofer_prepare(void) {
    if (anything_runs())
        loop_wake_at(due_at);
}

void gofer_dispatch(Channel *channel) {
    if (!anything_runs())
        due_at = 0;
    else if (due_at == 0)
        due_at = deadline_in(INTERVAL);
    if (due_at == 0 || !deadline_passed(due_at))
        return;
    gint64 began = g_get_monotonic_time();
    g_autoptr(GDir) listing = g_dir_open(descriptors, 0, NULL);
    g_autoptr(GPtrArray) folders = dicts_new();
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (folders->len < BATCH_LIMIT && g_hash_table_size(known) < KNOWN_LIMIT)
            folder_take(name, folders);
    if (folders->len > 0)
        channel_send(channel, "watch", 0, dict_new("folders", dicts_pack(folders), NULL));
    due_at =
        deadline_in(folders->len == BATCH_LIMIT ? INTERVAL : MAX(INTERVAL, (g_get_monotonic_time() - began) * REST));
}
