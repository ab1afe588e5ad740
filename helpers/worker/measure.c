/* Adds up the disk space that a folder takes, as du does. It only examines entries, and follows no link. */
#include "helpers/worker/jobs.h"

#include <fts.h>
#include <sys/stat.h>

GVariant *job_measure(JobContext *job, GError **error) {
    g_autoptr(GHashTable) linked = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_auto(GStrv) paths = dict_strings(job->request, "paths");
    g_auto(GStrv) skipped = dict_strings(job->request, "skip");
    FTS *walk = fts_open(paths, FTS_PHYSICAL | FTS_XDEV, NULL);
    guint64 size = 0;
    guint64 files = 0;
    bool whole = walk != NULL;
    for (FTSENT *entry; walk && (errno = 0, entry = fts_read(walk));) {
        const struct stat *st = entry->fts_statp;
        bool unread = entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR || entry->fts_info == FTS_DNR;
        whole = whole && (!unread || entry->fts_errno == ENOENT);
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
            continue;
        if (entry->fts_level == 1 && g_strv_contains((const char *const *)skipped, entry->fts_path)) {
            fts_set(walk, entry, FTS_SKIP);
            continue;
        }
        files += !S_ISDIR(st->st_mode);
        if (S_ISDIR(st->st_mode) || st->st_nlink == 1 ||
            g_hash_table_add(linked, g_memdup2(&(gint64){(gint64)st->st_ino}, sizeof(gint64))))
            size += (guint64)MAX(st->st_blocks, 1) * 512; /* an empty file takes room too */
    }
    whole = whole && errno == 0;
    if (walk)
        fts_close(walk);
    return dict_new("size", value_number(size), "files", value_number(files), "whole", value_flag(whole), NULL);
}
