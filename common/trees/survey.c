#include "common/trees/survey.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-settings.h"
#include "common/trees/held.h"
#include "common/trees/private.h"
#include "common/trees/project.h"
#include "common/trees/refs.h"
#include "common/trees/risk.h"

#include <linux/openat2.h>

/* Every start, stop and command pays for this walk, so it keeps to where people put their own files. */
#define SKIPPED STRV("node_modules", "__pycache__", ".venv", "venv", "target", ".tox", ".cache")
#define SURVEY_DEPTH 8
#define SURVEY_ENTRIES 200000
#define FOUND_LIMIT 4096

typedef struct {
    Project *project;
    int top;
    GQueue places; /* still to be listed */
    unsigned entries;
    GPtrArray *risky;
} Survey;

typedef struct {
    char *path;
    const char *reason; /* why all that is in it is risky */
    unsigned depth;
} Place;

/* Of the settings that can run something. Everyday git changes the others. */
static char *settings_state(const char *data, size_t size) {
    g_autoptr(GString) text = g_string_new_len(data, (gssize)size);
    g_autoptr(GPtrArray) entries = config_parse(text);
    g_autoptr(GString) risky = g_string_new(entries ? NULL : text->str);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const ConfigEntry *entry = entries->pdata[i];
        if (!str_equal(entry->key, "core.worktree") && !setting_is_safe("", entry->key, entry->value))
            config_append(risky, entry);
    }
    return risky->len > 0 ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, risky->str, -1) : NULL;
}

/* The state of a file or a link; NULL if it isn't risky. *reason is why its path is, and becomes why the file is. */
static char *contents_state(const char *path, mode_t mode, const char *data, size_t size, const char **reason) {
    if (S_ISLNK(mode)) {
        g_autofree char *target = g_strndup(data, size);
        if (!*reason)
            *reason = risk_of_link(path, target);
        return *reason ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, target, -1) : NULL;
    }
    /* The guard sees to it that a new repository, worktree or submodule is harmless in itself. */
    if (path_is_gits(path) && (!*reason || g_str_has_prefix(path_name(path), "config")))
        return *reason ? settings_state(data, size) : NULL;
    if (!*reason) {
        g_autofree char *part = risk_in_contents(path, data, size, reason);
        return part ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, part, -1) : NULL;
    }
    g_autofree char *hash = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)data, size);
    return g_strdup_printf("%o %s", mode, hash);
}

bool survey_state_matches(const char *state, const char *path, mode_t mode, const char *data, size_t size) {
    if (mode == 0)
        return state == NULL;
    const char *reason = risk_of_path(path, true);
    mode_t seen = state && strchr(state, ' ') ? (mode_t)strtoul(state, NULL, 8) : mode;
    mode_t significant = S_IFMT | S_IXUSR | S_IWOTH | S_ISUID | S_ISGID;
    if (size > SURVEY_HASHED_LIMIT || (seen & significant) != (mode & significant))
        return false;
    g_autofree char *expected = contents_state(path, seen, data, size, &reason);
    return str_equal(state, expected);
}

