#include "helpers/engine/authority.h"

#include "common/protocol/layout.h"

#include <linux/openat2.h>
#include <sys/stat.h>

#define LIST FOLDER_INSIDE "/bundle.pem"
#define LIST_LIMIT ((size_t)8 << 20)
#define LIST_VARIABLES                                                                                                 \
    STRV("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",             \
         "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "AWS_CA_BUNDLE", "DENO_CERT", "CONDA_SSL_VERIFY")
#define APT_SETTINGS "Acquire::https::CAInfo \"" LIST "\";\n"
#define JAVA_OPTION "-Djavax.net.ssl.trustStore=" FOLDER_INSIDE "/cacerts"

void authority_add_to_process(json_object *process) {
    if (!json_object_is_type(process, json_type_object))
        return;
    json_object *env = array_ensure(process, "env");
    size_t index = 0;
    /* Many images name the system's list, which ours includes. Any other is somebody's choice. */
    for (const char *const *name = LIST_VARIABLES; *name; name++) {
        const char *chosen = variable_find(env, *name, &index);
        if (!chosen || g_strv_contains(CERTIFICATE_BUNDLES, chosen))
            variable_put(env, index, *name, LIST);
    }
    if (!variable_find(env, "APT_CONFIG", &index))
        variable_put(env, index, "APT_CONFIG", FOLDER_INSIDE "/apt.conf");
    /* Of two such options the later holds. */
    const char *own = variable_find(env, "JAVA_TOOL_OPTIONS", &index);
    g_autofree char *options = g_strconcat(JAVA_OPTION, own ? " " : NULL, own, NULL);
    variable_put(env, index, "JAVA_TOOL_OPTIONS", options);
}

/* The image may trust authorities that the host doesn't. NULL if it has no list. */
static GString *image_list_read(json_object *config, const char *bundle) {
    const char *path = json_object_get_string(json_object_object_get(json_object_object_get(config, "root"), "path"));
    auto_fd int folder = open(bundle, O_PATH | O_CLOEXEC);
    auto_fd int root = path ? openat(folder, path, O_PATH | O_CLOEXEC) : -1;
    GString *list = NULL;
    for (const char *const *name = CERTIFICATE_BUNDLES; *name && !list; name++) {
        auto_fd int file = file_open(root, *name, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
        g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
        list = file >= 0 ? file_read(AT_FDCWD, opened, LIST_LIMIT) : NULL;
    }
    return list;
}

/* OpenSSL would parse a certificate that both have twice, at the start of every program. */
static void list_extend(GString *list, const GString *more) {
    static const char end_line[] = "-----END CERTIFICATE-----";
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *all = g_strconcat(list->str, "\n", more ? more->str : "", NULL);
    g_string_truncate(list, 0);
    for (const char *at = all, *end; (at = strstr(at, "-----BEGIN CERTIFICATE-----")) && (end = strstr(at, end_line));
         at = end) {
        char *certificate = g_strndup(at, (size_t)(end - at));
        if (g_hash_table_add(known, certificate))
            g_string_append_printf(list, "%s%s\n", certificate, end_line);
    }
}

static GString *live_read(const char *name, GError **error) {
    g_autofree char *path = g_build_filename(LIVE_INSIDE, name, NULL);
    GString *contents = file_read(AT_FDCWD, path, LIST_LIMIT);
    if (!contents)
        error_format_errno(error, "cannot read %s", path);
    return contents;
}

static bool file_put(const char *folder, const char *name, const char *data, size_t size, GError **error) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return file_publish(path, data, size, error);
}

static bool files_write(const char *folder, const GString *image_list, GError **error) {
    g_autoptr(GString) list = live_read("bundle.pem", error);
    g_autoptr(GString) store = list ? live_read("cacerts", error) : NULL;
    if (!store)
        return false;
    list_extend(list, image_list);
    if (!file_put(folder, "bundle.pem", list->str, list->len, error) ||
        !file_put(folder, "cacerts", store->str, store->len, error))
        return false;
    return file_put(folder, "apt.conf", APT_SETTINGS, strlen(APT_SETTINGS), error);
}

bool authority_add_to_container(json_object *config, const char *bundle, const char *folder, GError **error) {
    g_autoptr(GString) image_list = image_list_read(config, bundle);
    if (!files_write(folder, image_list, error))
        return false;
    authority_add_to_process(json_object_object_get(config, "process"));
    return true;
}
