#include "common/system/public.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"

#include <glob.h>

#define LIST_PATH DATA_FOLDER "/public-files"
#define LIST_LIMIT 65536
#define JAVA_STORES                                                                                                    \
    STRV("/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts", "/etc/pki/ca-trust/extracted/java/cacerts",           \
         "/var/lib/ca-certificates/java-cacerts", "/usr/lib*/jvm/*/lib/security/cacerts",                              \
         "/usr/lib*/jvm/*/jre/lib/security/cacerts", "/opt/*/lib/security/cacerts")

bool mode_is_public(mode_t mode) {
    return (S_ISREG(mode) && (mode & S_IROTH)) || (S_ISDIR(mode) && (mode & S_IROTH) && (mode & S_IXOTH));
}

bool path_is_public(const char *real) {
    g_autofree char *path = g_strdup(real);
    for (char *slash = path + strlen(path); slash != path; slash = strrchr(path, '/')) {
        struct stat st;
        *slash = '\0';
        if (stat(path, &st) < 0 || !mode_is_public(st.st_mode))
            return false;
    }
    return true;
}

static void matches_add(GPtrArray *paths, const char *pattern) {
    glob_t found = {0};
    for (size_t i = 0, any = glob(pattern, 0, NULL, &found) == 0; any && i < found.gl_pathc; i++) {
        g_autofree char *real = realpath(found.gl_pathv[i], NULL);
        if (real && path_is_public(real))
            list_add(paths, found.gl_pathv[i]);
    }
    globfree(&found);
}

GPtrArray *public_patterns_list(GError **error) {
    g_autoptr(GString) text = file_read(AT_FDCWD, LIST_PATH, LIST_LIMIT);
    if (!text) {
        error_format_errno(error, "cannot read " LIST_PATH);
        return NULL;
    }
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    GPtrArray *patterns = list_new();
    for (char **line = lines; *line; line++)
        if (**line == '/')
            list_add(patterns, *line);
    return patterns;
}

GPtrArray *public_files_list(GError **error) {
    g_autoptr(GPtrArray) patterns = public_patterns_list(error);
    if (!patterns)
        return NULL;
    GPtrArray *paths = list_new();
    for (const char *const *pattern = list_strv(patterns); *pattern; pattern++)
        matches_add(paths, *pattern);
    for (const char *const *bundle = CERTIFICATE_BUNDLES; *bundle; bundle++)
        if (!path_within_any(*bundle, list_strv(paths)))
            matches_add(paths, *bundle);
    return paths;
}

GPtrArray *java_stores_list(const char *const *search_path) {
    GPtrArray *stores = list_new();
    for (const char *const *pattern = JAVA_STORES; *pattern; pattern++) {
        glob_t found = {0};
        for (size_t i = 0, any = glob(*pattern, 0, NULL, &found) == 0; any && i < found.gl_pathc; i++)
            list_add(stores, found.gl_pathv[i]);
        globfree(&found);
    }
    for (const char *const *folder = search_path; *folder; folder++) {
        g_ptr_array_add(stores, g_build_filename(*folder, "../lib/security/cacerts", NULL));
        g_ptr_array_add(stores, g_build_filename(*folder, "../lib/jvm/lib/security/cacerts", NULL));
    }
    return stores;
}
