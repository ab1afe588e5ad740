/* Turns the paths of a draft into shares. The other sandboxes show everything but what is denied, while ours shows only
 * what is shared, and hides only in the workspace. So elsewhere, a denial narrows the share that it touches, or
 * withholds it. */
#include "cli/import/draft.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/system/credentials.h"

#include <fnmatch.h>

typedef struct {
    char *label;
    const char *text; /* as the file has it */
    char *path;       /* absolute, with its links: the daemon judges whether to follow them */
    char *real;
    bool pattern;
    bool relative; /* to the project */
} Spot;

typedef struct {
    Draft *draft;
    char *home;
    char *project; /* NULL in a folder that can't be a workspace */
    GPtrArray *spots[WISH_KINDS];
    GPtrArray *shared; /* the real paths of the shares so far */
    GPtrArray *writable;
} Paths;

static void spot_free(void *data) {
    Spot *spot = data;
    g_free(spot->label);
    g_free(spot->path);
    g_free(spot->real);
    g_free(spot);
}

static void paths_clear(Paths *paths) {
    for (WishKind kind = WISH_ALLOW_READ; kind < WISH_KINDS; kind++)
        g_ptr_array_unref(paths->spots[kind]);
    g_ptr_array_unref(paths->shared);
    g_ptr_array_unref(paths->writable);
    g_free(paths->home);
    g_free(paths->project);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Paths, paths_clear)

/* Follows the links in as much of an absolute path as exists. */
static char *path_follow(const char *path) {
    g_autofree char *start = g_strndup(path, PATH_MAX);
    for (;;) {
        g_autofree char *real = realpath(*start ? start : "/", NULL);
        char *slash = strrchr(start, '/');
        if (real || !slash)
            return g_build_filename(real ? real : "/", path + strlen(start), NULL);
        *slash = '\0';
    }
}

static Spot *spot_new(const Draft *draft, const Wish *wish) {
    const char *text = wish->text;
    bool in_home = str_equal(text, "~") || g_str_has_prefix(text, "~/");
    const char *base = in_home ? g_get_home_dir() : *text == '/' ? "/" : wish->base ? wish->base : draft->project;
    g_autofree char *shown = text_quote(text);
    g_autofree char *joined = g_build_filename(base, text + in_home, NULL);
    if (g_str_has_suffix(joined, "/**"))
        joined[strlen(joined) - strlen("**")] = '\0';
    Spot *spot = g_new0(Spot, 1);
    spot->text = text;
    spot->label = g_strdup_printf("%s %s", wish->place, shown);
    spot->path = g_canonicalize_filename(joined + MAX(strspn(joined, "/"), 1) - 1, "/");
    spot->real = path_follow(spot->path);
    spot->pattern = strpbrk(text, "*?[") && strpbrk(spot->path, "*?[") && access(spot->path, F_OK) < 0;
    spot->relative = !in_home && *text != '/' && str_equal(base, draft->project);
    return spot;
}

/* What is left of a pattern below the folder, from any "**" above that; NULL if it can match nothing there, and "" if
 * it covers all of it. *floats says that it is no more about this folder than about any other. */
static char *pattern_below(const Spot *denial, const char *folder, bool *floats) {
    g_auto(GStrv) patterns = g_strsplit(denial->real + 1, "/", -1);
    g_auto(GStrv) names = g_strsplit(folder + 1, "/", -1);
    size_t i = 0;
    for (; patterns[i] && names[i] && !strstr(patterns[i], "**"); i++)
        if (!str_equal(patterns[i], names[i]) && (!denial->pattern || fnmatch(patterns[i], names[i], 0) != 0))
            return NULL;
    *floats = patterns[i] && names[i];
    /* What follows the stars may name a part of the folder's own path. */
    for (size_t j = i; *floats && patterns[i + 1] && names[j]; j++)
        *floats = fnmatch(patterns[i + 1], names[j], 0) != 0;
    return g_strjoinv("/", patterns + i);
}

