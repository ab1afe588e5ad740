#include "service/lifecycle/orphans.h"

#include "common/base/text.h"
#include "service/lifecycle/runtime.h"

#include <sys/stat.h>

/* A link to the owner's uid, since that is made in one step. */
bool orphan_mark(const Sandbox *sandbox, const char *kind) {
    g_autofree char *mark = g_build_filename(sandbox->run_folder, kind, NULL);
    g_autofree char *owner = g_strdup_printf("%u", sandbox->owner);
    return (mkdir(sandbox->run_folder, 0700) == 0 || errno == EEXIST) && symlink(owner, mark) == 0;
}

void orphan_unmark(const Sandbox *sandbox, const char *kind) {
    g_autofree char *mark = g_build_filename(sandbox->run_folder, kind, NULL);
    unlink(mark);
}

void orphan_stop(Sandbox *sandbox) {
    g_autoptr(GError) error = NULL;
    if (!runtime_end(sandbox, &error))
        g_message("sandbox %s: %s", sandbox->id, error->message);
    runtime_leave(sandbox);
}

static Sandbox *orphan_read(const char *id) {
    for (const char *const *kind = STRV(ORPHAN_KINDS); *kind; kind++) {
        g_autofree char *mark = g_build_filename(RUN_FOLDER, id, *kind, NULL);
        g_autofree char *owner = g_file_read_link(mark, NULL);
        guint64 uid = 0;
        if (text_to_number(owner, G_MAXUINT32 - 1, &uid))
            return sandbox_blank((uid_t)uid, id);
    }
    return NULL;
}

GPtrArray *orphans_find(void) {
    GPtrArray *found = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
    g_autoptr(GDir) run = g_dir_open(RUN_FOLDER, 0, NULL);
    for (const char *id; run && (id = g_dir_read_name(run));) {
        if (!id_is_valid(id) || sandboxes_get(id))
            continue;
        g_autofree char *folder = g_build_filename(RUN_FOLDER, id, NULL);
        Sandbox *orphan = orphan_read(id);
        if (orphan)
            g_ptr_array_add(found, orphan);
        else
            rmdir(folder); /* empty, if the daemon died before the mark */
    }
    return found;
}
