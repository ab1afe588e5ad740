/* Where pip, uv, cargo and Go keep their registry, and how the answer is passed to the same tool inside. */
#include "helpers/planner/registry.h"

#define PYPI_INDEX "https://pypi.org/simple"

static const char *pip_setting(const Plan *plan, GHashTable *values, const char *variable, const char *name) {
    g_autofree char *install = g_strconcat("install.", name, NULL);
    g_autofree char *global = g_strconcat("global.", name, NULL);
    const char *value = plan_getenv(plan, variable);
    value = value ? value : g_hash_table_lookup(values, install);
    return value ? value : g_hash_table_lookup(values, global);
}

static char *index_allow(Plan *plan, const char *url) {
    char *plain = registry_allow(plan, url);
    if (plain && strstr(plain, "://pypi.org/"))
        g_free(registry_allow(plan, "https://files.pythonhosted.org"));
    return plain;
}

static const char *uv_index(Plan *plan, GHashTable *values) {
    g_autofree char *own = plan_user_path(plan, "XDG_CONFIG_HOME", ".config", "uv/uv.toml");
    for (const char *const *variable = STRV("UV_DEFAULT_INDEX", "UV_INDEX_URL"); *variable; variable++)
        if (plan_getenv(plan, *variable))
            return plan_getenv(plan, *variable);
    registry_read_settings(plan, "/etc/uv/uv.toml", values);
    registry_read_settings(plan, own, values);
    const char *url = g_hash_table_lookup(values, "index-url");
    return url || !str_equal(g_hash_table_lookup(values, "index.default"), "true")
               ? url
               : g_hash_table_lookup(values, "index.url");
}

void registry_add_pypi(Plan *plan) {
    g_autoptr(GHashTable) values = registry_settings_new();
    g_autofree char *legacy = g_build_filename(plan->home, ".pip/pip.conf", NULL);
    g_autofree char *own = plan_user_path(plan, "XDG_CONFIG_HOME", ".config", "pip/pip.conf");
    const char *chosen = plan_getenv(plan, "PIP_CONFIG_FILE");
    for (const char *const *path = STRV("/etc/xdg/pip/pip.conf", "/etc/pip.conf", legacy, own, chosen); *path; path++)
        registry_read_settings(plan, *path, values);

    g_autofree char *for_uv = index_allow(plan, uv_index(plan, values));
    const char *configured = pip_setting(plan, values, "PIP_INDEX_URL", "index-url");
    g_autofree char *index = index_allow(plan, configured ? configured : for_uv ? for_uv : PYPI_INDEX);
    g_autofree char *certificates = registry_share_certificates(plan, pip_setting(plan, values, "PIP_CERT", "cert"));
    plan->pip_has_certificates = certificates != NULL;
    g_autoptr(GString) config = g_string_new("[global]\n");
    if (index)
        g_string_append_printf(config, "index-url = %s\n", index);
    else
        plan_notice(plan, "@pypi allows nothing: pip's index-url is not an http or https address");
    if (certificates)
        g_string_append_printf(config, "cert = %s\n", certificates);
    const char *trusted = pip_setting(plan, values, "PIP_TRUSTED_HOST", "trusted-host");
    if (trusted && !strpbrk(trusted, "@\n"))
        g_string_append_printf(config, "trusted-host = %s\n", trusted);

    const char *extra = pip_setting(plan, values, "PIP_EXTRA_INDEX_URL", "extra-index-url");
    g_auto(GStrv) urls = g_strsplit_set(extra ? extra : "", " \t\n", -1);
    g_string_append(config, urls[0] ? "extra-index-url =" : "");
    for (char **url = urls; *url; url++) {
        g_autofree char *plain = index_allow(plan, *url);
        if (plain)
            g_string_append_printf(config, " %s", plain);
    }
    plan_add_file(plan, "/etc/pip.conf", g_string_append_c(config, '\n')->str);
    if (index && (configured || for_uv)) {
        g_autofree char *toml = g_strdup_printf("index-url = \"%s\"\n", for_uv ? for_uv : index);
        plan_add_file(plan, "/etc/uv/uv.toml", toml);
    }
}

void registry_add_crates(Plan *plan) {
    g_autoptr(GHashTable) values = registry_settings_new();
    for (const char *const *name = STRV("config.toml", "config"); *name; name++) {
        g_autofree char *path = plan_user_path(plan, "CARGO_HOME", ".cargo", *name);
        registry_read_settings(plan, path, values);
    }
    const char *mirror = g_hash_table_lookup(values, "source.crates-io.replace-with");
    g_autofree char *as_source = g_strconcat("source.", mirror, ".registry", NULL);
    g_autofree char *as_registry = g_strconcat("registries.", mirror, ".index", NULL);
    const char *url = g_hash_table_lookup(values, as_source);
    g_autofree char *plain = registry_allow(plan, url ? url : g_hash_table_lookup(values, as_registry));
    /* Many mirrors serve the index alone, and send clients on for the files. */
    g_free(registry_allow(plan, "https://static.crates.io"));
    if (!plain) {
        g_free(registry_allow(plan, "https://index.crates.io"));
        return;
    }
    /* cargo reads .cargo/config.toml in every folder above the project. */
    g_autofree char *config =
        g_strdup_printf("[source.crates-io]\nreplace-with = \"host\"\n[source.host]\nregistry = \"%s\"\n", plain);
    plan_add_file(plan, "/.cargo/config.toml", config);
}

static const char *go_setting(const Plan *plan, GHashTable *values, const char *name, const char *fallback) {
    const char *value = plan_getenv(plan, name) ? plan_getenv(plan, name) : g_hash_table_lookup(values, name);
    return value && *value ? value : fallback;
}

void registry_add_go(Plan *plan) {
    g_autoptr(GHashTable) values = registry_settings_new();
    g_autofree char *own = plan_user_path(plan, "XDG_CONFIG_HOME", ".config", "go/env");
    registry_read_settings(plan, plan_getenv(plan, "GOENV") ? plan_getenv(plan, "GOENV") : own, values);
    g_auto(GStrv) proxies =
        g_strsplit_set(go_setting(plan, values, "GOPROXY", "https://proxy.golang.org,direct"), ",|", -1);
    g_autoptr(GPtrArray) inside = list_new();
    for (char **proxy = proxies; *proxy; proxy++) {
        char *plain = g_strv_contains(STRV("direct", "off"), *proxy) ? g_strdup(*proxy) : registry_allow(plan, *proxy);
        if (plain)
            g_ptr_array_add(inside, plain);
    }
    g_autofree char *joined = g_strjoinv(",", (char **)list_strv(inside));
    registry_setenv(plan, "GOPROXY", joined);
    if (str_equal(go_setting(plan, values, "GOSUMDB", "sum.golang.org"), "sum.golang.org"))
        g_free(registry_allow(plan, "https://sum.golang.org"));
    for (const char *const *name = STRV("GOSUMDB", "GONOSUMDB", "GOPRIVATE", "GONOPROXY"); *name; name++) {
        const char *value = go_setting(plan, values, *name, NULL);
        registry_setenv(plan, *name, value && !strchr(value, '@') ? value : NULL);
    }
}