/* Whether a denial can cover the folder, or something in it. */
static bool spot_touches(const Spot *denial, const char *folder) {
    bool floats = false;
    g_autofree char *rest = pattern_below(denial, folder, &floats);
    return rest != NULL;
}

/* A pattern for names at any depth would otherwise withhold every share. */
static bool spot_floats(const Spot *denial, const char *folder) {
    bool floats = false;
    g_autofree char *rest = pattern_below(denial, folder, &floats);
    return rest && floats;
}

static bool read_is_denied(const Paths *paths, const Spot *denial, const char *folder) {
    if (!spot_touches(denial, folder))
        return false;
    for (unsigned i = 0; i < paths->spots[WISH_ALLOW_READ]->len; i++) {
        const Spot *exception = paths->spots[WISH_ALLOW_READ]->pdata[i];
        if (path_within(exception->real, denial->real) && path_within(folder, exception->real))
            return false;
    }
    return true;
}

static const Spot *read_denial_find(const Paths *paths, const char *folder) {
    for (unsigned i = 0; i < paths->spots[WISH_DENY_READ]->len; i++)
        if (read_is_denied(paths, paths->spots[WISH_DENY_READ]->pdata[i], folder) &&
            !spot_floats(paths->spots[WISH_DENY_READ]->pdata[i], folder))
            return paths->spots[WISH_DENY_READ]->pdata[i];
    return NULL;
}

/* Why a template can't name it; NULL if it can. */
static const char *spelling_obstacle(const Spot *spot) {
    g_autofree char *shown = text_escape(spot->path);
    if (spot->pattern)
        return "a template takes no wildcards, so name each path";
    return !str_equal(shown, spot->path) ? "a template can't spell its unprintable characters"
           : !path_is_clean(spot->path)  ? "it is too long"
                                         : NULL;
}

/* Why ReadOnlyPaths= can't keep it from being written in a writable folder; NULL if it can. */
static const char *protection_obstacle(const Spot *denial, const char *folder) {
    return spelling_obstacle(denial)           ? spelling_obstacle(denial)
           : path_within(folder, denial->real) ? "it covers the whole folder"
           : access(denial->real, F_OK) < 0    ? "only what exists can be made read-only, so create it and import again"
                                               : NULL;
}

static const Spot *write_denial_find(const Paths *paths, const char *folder) {
    for (unsigned i = 0; i < paths->spots[WISH_DENY_WRITE]->len; i++) {
        const Spot *denial = paths->spots[WISH_DENY_WRITE]->pdata[i];
        if (spot_touches(denial, folder) && !spot_floats(denial, folder) && protection_obstacle(denial, folder))
            return denial;
    }
    return NULL;
}

/* Why the daemon would refuse to share it; NULL if it wouldn't. */
static const char *share_obstacle(const Paths *paths, const char *real) {
    if (g_strv_contains(STRV("/tmp", "/etc"), real) || path_within_any(real, LAYOUT_KERNEL))
        return "a sandbox has its own";
    if (share_is_unsafe(real, paths->home))
        return "sharing it would expose keys or host services, so name the folders in it that are needed";
    for (const char *const *place = credential_places(); *place; place++) {
        g_autofree char *path = g_build_filename(paths->home, *place, NULL);
        if (path_within(path, real) || path_within(real, path))
            return "sharing it would expose credentials, so name the folders that are needed, or lend a secret";
    }
    return NULL;
}

/* Optional, since the other sandboxes also start without it. */
static void share_print(const Paths *paths, const char *key, const Spot *spot) {
    const char *home = g_get_home_dir();
    bool in_home = path_is_clean(home) && home[1] && path_within(spot->path, home);
    g_autofree char *word = g_strconcat(in_home ? "-~" : "-", spot->path + (in_home ? strlen(home) : 0), NULL);
    draft_set(paths->draft, key, word);
}

static bool is_writable(const Paths *paths, const char *real) {
    return (paths->project && path_within(real, paths->project)) || path_within_any(real, list_strv(paths->writable));
}

static bool project_is_missed(const Paths *paths, const Spot *spot, const char *kind) {
    if (spot->relative && !paths->project)
        draft_note(paths->draft, kind, spot->label, "it is relative, so import from the project's folder");
    return spot->relative && !paths->project;
}