static char *file_state(int folder, const char *path, const char **reason) {
    struct stat st;
    if (fstatat(folder, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    g_autoptr(GString) text = tree_read(folder, path_name(path), SURVEY_HASHED_LIMIT);
    if (text)
        return contents_state(path, st.st_mode, text->str, text->len, reason);
    if (!*reason)
        g_free(risk_in_contents(path, "", 0, reason));
    return g_strdup_printf("%ju %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
}

static void entry_judge(Survey *survey, int folder, const FolderEntry *entry, const char *path, const char *reason) {
    char target[PATH_MAX] = "";
    g_autofree char *state = NULL;
    if (entry->type == DT_LNK && readlinkat(folder, entry->name, target, sizeof target - 1) > 0)
        state = contents_state(path, S_IFLNK, target, strlen(target), &reason);
    else if (entry->type == DT_REG && (reason || risk_needs_contents(path)) && !g_str_has_suffix(path, ".sample"))
        state = file_state(folder, path, &reason);
    if (state && survey->risky->len < FOUND_LIMIT)
        dicts_add(survey->risky,
                  dict_new("path", value_bytes(path), "reason", value_text(reason), "state", value_text(state), NULL));
}

static void place_add(Survey *survey, const char *path, const char *reason, unsigned depth) {
    Place *place = g_new(Place, 1);
    *place = (Place){g_strdup(path), reason, depth};
    g_queue_push_tail(&survey->places, place);
}

static void place_survey(Survey *survey, const Place *place) {
    auto_fd int folder = tree_open(survey->top, place->path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder < 0 ? NULL : folder_list(folder);
    bool gits = path_is_gits(place->path);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *path = path_join(place->path, entry->name);
        const char *reason = risk_of_path(path, place->reason != NULL);
        survey->entries++;
        /* The sandbox can make a file under a hidden name, such as .envrc. */
        bool risky_file = reason && entry->type != DT_DIR;
        if (!gits && !risky_file && project_hides(survey->project, path, entry->type == DT_DIR))
            continue;
        if (entry->type != DT_DIR)
            entry_judge(survey, folder, entry, path, reason);
        else if (place->depth < SURVEY_DEPTH && !g_strv_contains(SKIPPED, entry->name) &&
                 !(gits && g_strv_contains(GIT_DATA_FOLDERS, entry->name)))
            place_add(survey, path, reason, place->depth + 1);
    }
}

/* Each takes the place of the host's file of that path. */
static void held_survey(Survey *survey, int store, const char *workspace) {
    g_autoptr(GPtrArray) all = held_list(store, survey->project, workspace);
    for (unsigned i = 0; i < MIN(all->len, FOUND_LIMIT); i++) {
        const Held *held = all->pdata[i];
        size_t size = 0;
        const char *data = node_data(&held->new, &size);
        bool settings = str_equal(held->part, PRIVATE_SETTINGS);
        g_autofree char *hash = settings ? settings_state(data, size)
                                         : g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)data, size);
        g_autofree char *state = g_strdup_printf("private:%o:%s", held->new.mode, hash ? hash : "");
        for (unsigned j = survey->risky->len; j-- > 0;)
            if (str_equal(dict_string(survey->risky->pdata[j], "path"), held->path))
                g_ptr_array_remove_index(survey->risky, j);
        const char *status = held->old.mode == 0 ? "added" : held->new.mode == 0 ? "deleted" : "modified";
        dicts_add(survey->risky, dict_new("path", value_bytes(held->path), "reason", value_text(held->reason), "state",
                                          value_text(state), "status", value_text(status), NULL));
    }
}

/* Breadth first, so that in a huge tree it is the deepest files that go unseen. */
GVariant *survey_run(GVariant *about, int store, GError **error) {
    const char *workspace = dict_string(about, "workspace");
    auto_fd int top = file_open(AT_FDCWD, workspace, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (top < 0) {
        path_error("open", workspace, error);
        return NULL;
    }
    if (!risks_load(about, error))
        return NULL;
    g_autoptr(Project) project = project_new(about);
    g_autoptr(GPtrArray) risky = dicts_new();
    g_autoptr(GVariant) git = dict_child(about, "git");
    Survey survey = {.project = project, .top = top, .risky = risky};
    place_add(&survey, "", NULL, 0);
    while (survey.places.length > 0) {
        g_autofree Place *place = g_queue_pop_head(&survey.places);
        if (survey.entries < SURVEY_ENTRIES)
            place_survey(&survey, place);
        g_free(place->path);
    }
    held_survey(&survey, store, workspace);
    return dict_new("risky", dicts_pack(risky), "history",
                    refs_describe(dict_string(git, "common"), dict_string(git, "own")), NULL);
}
