#include "helpers/guard/duties.h"

#include "common/base/quantity.h"
#include "common/protocol/cover.h"
#include "common/system/credentials.h"
#include "common/trees/private.h"
#include "common/trees/risk.h"
#include "helpers/guard/begin.h"
#include "helpers/guard/disarm.h"
#include "helpers/guard/hidden.h"
#include "helpers/guard/ignore.h"
#include "helpers/guard/links.h"
#include "helpers/guard/mounts.h"
#include "helpers/guard/notes.h"
#include "helpers/guard/opens.h"
#include "helpers/guard/places.h"
#include "helpers/guard/redacted.h"
#include "helpers/guard/written.h"

/* Counting the links of a large tree takes at most a fifth of the time. */
#define LINKS_REST 4
#define NAMED_LIMIT 100

static char *workspace;
static bool standing_by;
static bool changed; /* since the first walk */
static unsigned trusted_at_settle;
static bool busy;
static bool risky;
static bool links_due;
static gint64 links_rest_until;
static Copied copied;

static void news_take(bool thorough) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    if (thorough)
        watch_catch_up();
    g_auto(News) news = watch_take_news();
    g_clear_pointer(&locked, g_mutex_locker_free);
    risky = risky || news.risky;
    links_due = links_due || news.links;
    changed = changed || g_hash_table_size(news.folders) > 0;
    places_hear(&news);
}

static bool links_tend(GError **error) {
    gint64 began = g_get_monotonic_time();
    links_due = !links_separate(&copied, error);
    links_rest_until = deadline_in(MAX((g_get_monotonic_time() - began) * LINKS_REST, links_due ? 10 * SECONDS : 0));
    return !links_due;
}

static void ignored_update(void) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    ignore_update();
}

gint64 duties_tend(void) {
    news_take(false);
    gint64 places_due = places_tend(false);
    gint64 hidden_due = hidden_settle(false, NULL);
    ignored_update();
    /* Until a command runs, the host's package manager is left in peace. */
    if (links_due && busy && deadline_passed(links_rest_until))
        links_tend(NULL);
    return MIN(MIN(places_due, hidden_due), links_due && busy ? links_rest_until : DEADLINE_NEVER);
}

/* The host's git enters each repository that its index names. */
static void index_prepare(void) {
    news_take(true);
    places_tend(true);
    watch_wake_main();
}

bool duties_are_too_many(void) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    return hidden_is_full();
}

void duties_end(void) {
    news_take(true);
    places_tend(true);
    hidden_settle(true, NULL);
}

static void roots_take(GVariant *request) {
    g_autoptr(GPtrArray) wanted = dict_children(request, "roots");
    g_autoptr(GPtrArray) added = list_new();
    g_autoptr(GMutexLocker) locked = watch_lock();
    roots_update(wanted, added);
    g_autoptr(GPtrArray) outermost = roots_outermost();
    for (const char *const *path = list_strv(added); *path; path++) {
        if (list_has(outermost, *path))
            watch_add(*path);
        links_due = links_due || path_is_writable(*path);
        places_trust_next(*path);
    }
}

/* The sandbox can have us write what it likes, so that must not pass for the host's. */
static void made_note(int file) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    written_by_guard(file);
}

int duties_begin(Wire *request, Wire *reply, GError **error) {
    g_autoptr(GVariant) about = dict_child(request->body, "project");
    Queues queues;
    int store = -1;
    if (!queues_open(&queues, error) || !owner_become(request->body, &store, error) || !risks_load(about, error) ||
        !credentials_load(error))
        return -1;
    workspace = g_strdup(dict_string(about, "workspace"));
    opens_begin(queues.opens, dict_string(request->body, "slice"), dict_string(request->body, "base"));
    written_begin(queues.writes, dict_flag(request->body, "nested"));
    file_made = made_note;
    copied.covers = dicts_new();
    standing_by = dict_flag(request->body, "standby");
    hidden_begin(about, standing_by);
    ignore_begin(wire_take_fd(request, "ignored"));
    places_begin(about, store);
    mounts_begin(store, index_prepare);
    g_autoptr(GPtrArray) none = dicts_new();
    roots_update(none, NULL);
    int wake = watch_begin(queues.changes, error);
    if (wake < 0)
        return -1;
    /* The watch's thread walks the folders while this one counts the links. */
    roots_take(request->body);
    if (links_due && !standing_by && !links_tend(error))
        return -1;
    news_take(true);
    if (!hidden_finish_start(error))
        return -1;

    /* Should we die, the kernel would allow every open. So init holds the queue too, and ends the sandbox first. */
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) < 0) {
        error_format_errno(error, "cannot open a pipe");
        return -1;
    }
    reply->body = g_variant_ref_sink(
        dict_new("opens", fds_copy(&reply->fds, queues.opens), "lifeline", fds_give(&reply->fds, &lifeline[0]), NULL));
    risky = changed = false;
    return wake;
}

