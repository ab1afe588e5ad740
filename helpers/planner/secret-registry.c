/* The hosts of the npm and pypi secrets: the registries that the user's own tools are set up for. */
#include "helpers/planner/jobs.h"
#include "helpers/planner/registry.h"

#define PYPI_UPLOAD "https://upload.pypi.org/legacy/"

static char *setting_find(const Planner *planner, const char *file, const char *prefix) {
    g_autofree char *start = g_strconcat("\n", prefix, NULL);
    for (unsigned i = 0; i < planner->files->len; i++) {
        g_autofree char *text = g_strconcat("\n", dict_string(planner->files->pdata[i], "text"), NULL);
        const char *line = str_equal(dict_string(planner->files->pdata[i], "path"), file) ? strstr(text, start) : NULL;
        if (line)
            return g_strndup(line + strlen(start), strcspn(line + strlen(start), "\n"));
    }
    return NULL;
}

static char *upload_find(Planner *planner) {
    g_autoptr(GHashTable) values = registry_settings_new();
    g_autofree char *own = g_build_filename(planner->home, ".pypirc", NULL);
    const char *chosen = planner_getenv(planner, "TWINE_REPOSITORY");
    for (const char *const *variable = STRV("TWINE_REPOSITORY_URL", "UV_PUBLISH_URL"); *variable; variable++)
        if (planner_getenv(planner, *variable))
            return g_strdup(planner_getenv(planner, *variable));
    registry_read_settings(planner, own, values);
    g_autofree char *key = g_strconcat(chosen ? chosen : "pypi", ".repository", NULL);
    g_autoptr(GList) keys = g_hash_table_get_keys(values);
    const char *url = g_hash_table_lookup(values, key);
    unsigned others = 0;
    const char *other = NULL;
    for (GList *link = keys; link; link = link->next) {
        if (g_str_has_suffix(link->data, ".repository") && !g_str_has_prefix(link->data, "testpypi.")) {
            other = g_hash_table_lookup(values, link->data);
            others++;
        }
    }
    return g_strdup(url ? url : others == 1 ? other : PYPI_UPLOAD);
}

/* Only the main registry: a scope's, or an extra index, has a login of its own. */
GVariant *job_secret_registry(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    g_autoptr(GVariant) options = dict_child(job->request, "options");
    bool npm = str_equal(dict_string(options, "kind"), "npm");
    registry_add(&planner, npm ? "@npm" : "@pypi");
    g_autofree char *index = npm ? setting_find(&planner, "/etc/npmrc", "registry=")
                                 : setting_find(&planner, "/etc/pip.conf", "index-url = ");
    g_autofree char *target = npm ? NULL : upload_find(&planner);
    g_ptr_array_set_size(planner.rules, 0);
    /* The public index needs no login. */
    g_autofree char *registry = index && !strstr(index, "://pypi.org/") ? registry_allow(&planner, index) : NULL;
    g_autofree char *upload = registry_allow(&planner, target);
    g_autoptr(GPtrArray) hosts = list_new();
    for (unsigned i = 0; i < planner.rules->len; i++)
        list_add(hosts, dict_string(planner.rules->pdata[i], "rule"));
    return dict_new("hosts", value_texts(list_strv(hosts)), "registry", value_text(registry), "upload",
                    value_text(upload), NULL);
}
