/* A plan names paths, and a start mounts or copies what is at them. The stamp is a digest of that. If a later plan has
 * the same contents and the same stamp, a sandbox that was built in between is what a new one would be. */
#include "common/protocol/layout.h"
#include "common/system/mount-table.h"
#include "common/system/never.h"
#include "common/system/public.h"
#include "helpers/planner/planner.h"

#include <sys/stat.h>

typedef enum {
    STAMP_IDENTITY, /* for what is mounted, whose changes show inside */
    STAMP_CONTENTS,
} StampDepth;

static void numbers_add(GChecksum *sum, const guint64 *numbers, size_t count) {
    g_checksum_update(sum, (const guchar *)numbers, (gssize)(count * sizeof *numbers));
}

/* Returns the ID of the mount that it lies in; 0 if nothing is there. */
static guint64 path_add(GChecksum *sum, const char *path, StampDepth depth) {
    struct statx st = {0};
    (void)statx(AT_FDCWD, path, 0, STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, &st);
    struct statx_timestamp time = depth == STAMP_CONTENTS ? st.stx_ctime : st.stx_btime;
    guint64 facts[] = {st.stx_mnt_id, st.stx_ino,           st.stx_mode, st.stx_uid,
                       st.stx_gid,    (guint64)time.tv_sec, time.tv_nsec};
    numbers_add(sum, facts, G_N_ELEMENTS(facts));
    return st.stx_mnt_id;
}

static void paths_add(GChecksum *sum, const char *const *paths, StampDepth depth) {
    for (; *paths; paths++)
        path_add(sum, *paths, depth);
}

/* An access list can change without the mode. */
static guint64 source_add(GChecksum *sum, const char *path) {
    numbers_add(sum, &(guint64){faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0}, 1);
    return path_add(sum, path, STAMP_IDENTITY);
}

/* What a start covers in the automatic shares. */
static void hidden_add(GChecksum *sum, const Planner *planner, const Homes *homes) {
    g_autoptr(GPtrArray) never = never_expand(planner->policy, planner->home);
    g_autoptr(GPtrArray) paths = never_to_hide(never);
    for (GPtrArray **list = (GPtrArray *[]){homes->homes, homes->places, planner->hide, NULL}; *list; list++)
        for (const char *const *path = list_strv(*list); *path; path++)
            if (planner_shows(planner, *path))
                list_add(paths, *path);
    paths_add(sum, list_strv(paths), STAMP_IDENTITY);
}

/* Any new match of a pattern changes the folder that it lies in. */
static void system_add(GChecksum *sum, const Planner *planner) {
    g_autoptr(GPtrArray) public = public_patterns_list(NULL);
    g_autoptr(GPtrArray) stores = java_stores_list(list_strv(planner->search_path));
    paths_add(sum, LAYOUT_SYSTEM, STAMP_IDENTITY);
    paths_add(sum, STRV("/", "/etc", "/etc/hosts"), STAMP_CONTENTS);
    paths_add(sum, CERTIFICATE_BUNDLES, STAMP_CONTENTS);
    for (GPtrArray **list = (GPtrArray *[]){stores, planner->certificates, public, NULL}; *list; list++)
        paths_add(sum, list_strv(*list), STAMP_CONTENTS);
}

GVariant *plan_stamp(const Planner *planner, GVariant *plan, GPtrArray *mounts, const Homes *homes) {
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_autoptr(GPtrArray) caches = dict_children(plan, "caches");
    guint64 lasting[] = {path_add(sum, "/", STAMP_IDENTITY), path_add(sum, "/home", STAMP_IDENTITY)};
    bool removable = false;
    for (unsigned i = 0; i < planner->shares->len; i++) {
        GVariant *share = planner->shares->pdata[i];
        guint64 mount = source_add(sum, dict_string(share, "path"));
        if (!share_is_automatic(share) && mount != 0 && mount != lasting[0] && mount != lasting[1])
            removable = true;
    }
    for (unsigned i = 0; i < caches->len; i++)
        source_add(sum, dict_string(caches->pdata[i], "source"));
    for (unsigned i = 0; i < mounts->len; i++) {
        const MountEntry *entry = mounts->pdata[i];
        numbers_add(sum, (guint64[]){entry->id, entry->writable, g_str_hash(entry->point)}, 3);
    }
    hidden_add(sum, planner, homes);
    system_add(sum, planner);
    return dict_new("digest", value_text(g_checksum_get_string(sum)), "removable", value_flag(removable), NULL);
}
