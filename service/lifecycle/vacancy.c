#include "service/lifecycle/vacancy.h"

#include "common/base/text.h"
#include "service/lifecycle/runtime.h"

#include <sys/stat.h>

/* A link to the owner's uid, since that is made in one step. */
bool vacancy_begin(const Sandbox *sandbox, const char *kind) {
    g_autofree char *mark = g_build_filename(sandbox->units.run_folder, kind, NULL);
    g_autofree char *owner = g_strdup_printf("%u", sandbox->owner);
    return (mkdir(sandbox->units.run_folder, 0700) == 0 || errno == EEXIST) && symlink(owner, mark) == 0;
}

void vacancy_end(const Sandbox *sandbox) {
    for (const char *const *kind = STRV(VACANCIES); *kind; kind++) {
        g_autofree char *mark = g_build_filename(sandbox->units.run_folder, *kind, NULL);
        unlink(mark);
    }
}

void vacancy_clear(Sandbox *sandbox) {
    g_autoptr(GError) error = NULL;
    if (!runtime_end(sandbox, &error))
        g_message("sandbox %s: %s", sandbox->id, error->message);
    runtime_leave(sandbox);
}

static Sandbox *vacancy_read(const char *id) {
    for (const char *const *kind = STRV(VACANCIES); *kind; kind++) {
        g_autofree char *mark = g_build_filename(RUN_FOLDER, id, *kind, NULL);
        g_autofree char *owner = g_file_read_link(mark, NULL);
        guint64 uid = 0;
        if (text_to_number(owner, G_MAXUINT32 - 1, &uid))
            return sandbox_blank((uid_t)uid, id);
    }
    return NULL;
}

GPtrArray *vacancies_find(void) {
    GPtrArray *found = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
    g_autoptr(GDir) run = g_dir_open(RUN_FOLDER, 0, NULL);
    for (const char *id; run && (id = g_dir_read_name(run));) {
        if (!id_is_valid(id) || sandboxes_get(id))
            continue;
        g_autofree char *folder = g_build_filename(RUN_FOLDER, id, NULL);
        Sandbox *vacant = vacancy_read(id);
        if (vacant)
            g_ptr_array_add(found, vacant);
        else
            rmdir(folder); /* empty, if the daemon died before the mark */
    }
    return found;
}