static bool share_admit(const Paths *paths, const Spot *spot) {
    /* The workspace needs no line. */
    if (spot->relative && paths->project && path_within(spot->real, paths->project))
        return false;
    if (project_is_missed(paths, spot, NOTE_OMITTED))
        return false;
    const char *obstacle = spelling_obstacle(spot) ? spelling_obstacle(spot) : share_obstacle(paths, spot->real);
    const Spot *denial = obstacle ? NULL : read_denial_find(paths, spot->real);
    if (obstacle)
        draft_note(paths->draft, NOTE_OMITTED, spot->label, "%s", obstacle);
    else if (denial)
        draft_note(paths->draft, NOTE_OMITTED, spot->label, "sharing it would expose %s", denial->label);
    else
        list_add(paths->shared, spot->real);
    return !obstacle && !denial;
}

static void write_allow(Paths *paths, const Spot *spot) {
    if (!share_admit(paths, spot))
        return;
    const Spot *denial = write_denial_find(paths, spot->real);
    share_print(paths, denial ? "ReadOnlyPaths" : "ReadWritePaths", spot);
    if (denial)
        draft_note(paths->draft, NOTE_OMITTED, spot->label, "it is shared read-only because of %s: %s", denial->label,
                   protection_obstacle(denial, spot->real));
    else
        list_add(paths->writable, spot->real);
}

static void read_allow(Paths *paths, const Spot *spot) {
    if (!is_writable(paths, spot->real) && share_admit(paths, spot))
        share_print(paths, "ReadOnlyPaths", spot);
}

static void shares_note(const Paths *paths, const Spot *denial, GPtrArray *shares, const char *consequence) {
    for (const char *const *share = list_strv(shares); *share; share++) {
        g_autofree char *shown = text_quote(*share);
        if (spot_floats(denial, *share))
            draft_note(paths->draft, NOTE_WIDER, denial->label, "what it matches in the share %s is %s", shown,
                       consequence);
    }
}

static void write_deny(Paths *paths, const Spot *spot) {
    bool in_project = paths->project && spot_touches(spot, paths->project);
    const char *obstacle = in_project ? protection_obstacle(spot, paths->project) : NULL;
    shares_note(paths, spot, paths->writable, "writable");
    if (project_is_missed(paths, spot, NOTE_WIDER))
        return;
    if (obstacle)
        draft_note(paths->draft, NOTE_WIDER, spot->label, "the workspace is writable: %s", obstacle);
    else if (is_writable(paths, spot->real))
        share_print(paths, "ReadOnlyPaths", spot);
    else
        draft_note(paths->draft, NOTE_OMITTED, spot->label, "it needs no line, unless it lies in your workspace");
}

/* The pattern for Hide= that does the same in the workspace; NULL if it is not about a part of that. As in .gitignore,
 * a bare name counts at any depth. */
