#include "trees/survey.h"

#include "trees/folder.h"
#include "trees/project.h"
#include "trees/risk.h"

#include <linux/openat2.h>

/* Every start and stop pays for this walk, so without --hide it keeps to where people put their own files. */
#define SKIPPED STRV("node_modules", "__pycache__", ".venv", "venv", "target", ".tox", ".cache")
#define CASUAL_DEPTH 8
#define CASUAL_ENTRIES 200000
#define FOUND_LIMIT 4096
#define HASHED_LIMIT ((size_t)1 << 20)

typedef struct {
    Project *project;
    const char *workspace;
    bool thorough;
    unsigned entries;
    GPtrArray *hidden;
    GPtrArray *risky;
} Survey;

static char *file_state(int folder, const char *path, const char **reason) {
    struct stat st;
    if (fstatat(folder, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    g_autoptr(GString) text = tree_read(folder, path_name(path), HASHED_LIMIT);
    const char *by_contents = NULL;
    g_autofree char *part = risk_in_contents(path, text ? text->str : "", text ? text->len : 0, &by_contents);
    bool whole = *reason != NULL;
    *reason = whole ? *reason : by_contents;
    if (!text)
        return g_strdup_printf("%ju %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
    if (!whole)
        return part ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, part, -1) : NULL;
    g_autofree char *hash = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)text->str, text->len);
    return g_strdup_printf("%o %s", st.st_mode, hash);
}

static void entry_judge(Survey *survey, int folder, const FolderEntry *entry, const char *path, const char *reason) {
    char target[PATH_MAX] = "";
    g_autofree char *state = NULL;
    if (entry->type == DT_LNK && readlinkat(folder, entry->name, target, sizeof target - 1) > 0) {
        reason = reason ? reason : risk_of_link(path, target);
        state = reason ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, target, -1) : NULL;
    } else if (entry->type == DT_REG && (reason || risk_needs_contents(path)) && !g_str_has_suffix(path, ".sample")) {
        state = file_state(folder, path, &reason);
    }
    if (state && survey->risky->len < FOUND_LIMIT)
        dicts_add(survey->risky,
                  dict_new("path", value_bytes(path), "reason", value_text(reason), "state", value_text(state), NULL));
}

/* Hiding a link would leave what it leads to in sight. */
static void hidden_add(Survey *survey, const char *path) {
    g_autofree char *whole = g_build_filename(survey->workspace, path, NULL);
    g_autofree char *real = realpath(whole, NULL);
    if (real && g_str_has_prefix(real, survey->workspace) && real[strlen(survey->workspace)] == '/')
        list_add(survey->hidden, real);
}

typedef struct {
    char *path;
    const char *reason;
    unsigned depth;
    bool casual; /* its risky files count */
} Place;

static bool place_survey(Survey *survey, int top, const Place *place, GQueue *next, GError **error) {
    auto_fd int folder = tree_open(top, place->path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder < 0 ? NULL : folder_list(folder);
    /* A sandbox could shut a folder to keep it from being searched, and open it again after the start. */
    if (!entries && survey->thorough && errno != ENOENT) {
        struct stat st;
        if (errno != EACCES || fstatat(top, place->path, &st, AT_SYMLINK_NOFOLLOW) < 0)
            return path_error("search for files to hide in", place->path, error);
        hidden_add(survey, place->path);
    }
    bool gits = path_is_gits(place->path);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *path = path_join(place->path, entry->name);
        const char *reason = place->reason || !place->casual ? place->reason : risk_of_path(path, false);
        survey->entries++;
        if (!gits && project_hides(survey->project, path, entry->type == DT_DIR)) {
            hidden_add(survey, path);
            continue;
        }
        if (entry->type != DT_DIR && place->casual)
            entry_judge(survey, folder, entry, path, reason);
        bool casual = place->casual && place->depth < CASUAL_DEPTH && !g_strv_contains(SKIPPED, entry->name);
        if (entry->type == DT_DIR && (casual || survey->thorough) &&
            !(gits && g_strv_contains(GIT_DATA_FOLDERS, entry->name)))
            g_queue_push_tail(
                next, g_memdup2(&(Place){g_steal_pointer(&path), reason, place->depth + 1, casual}, sizeof(Place)));
    }
    return survey->hidden->len <= FOUND_LIMIT ||
           error_set(error, ERROR_LIMIT, "more than %d files would be hidden: hide their folders instead", FOUND_LIMIT);
}

/* Breadth first, so that in a huge tree it is the deepest files that go unseen. */
GVariant *survey_run(GVariant *about, GError **error) {
    g_autoptr(Project) project = project_new(about);
    g_autoptr(GPtrArray) hidden = list_new();
    g_autoptr(GPtrArray) risky = dicts_new();
    Survey survey = {project, dict_string(about, "workspace"), project_has_patterns(project), 0, hidden, risky};
    auto_fd int top = file_open(AT_FDCWD, survey.workspace, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    GQueue next = G_QUEUE_INIT;
    bool ok = (top >= 0 || path_error("open", survey.workspace, error)) && risks_load(error);
    g_queue_push_tail(&next, g_memdup2(&(Place){g_strdup(""), NULL, 0, true}, sizeof(Place)));
    while (next.length > 0) {
        g_autofree Place *place = g_queue_pop_head(&next);
        g_autofree char *path = place->path;
        if (ok && (survey.thorough || survey.entries < CASUAL_ENTRIES))
            ok = place_survey(&survey, top, place, &next, error);
    }
    return ok ? dict_new("hidden", value_bytes_list(list_strv(hidden)), "risky", dicts_pack(risky), NULL) : NULL;
}
