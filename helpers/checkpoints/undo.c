/* What an undo would do, and doing it. */
#include "common/patch/patch.h"
#include "common/trees/folder.h"
#include "common/trees/risk.h"
#include "helpers/checkpoints/git-summary.h"
#include "helpers/checkpoints/jobs.h"
#include "helpers/checkpoints/restore.h"
#include "helpers/checkpoints/scan.h"
#include "helpers/checkpoints/staging.h"
#include "helpers/checkpoints/worktrees.h"

#define NAMED_LIMIT 100

typedef struct {
    char *name;
    GPtrArray *differences;
    GPtrArray *lost; /* as differences_find() gives them */
    GPtrArray *kept; /* as worktrees_spare() gives them */
} Area;

static void area_free(void *data) {
    Area *area = data;
    g_free(area->name);
    g_ptr_array_unref(area->differences);
    g_ptr_array_unref(area->lost);
    g_ptr_array_unref(area->kept);
    g_free(area);
}

static bool difference_is_gits(const char *area, const Difference *difference) {
    return !str_equal(area, AREA_WORKSPACE) || path_is_gits(difference->path);
}

/* The git that held such a lock is gone, and it would stop every other. */
static void locks_drop(const char *area, GPtrArray *differences) {
    for (unsigned i = differences->len; i-- > 0;) {
        const Difference *difference = differences->pdata[i];
        if (!difference->is.mode && S_ISREG(difference->was.mode) && g_str_has_suffix(difference->path, ".lock") &&
            difference_is_gits(area, difference))
            g_ptr_array_remove_index(differences, i);
    }
}

/* A list of Area. Paths that the user names are in the workspace, and come back whoever else uses them. */
static GPtrArray *areas_compare(Session *session, const Entry *target, const Entry *present, GError **error) {
    g_auto(GStrv) paths = dict_strings(session->request, "paths");
    g_autoptr(GPtrArray) areas = g_ptr_array_new_with_free_func(area_free);
    g_auto(Listing) was = {0};
    g_auto(Listing) is = {0};
    if (!listing_load(session->packs, target, &was) || !listing_load(session->packs, present, &is)) {
        store_error(error);
        return NULL;
    }
    for (size_t i = was.count; i-- > 0;) {
        const char *name = listing_name(&was, i);
        const Entry *now = listing_find(&is, name);
        /* A sandbox can empty a repository outside its workspace, but only the user can have taken it away. */
        if (!str_equal(name, AREA_WORKSPACE) && (paths[0] || !now->mode))
            continue;
        g_autoptr(GPtrArray) lost = dicts_new();
        GPtrArray *differences =
            differences_find(session->packs, &was.entries[i], now, (const char *const *)paths, lost);
        if (!differences) {
            store_error(error);
            return NULL;
        }
        Area area = {g_strdup(name), differences, g_steal_pointer(&lost), dicts_new()};
        g_ptr_array_add(areas, g_memdup2(&area, sizeof area));
        locks_drop(name, differences);
        if (!paths[0] || g_strv_contains((const char *const *)paths, ""))
            worktrees_spare(session, name, differences, area.kept);
        differences_spare_parents(differences);
    }
    return g_steal_pointer(&areas);
}

static bool difference_is_refresh(const Session *session, const char *area, Difference *difference) {
    if (!str_equal(path_name(difference->path), "index") || !difference_is_gits(area, difference))
        return false;
    g_autoptr(GPtrArray) alone = g_ptr_array_new();
    g_ptr_array_add(alone, difference);
    g_auto(Repository) repository;
    repository_init(&repository, session, area, "", alone);
    return index_is_only_refreshed(&repository, difference->path);
}

static bool areas_differ(const Session *session, GPtrArray *areas, bool exactly) {
    for (unsigned i = 0; i < areas->len; i++) {
        const Area *area = areas->pdata[i];
        for (unsigned j = 0; j < area->differences->len; j++) {
            Difference *difference = area->differences->pdata[j];
            if (!difference->spare && (exactly || !difference_is_refresh(session, area->name, difference)))
                return true;
        }
    }
    return false;
}

static bool areas_have_losses(GPtrArray *areas) {
    for (unsigned i = 0; i < areas->len; i++)
        if (((Area *)areas->pdata[i])->lost->len > 0)
            return true;
    return false;
}

/* Folders go without saying, unless nothing in them is listed. */
static bool difference_is_listed(GPtrArray *differences, unsigned index) {
    const Difference *difference = differences->pdata[index];
    const Difference *next = index + 1 < differences->len ? differences->pdata[index + 1] : NULL;
    return (difference->was.mode && difference->is.mode) || !next || !path_below(next->path, difference->path);
}

static char *path_show(const char *area, const char *path) {
    return g_build_filename(str_equal(area, AREA_WORKSPACE) ? "" : area, path, NULL);
}

static GVariant *difference_describe(const char *area, const Difference *difference) {
    g_autofree char *path = path_show(area, difference->path);
    const char *action = !difference->was.mode ? "remove" : !difference->is.mode ? "restore" : "revert";
    return dict_new("path", value_bytes(*path ? path : "."), "action", value_text(difference->spare ? NULL : action),
                    "reason", value_text(difference->spare), "git", value_flag(difference_is_gits(area, difference)),
                    "routine", git_path_is_routine(area, difference->path) ? value_flag(true) : NULL, NULL);
}

