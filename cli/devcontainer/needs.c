#include "cli/devcontainer/needs.h"

#include "cli/agent/host.h"
#include "cli/image/dockerfile.h"
#include "cli/image/pull.h"
#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/protocol/image.h"

#define NEEDS_LIMIT 128
#define FILES_LIMIT 64
#define ADDRESS "\\b(?:https?|hkps?)://(?:[^\\s/@\"']+@)?([a-z0-9-]+(?:\\.[a-z0-9-]+)+(?::[0-9]+)?)(?![\\w$.{-])"

/* The first group of each match. */
static GPtrArray *matches_list(const char *pattern, const char *text) {
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GPtrArray *found = list_new();
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match) && found->len < NEEDS_LIMIT;
         g_match_info_next(match, NULL)) {
        g_autofree char *group = g_match_info_fetch(match, 1);
        list_add_unique(found, group);
    }
    return found;
}

static void host_add(GPtrArray *rules, const char *host) {
    g_autofree char *rule = image_rule_settle(host);
    g_autoptr(GPtrArray) companions = host_hints("Companions");
    if (!rule || rules->len >= NEEDS_LIMIT)
        return;
    list_add_unique(rules, rule);
    for (unsigned i = 0; i < companions->len; i += 2)
        if (str_equal(companions->pdata[i], rule))
            list_add_unique(rules, companions->pdata[i + 1]);
}

void needs_add_script(GPtrArray *rules, const char *text) {
    g_autoptr(GRegex) comment = g_regex_new("(^|\\s)#.*", G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autofree char *code = g_regex_replace_literal(comment, text, -1, 0, "", 0, NULL);
    g_autoptr(GPtrArray) hints = host_hints("Registries");
    g_autoptr(GPtrArray) hosts = matches_list(ADDRESS, code ? code : "");
    for (unsigned i = 0; code && i < hints->len; i += 2) {
        g_autofree char *word = g_strconcat("\\b\\Q", hints->pdata[i + 1], "\\E\\b", NULL);
        if (g_regex_match_simple(word, code, G_REGEX_RAW, 0))
            list_add_unique(rules, hints->pdata[i]);
    }
    for (const char *const *host = list_strv(hosts); *host; host++)
        host_add(rules, *host);
}

/* A link could give a hidden file's text the name of a script. */
static void file_append(GString *all, const char *project, const char *path) {
    g_autofree char *plain = g_canonicalize_filename(path, project);
    g_autofree char *real = realpath(plain, NULL);
    g_auto(GStrv) lines = str_equal(real, plain) && path_within(real, project) ? ini_read_lines(real, NULL) : NULL;
    for (char **line = lines; line && *line; line++)
        g_string_append_printf(all, "%s\n", *line);
}

GString *folder_read_texts(const char *project, const char *folder, const char *pattern) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    g_autoptr(GPtrArray) paths = list_new();
    GString *all = g_string_new(NULL);
    for (const char *name; listing && paths->len < FILES_LIMIT && (name = g_dir_read_name(listing));)
        if (g_pattern_match_simple(pattern, name))
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    list_sort(paths);
    for (const char *const *path = list_strv(paths); *path; path++)
        file_append(all, project, *path);
    return all;
}

static void image_add(GPtrArray *rules, const char *reference) {
    g_autofree char *registry = reference_registry(reference);
    if (str_equal(registry, "docker.io") || str_equal(registry, "ghcr.io"))
        list_add_unique(rules, str_equal(registry, "ghcr.io") ? "@ghcr" : "@dockerhub");
    else
        host_add(rules, registry);
}

/* Compose's syntax is left to Compose, so every Dockerfile that is near counts. */
static void compose_add(GPtrArray *rules, const Container *container) {
    const char *project = container->draft->project;
    g_autoptr(GString) files = g_string_new(NULL);
    for (const char *const *path = list_strv(container->compose_files); *path; path++)
        file_append(files, project, *path);
    g_autoptr(GPtrArray) images = matches_list("^\\s*image:\\s*[\"']?([^\\s\"']+)", files->str);
    bool builds = g_regex_match_simple("^\\s*build:", files->str, G_REGEX_RAW | G_REGEX_MULTILINE, 0);
    for (const char *const *folder = STRV(container->folder, project); builds && *folder; folder++) {
        g_autoptr(GString) text = folder_read_texts(project, *folder, "*Dockerfile*");
        g_autoptr(GPtrArray) bases = dockerfile_list_bases(text->str, NULL, NULL);
        for (unsigned i = 0; i < bases->len; i++)
            list_add(images, dict_string(bases->pdata[i], "reference"));
        needs_add_script(rules, text->str);
    }
    for (const char *const *image = list_strv(images); *image; image++)
        image_add(rules, *image);
}

GPtrArray *needs_of_commands(const Container *container) {
    const char *project = container->draft->project;
    GPtrArray *rules = list_new();
    g_autoptr(GString) text = g_string_new(container->scripts->str);
    g_autoptr(GPtrArray) called = matches_list("([\\w./-]+\\.sh)\\b", container->scripts->str);
    g_autoptr(GPtrArray) hints = host_hints("Registries");
    for (const char *const *path = list_strv(called); *path; path++)
        file_append(text, project, *path);
    for (unsigned i = 0; i < hints->len; i += 2) {
        g_autofree char *path = g_build_filename(project, hints->pdata[i + 1], NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            list_add_unique(rules, hints->pdata[i]);
    }
    needs_add_script(rules, text->str);
    if (container->compose_files)
        compose_add(rules, container);
    return rules;
}