static char *hiding_of(const Paths *paths, const Spot *spot) {
    bool floats = false;
    bool bare = spot->relative && !strchr(spot->text, '/') && spot->text[strspn(spot->text, ".*")];
    if (bare)
        return g_strdup(spot->text);
    /* Without a project, a pattern still holds for whichever the template is used in. */
    g_autofree char *folder = paths->project   ? g_strdup(paths->project)
                              : spot->relative ? path_follow(paths->draft->project)
                                               : g_build_filename(paths->home, "project", NULL);
    g_autofree char *rest = pattern_below(spot, folder, &floats);
    if (!rest || !rest[strspn(rest, "*/")] || (!paths->project && !spot->relative && !floats))
        return NULL;
    g_autoptr(GString) pattern = g_string_new(g_str_has_prefix(rest, "**/") ? "" : "/");
    for (const char *c = rest; *c; c++)
        g_string_append_printf(pattern, !spot->pattern && strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
    return g_strdup(pattern->str);
}

static const char *system_shown(const Paths *paths, const Spot *spot) {
    for (const char *const *folder = LAYOUT_SYSTEM; *folder; folder++)
        if (read_is_denied(paths, spot, *folder) && !spot_floats(spot, *folder))
            return *folder;
    return read_is_denied(paths, spot, "/etc") && !spot_floats(spot, "/etc") ? "parts of /etc" : NULL;
}

static void read_deny(Paths *paths, const Spot *spot) {
    const char *system = system_shown(paths, spot);
    g_autofree char *hiding = hiding_of(paths, spot);
    g_autofree char *shown = hiding ? text_escape(hiding) : NULL;
    shares_note(paths, spot, paths->shared, "readable");
    if (hiding && str_equal(shown, hiding)) {
        g_autofree char *word = g_strconcat(strchr("!#", hiding[0]) ? "\\" : "", hiding, NULL);
        draft_set(paths->draft, "Hide", word);
        if (paths->project && !spot->relative && !path_within(spot->real, paths->project) &&
            g_str_has_prefix(hiding, "**/") && !spot_floats(spot, paths->project))
            draft_note(paths->draft, NOTE_WIDER, spot->label, "Hide= doesn't match a part of the workspace's own path");
    } else if (project_is_missed(paths, spot, NOTE_WIDER)) {
        return;
    } else if (paths->project && read_is_denied(paths, spot, paths->project)) {
        draft_note(paths->draft, NOTE_WIDER, spot->label, "the workspace itself can't be hidden, so name its parts");
    } else if (system) {
        draft_note(paths->draft, NOTE_WIDER, spot->label, "every sandbox can read what is public in %s", system);
    } else {
        draft_note(paths->draft, NOTE_OMITTED, spot->label,
                   "it stays outside without a line, except for what is your workspace, repository or toolchain");
    }
}

static void project_explain(const Paths *paths) {
    bool relative = false;
    bool writable = !paths->draft->writes_need_a_wish;
    g_autofree char *project = path_follow(paths->draft->project);
    g_autofree char *shown = text_quote(project);
    for (WishKind kind = WISH_ALLOW_READ; kind < WISH_KINDS; kind++) {
        for (unsigned i = 0; i < paths->spots[kind]->len; i++) {
            const Spot *spot = paths->spots[kind]->pdata[i];
            relative = relative || (kind != WISH_DENY_READ && spot->relative && !str_equal(spot->real, project));
            writable = writable || (kind == WISH_ALLOW_WRITE && path_within(project, spot->real));
        }
    }
    if (relative && paths->project)
        draft_note(paths->draft, NOTE_PLAIN, "relative paths",
                   "they start at %s, so use this template for that workspace alone", shown);
    if (!writable)
        draft_note(paths->draft, NOTE_WIDER, "the workspace",
                   "the file doesn't make all of it writable, but a template does; start with `--read-only .`");
}

static void spots_settle(Paths *paths, WishKind kind, void (*settle)(Paths *, const Spot *)) {
    for (unsigned i = 0; i < paths->spots[kind]->len; i++)
        settle(paths, paths->spots[kind]->pdata[i]);
}

void draft_settle_paths(Draft *draft) {
    g_auto(Paths) paths = {.draft = draft,
                           .home = path_follow(g_get_home_dir()),
                           .project = path_follow(draft->project),
                           .shared = list_new(),
                           .writable = list_new()};
    if (share_obstacle(&paths, paths.project))
        g_clear_pointer(&paths.project, g_free);
    for (WishKind kind = WISH_ALLOW_READ; kind < WISH_KINDS; kind++) {
        paths.spots[kind] = g_ptr_array_new_with_free_func(spot_free);
        for (unsigned i = 0; i < draft->wishes[kind]->len; i++)
            g_ptr_array_add(paths.spots[kind], spot_new(draft, draft->wishes[kind]->pdata[i]));
    }
    project_explain(&paths);
    /* The later ones depend on what is writable. */
    spots_settle(&paths, WISH_ALLOW_WRITE, write_allow);
    spots_settle(&paths, WISH_ALLOW_READ, read_allow);
    spots_settle(&paths, WISH_DENY_WRITE, write_deny);
    spots_settle(&paths, WISH_DENY_READ, read_deny);
}
