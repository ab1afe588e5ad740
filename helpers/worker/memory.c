/* Copies a saved virtual machine into a new layer. The sandbox never has a descriptor that could write to that. */
#include "common/protocol/memory.h"
#include "common/base/quantity.h"
#include "helpers/worker/jobs.h"

#include <sys/stat.h>

/* Takes from *room. The copy counts too, since a sandbox could make its file grow meanwhile. */
static bool part_keep(int source, int folder, const char *name, guint64 *room, GError **error) {
    struct stat st;
    auto_fd int target = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (target < 0 || fstat(source, &st) < 0)
        return error_errno(error, "cannot write its memory");
    if ((guint64)st.st_blocks * S_BLKSIZE <= *room &&
        (!memory_part_copy(source, target, *room) || fstat(target, &st) < 0))
        return error_errno(error, "cannot write its memory");
    guint64 size = (guint64)st.st_blocks * S_BLKSIZE;
    if (size > *room) {
        g_autofree char *shown = size_format(size);
        return error_set(error, ERROR_LIMIT, "its memory takes %s", shown);
    }
    *room -= size;
    return true;
}

static bool parts_keep(Wire *request, int folder, guint64 *room, GError **error) {
    for (const char *const *name = MEMORY_PARTS; *name; name++) {
        auto_fd int part = wire_take_fd(request, *name);
        /* Only a memory file has seals, so this can't be a file that makes us wait. */
        if (fcntl(part, F_GET_SEALS) < 0)
            return error_set(error, ERROR_FAILED, "the virtual machine's %s is no memory file", *name);
        if (!part_keep(part, folder, *name, room, error))
            return false;
    }
    g_auto(GStrv) companions = dict_strings(request->body, "companions");
    for (char **path = companions; *path; path++) {
        auto_fd int file = open(*path, O_RDONLY | O_CLOEXEC);
        if ((file >= 0 || errno != ENOENT) && !part_keep(file, folder, strrchr(*path, '/') + 1, room, error))
            return false;
    }
    return true;
}

GVariant *job_keep_memory(JobContext *job, GError **error) {
    const char *target = dict_string(job->request, "target");
    guint64 room = dict_number(job->request, "room");
    auto_fd int folder = g_mkdir_with_parents(target, 0700) < 0 ? -1 : open(target, O_PATH | O_CLOEXEC);
    if (folder < 0) {
        error_format_errno(error, "cannot make %s", target);
        return NULL;
    }
    if (!parts_keep(job->message, folder, &room, error))
        return NULL;
    return dict_new("bytes", value_number(dict_number(job->request, "room") - room), NULL);
}
