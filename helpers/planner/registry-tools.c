/* Where pip, uv, cargo and Go keep their registry, and how the answer is passed to the same tool inside. */
#include "helpers/planner/registry.h"

#define PYPI_INDEX "https://pypi.org/simple"

static const char *pip_setting(const Planner *planner, GHashTable *values, const char *variable, const char *name) {
    g_autofree char *install = g_strconcat("install.", name, NULL);
    g_autofree char *global = g_strconcat("global.", name, NULL);
    const char *value = planner_getenv(planner, variable);
    value = value ? value : g_hash_table_lookup(values, install);
    return value ? value : g_hash_table_lookup(values, global);
}

static char *index_allow(Planner *planner, const char *url) {
    char *plain = registry_allow(planner, url);
    if (plain && strstr(plain, "://pypi.org/"))
        g_free(registry_allow(planner, "https://files.pythonhosted.org"));
    return plain;
}

static const char *uv_index(Planner *planner, GHashTable *values) {
    g_autofree char *own = planner_user_path(planner, "XDG_CONFIG_HOME", ".config", "uv/uv.toml");
    for (const char *const *variable = STRV("UV_DEFAULT_INDEX", "UV_INDEX_URL"); *variable; variable++)
        if (planner_getenv(planner, *variable))
            return planner_getenv(planner, *variable);
    registry_read_settings(planner, "/etc/uv/uv.toml", values);
    registry_read_settings(planner, own, values);
    const char *url = g_hash_table_lookup(values, "index-url");
    return url || !str_equal(g_hash_table_lookup(values, "index.default"), "true")
               ? url
               : g_hash_table_lookup(values, "index.url");
}

void registry_add_pypi(Planner *planner) {
    g_autoptr(GHashTable) values = registry_settings_new();
    g_autofree char *legacy = g_build_filename(planner->home, ".pip/pip.conf", NULL);
    g_autofree char *own = planner_user_path(planner, "XDG_CONFIG_HOME", ".config", "pip/pip.conf");
    const char *chosen = planner_getenv(planner, "PIP_CONFIG_FILE");
    for (const char *const *path = STRV("/etc/xdg/pip/pip.conf", "/etc/pip.conf", legacy, own, chosen); *path; path++)
        registry_read_settings(planner, *path, values);

    g_autofree char *for_uv = index_allow(planner, uv_index(planner, values));
    const char *configured = pip_setting(planner, values, "PIP_INDEX_URL", "index-url");
    g_autofree char *index = index_allow(planner, configured ? configured : for_uv ? for_uv : PYPI_INDEX);
    g_autofree char *certificates =
        registry_share_certificates(planner, pip_setting(planner, values, "PIP_CERT", "cert"));
    planner->pip_has_certificates = certificates != NULL;
    g_autoptr(GString) config = g_string_new("[global]\n");
    if (index)
        g_string_append_printf(config, "index-url = %s\n", index);
    else
        planner_notice(planner, "@pypi allows nothing: pip's index-url is not an http or https address");
    if (certificates)
        g_string_append_printf(config, "cert = %s\n", certificates);
    const char *trusted = pip_setting(planner, values, "PIP_TRUSTED_HOST", "trusted-host");
    if (trusted && !strpbrk(trusted, "@\n"))
        g_string_append_printf(config, "trusted-host = %s\n", trusted);

    const char *extra = pip_setting(planner, values, "PIP_EXTRA_INDEX_URL", "extra-index-url");
    g_auto(GStrv) urls = g_strsplit_set(extra ? extra : "", " \t\n", -1);
    g_string_append(config, urls[0] ? "extra-index-url =" : "");
    for (char **url = urls; *url; url++) {
        g_autofree char *plain = index_allow(planner, *url);
        if (plain)
            g_string_append_printf(config, " %s", plain);
    }
    planner_add_file(planner, "/etc/pip.conf", g_string_append_c(config, '\n')->str);
    if (index && (configured || for_uv)) {
        g_autofree char *toml = g_strdup_printf("index-url = \"%s\"\n", for_uv ? for_uv : index);
        planner_add_file(planner, "/etc/uv/uv.toml", toml);
    }
}

void registry_add_crates(Planner *planner) {
    g_autoptr(GHashTable) values = registry_settings_new();
    for (const char *const *name = STRV("config.toml", "config"); *name; name++) {
        g_autofree char *path = planner_user_path(planner, "CARGO_HOME", ".cargo", *name);
        registry_read_settings(planner, path, values);
    }
    const char *mirror = g_hash_table_lookup(values, "source.crates-io.replace-with");
    g_autofree char *as_source = g_strconcat("source.", mirror, ".registry", NULL);
    g_autofree char *as_registry = g_strconcat("registries.", mirror, ".index", NULL);
    const char *url = g_hash_table_lookup(values, as_source);
    g_autofree char *plain = registry_allow(planner, url ? url : g_hash_table_lookup(values, as_registry));
    /* Many mirrors serve the index alone, and send clients on for the files. */
    g_free(registry_allow(planner, "https://static.crates.io"));
    if (!plain) {
        g_free(registry_allow(planner, "https://index.crates.io"));
        return;
    }
    /* cargo reads .cargo/config.toml in every folder above the project. */
    g_autofree char *config =
        g_strdup_printf("[source.crates-io]\nreplace-with = \"host\"\n[source.host]\nregistry = \"%s\"\n", plain);
    planner_add_file(planner, "/.cargo/config.toml", config);
}

static const char *go_setting(const Planner *planner, GHashTable *values, const char *name, const char *fallback) {
    const char *value =
        planner_getenv(planner, name) ? planner_getenv(planner, name) : g_hash_table_lookup(values, name);
    return value && *value ? value : fallback;
}

void registry_add_go(Planner *planner) {
    g_autoptr(GHashTable) values = registry_settings_new();
    g_autofree char *own = planner_user_path(planner, "XDG_CONFIG_HOME", ".config", "go/env");
    registry_read_settings(planner, planner_getenv(planner, "GOENV") ? planner_getenv(planner, "GOENV") : own, values);
    g_auto(GStrv) proxies =
        g_strsplit_set(go_setting(planner, values, "GOPROXY", "https://proxy.golang.org,direct"), ",|", -1);
    g_autoptr(GPtrArray) inside = list_new();
    for (char **proxy = proxies; *proxy; proxy++) {
        char *plain =
            g_strv_contains(STRV("direct", "off"), *proxy) ? g_strdup(*proxy) : registry_allow(planner, *proxy);
        if (plain)
            g_ptr_array_add(inside, plain);
    }
    g_autofree char *joined = g_strjoinv(",", (char **)list_strv(inside));
    registry_setenv(planner, "GOPROXY", joined);
    if (str_equal(go_setting(planner, values, "GOSUMDB", "sum.golang.org"), "sum.golang.org"))
        g_free(registry_allow(planner, "https://sum.golang.org"));
    for (const char *const *name = STRV("GOSUMDB", "GONOSUMDB", "GOPRIVATE", "GONOPROXY"); *name; name++) {
        const char *value = go_setting(planner, values, *name, NULL);
        registry_setenv(planner, *name, value && !strchr(value, '@') ? value : NULL);
    }
}