static void roots_add_covers(GPtrArray *covers) {
    for (unsigned i = 0; i < roots_all()->len; i++) {
        Root *root = roots_all()->pdata[i];
        if (!root->writable || root->watched_since != 0)
            continue;
        /* Every write through a mirror is ours. A watch on it would have us wait for our own answer. */
        if (mounts_have_mirror(root->path))
            root->watched_since = g_get_real_time();
        else
            cover_add(covers, COVER_WATCH, root->path, root->st.st_ino);
    }
}

static CoverKind cover_choose(const Tracked *tracked) {
    if (tracked->searched)
        return COVER_COPY;
    return tracked->marked ? COVER_PIN : COVER_BLANK;
}

static GVariant *hidden_describe(void) {
    g_autoptr(GPtrArray) hidden = hidden_list();
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < hidden->len && paths->len < NAMED_LIMIT; i++) {
        const Tracked *tracked = hidden->pdata[i];
        if (!tracked->searched)
            list_add(paths, tracked->path);
    }
    return value_bytes_list(list_strv(paths));
}

/* Adds the settings that get their cover now to redacted. */
static void hidden_add_covers(GPtrArray *covers, GPtrArray *redacted) {
    g_autoptr(GPtrArray) hidden = hidden_list();
    for (unsigned i = 0; i < hidden->len; i++) {
        Tracked *tracked = hidden->pdata[i];
        if (!tracked->cover_sent && i < HIDDEN_LIMIT)
            cover_add(covers, cover_choose(tracked), tracked->path, tracked->st.st_ino);
        if (tracked->searched && !tracked->cover_sent && redacted->len < NAMED_LIMIT)
            list_add(redacted, tracked->path);
        tracked->cover_sent = true;
    }
}

bool duties_want_covers(void) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    g_autoptr(GPtrArray) hidden = hidden_list();
    for (unsigned i = 0; busy && i < hidden->len; i++)
        if (!((const Tracked *)hidden->pdata[i])->cover_sent)
            return true;
    return copied.covers->len > 0 || mounts_are_wanted();
}

static bool workspace_has_moved(void) {
    const Root *root = root_of(workspace);
    return root && str_equal(root->path, workspace) && root_has_moved(root);
}

/* Either way, nothing runs inside at this moment. */
static void busy_set(bool commands_follow) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    busy = commands_follow;
    written_forget();
    watch_forget_departures();
    places_set_busy(busy);
}

static bool risky_take(void) {
    bool found = mounts_take_touched() || risky;
    risky = false;
    return found;
}

bool duties_settle(Wire *request, Wire *reply, GError **error) {
    bool all = dict_flag(request->body, "all");
    bool report = dict_flag(request->body, "report");
    bool was_idle = !busy;
    roots_take(request->body);
    news_take(true);
    places_tend(all || report);
    trusted_at_settle = disarm_count_trusted();
    hidden_settle(all || report, NULL);
    if (busy && dict_flag(request->body, "idle"))
        busy_set(false);
    if (all && links_due && !standing_by && !links_tend(error))
        return false;

    g_autoptr(GPtrArray) covers = dicts_new();
    g_autoptr(GMutexLocker) locked = watch_lock();
    ignore_update();
    roots_add_covers(covers);
    guint64 pinned = copied.covers->len;
    g_ptr_array_extend_and_steal(covers, copied.covers);
    mounts_add_covers(covers, all);
    g_autoptr(GPtrArray) redacted = list_new();
    hidden_add_covers(covers, redacted);
    /* After a time without commands, a risky change is the host's own. */
    bool tells_risky = report || (all && was_idle);
    /* With no cover to confirm, the daemon needn't ask again. */
    bool started = dict_flag(request->body, "starting") && covers->len == 0;
    reply->body = g_variant_ref_sink(
        dict_new("started", value_flag(started), "covers", dicts_pack(covers), "writes",
                 covers->len > 0 ? fds_copy(&reply->fds, written_group()) : NULL, "hidden", hidden_describe(),
                 "redacted", value_bytes_list(list_strv(redacted)), "moved", value_flag(workspace_has_moved()), "notes",
                 report ? notes_take() : NULL, "risky", value_flag(tells_risky && risky_take()), "pinned-files",
                 value_number(pinned), "copied-files", value_number(copied.files), "copied-bytes",
                 value_number(copied.bytes), NULL));
    copied = (Copied){.covers = dicts_new()};
    g_clear_pointer(&locked, g_mutex_locker_free);
    if (started && !busy)
        busy_set(true);
    return true;
}