static GVariant *git_changes_describe(const Session *session, GPtrArray *areas) {
    g_autoptr(GPtrArray) lines = list_new();
    for (unsigned i = 0; i < areas->len; i++) {
        const Area *area = areas->pdata[i];
        git_summarize(session, area->name, area->differences, lines);
        for (unsigned j = 0; j < area->differences->len; j++) {
            Difference *difference = area->differences->pdata[j];
            if (!difference->spare && str_equal(path_name(difference->path), "index") &&
                git_path_is_routine(area->name, difference->path) &&
                !difference_is_refresh(session, area->name, difference))
                list_add_unique(lines, "the index goes back, with what was staged");
        }
    }
    return value_texts(list_strv(lines));
}

/* Git's own files come last, so that they are what a long list leaves out. It reads the present. */
static GVariant *areas_describe(const Session *session, GPtrArray *areas) {
    g_autoptr(GPtrArray) files = dicts_new();
    g_autoptr(GPtrArray) spared = dicts_new();
    guint64 counts[2] = {0};
    for (int gits = 0; gits < 2; gits++) {
        for (unsigned i = 0; i < areas->len; i++) {
            const Area *area = areas->pdata[i];
            for (unsigned j = 0; j < area->differences->len; j++) {
                const Difference *difference = area->differences->pdata[j];
                if (difference_is_gits(area->name, difference) != gits || !difference_is_listed(area->differences, j))
                    continue;
                counts[gits] += !difference->spare;
                bool object = gits && strstr(difference->path, "objects/");
                if (!difference->spare && files->len < LISTED_LIMIT)
                    dicts_add(files, difference_describe(area->name, difference));
                else if (difference->spare && !object && spared->len < NAMED_LIMIT)
                    dicts_add(spared, difference_describe(area->name, difference));
            }
        }
    }
    g_autoptr(GPtrArray) lost = dicts_new();
    g_autoptr(GPtrArray) kept = dicts_new();
    for (unsigned i = 0; i < areas->len; i++) {
        const Area *area = areas->pdata[i];
        for (unsigned j = 0; j < area->lost->len; j++) {
            GVariant *file = area->lost->pdata[j];
            g_autofree char *path = path_show(area->name, dict_string(file, "path"));
            dicts_add(lost, dict_with(file, "path", value_bytes(path), NULL));
        }
        for (unsigned j = 0; j < MIN(area->kept->len, NAMED_LIMIT); j++)
            g_ptr_array_add(kept, g_variant_ref(area->kept->pdata[j]));
    }
    return dict_new("count", value_number(counts[0] + counts[1]), "git-count", value_number(counts[1]), "files",
                    dicts_pack(files), "spared", dicts_pack(spared), "lost", dicts_pack(lost), "git-changes",
                    git_changes_describe(session, areas), "git-spared", dicts_pack(kept), NULL);
}

GVariant *job_plan(JobContext *job, GError **error) {
    g_auto(Session) session;
    g_autoptr(GPtrArray) uncovered = dicts_new();
    Scan scan = {.thorough = true, .uncovered = uncovered};
    session_begin(&session, job, false);
    if (!scan_run(&session, &scan, error))
        return NULL;
    g_auto(GStrv) candidates = dict_strings(job->request, "candidates");
    g_autoptr(GPtrArray) areas = g_ptr_array_new();
    for (unsigned i = g_strv_length(candidates); i-- > 0;) {
        Entry target = state_parse(candidates[i]);
        g_ptr_array_unref(areas);
        areas = areas_compare(&session, &target, &scan.state, error);
        if (!areas)
            return NULL;
        bool differs = areas_differ(&session, areas, dict_flag(job->request, "exactly"));
        for (unsigned j = 0; !differs && j < areas->len; j++)
            g_ptr_array_set_size(((Area *)areas->pdata[j])->differences, 0);
        /* The loss is what the user wants undone, and an older checkpoint would take back something else. */
        if (differs || areas_have_losses(areas))
            return dict_new("index", value_number(i), "differs", value_flag(differs), "changes",
                            areas_describe(&session, areas), NULL);
    }
    return dict_new("changes", areas_describe(&session, areas), NULL);
}

GVariant *job_restore(JobContext *job, GError **error) {
    g_auto(Session) session;
    session_begin(&session, job, false);
    session_ask_for_scope(&session);
    Entry target = state_parse(dict_string(job->request, "target"));
    Entry present = history_latest(&session.history);
    g_autoptr(GPtrArray) areas = areas_compare(&session, &target, &present, error);
    if (!areas)
        return NULL;
    g_autoptr(GVariant) described = g_variant_ref_sink(areas_describe(&session, areas));
    g_autoptr(GPtrArray) failed = dicts_new();
    g_autoptr(GPtrArray) set_aside = list_new();
    Outcome outcome = {failed, set_aside};
    for (unsigned i = 0; i < areas->len; i++) {
        const Area *area = areas->pdata[i];
        if (area->differences->len > 0 && !restore_run(&session, area->name, area->differences, &outcome, error))
            return NULL;
    }
    guint64 failures = failed->len;
    g_ptr_array_set_size(failed, (int)MIN(failed->len, NAMED_LIMIT));
    return dict_with(described, "failures", value_number(failures), "failed", dicts_pack(failed), "set-aside",
                     value_bytes_list(list_strv(set_aside)), NULL);
}