bool duties_stand_by(void) {
    return standing_by;
}

/* What it has come to trust since may have been another sandbox's hook, which that one's guard then removed. */
static bool git_is_as_at_start(void) {
    return places_are_all_named() && disarm_count_trusted() == trusted_at_settle;
}

static bool roots_have_moved(void) {
    for (unsigned i = 0; i < roots_all()->len; i++)
        if (root_has_moved(roots_all()->pdata[i]))
            return true;
    return false;
}

/* No event tells of a new hard link outside, so the links are counted now. */
bool duties_claim(Wire *request, Wire *reply, GError **error) {
    news_take(true);
    if (!standing_by || !git_is_as_at_start() || roots_have_moved() || links_lead_outside() ||
        !redacted_are_all_needed() || !hidden_claim())
        return error_set(error, ERROR_CONFLICT, "the project has changed");
    standing_by = links_due = false;
    g_autoptr(GMutexLocker) locked = watch_lock();
    reply->body = g_variant_ref_sink(dict_new("hidden", hidden_describe(), "changed", value_flag(changed), NULL));
    return true;
}

bool duties_serve(Wire *request, Wire *reply, GError **error) {
    mounts_serve(dict_string(request->body, "path"), wire_take_fd(request, "fuse"));
    return true;
}

bool duties_fill(Wire *request, Wire *reply, GError **error) {
    redacted_take_copy((ino_t)dict_number(request->body, "inode"), wire_take_fd(request, "copy"));
    return true;
}

static void watch_confirm(const char *path) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    for (unsigned i = 0; i < roots_all()->len; i++) {
        Root *root = roots_all()->pdata[i];
        if (str_equal(root->path, path))
            root->watched_since = g_get_real_time();
    }
}

static void hidden_confirm(GPtrArray *covers) {
    g_autoptr(GHashTable) inodes = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < covers->len; i++)
        g_hash_table_add(inodes, GSIZE_TO_POINTER(dict_number(covers->pdata[i], "inode")));
    g_autoptr(GMutexLocker) locked = watch_lock();
    g_autoptr(GPtrArray) hidden = hidden_list();
    for (unsigned i = 0; i < hidden->len; i++) {
        Tracked *tracked = hidden->pdata[i];
        if (g_hash_table_contains(inodes, GSIZE_TO_POINTER(tracked->st.st_ino)))
            tracked->covered = tracked->cover_sent = true;
    }
}

bool duties_confirm(Wire *request, Wire *reply, GError **error) {
    g_autoptr(GPtrArray) covers = dict_children(request->body, "covers");
    for (unsigned i = 0; i < covers->len; i++) {
        if (dict_number(covers->pdata[i], "kind") == COVER_WATCH)
            watch_confirm(dict_string(covers->pdata[i], "path"));
        else
            mounts_confirm(dict_string(covers->pdata[i], "path"), busy);
    }
    hidden_confirm(covers);
    if (dict_flag(request->body, "starting") && !busy)
        busy_set(true);
    return true;
}

bool duties_release(Wire *request, Wire *reply, GError **error) {
    g_autoptr(GPtrArray) covers = dicts_new();
    mounts_release(dict_string(request->body, "path"), covers);
    reply->body = g_variant_ref_sink(dict_new("covers", dicts_pack(covers), NULL));
    return true;
}
