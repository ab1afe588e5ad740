/* The facts behind `policy check` that take the user's files or the resolver. */
#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "common/protocol/settings.h"
#include "common/rules/fake-ip.h"
#include "common/rules/resolve.h"
#include "common/rules/search.h"
#include "common/system/never.h"
#include "common/system/public.h"
#include "common/system/screen.h"
#include "common/trees/project.h"
#include "helpers/planner/jobs.h"

/* Does what the gateway would for a name, up to its addresses. A name that may not be reached isn't looked up. */
GVariant *job_resolve(JobContext *job, GError **error) {
    g_autoptr(Rules) rules = rules_parse(job->request, error);
    if (!rules)
        return NULL;
    const char *written = dict_string(job->request, "name");
    guint16 port = (guint16)dict_number(job->request, "port");
    g_autoptr(GArray) completions = search_list_completions(rules, written);
    g_autofree char *full = search_complete(written, completions);
    const char *name = full ? full : written;
    bool allowed = search_verdict(rules, name, full ? written : NULL, port).outcome == OUTCOME_ALLOW;

    int failure = 0;
    g_autoptr(GArray) addresses = allowed ? name_resolve(name, &failure) : NULL;
    g_autoptr(GArray) probed = fake_ip_is_suspected(addresses) ? name_resolve(FAKE_IP_PROBE, &failure) : NULL;
    bool fake = fake_ip_confirm(addresses, probed);
    g_autoptr(GPtrArray) texts = list_new();
    for (unsigned i = 0; addresses && i < addresses->len; i++)
        g_ptr_array_add(texts, address_format(&g_array_index(addresses, Address, i)));
    return dict_new("full-name", value_text(full), "addresses", value_texts(list_strv(texts)), "fake", value_flag(fake),
                    NULL);
}

/* The real path, also of one whose last parts don't exist yet. */
static char *path_settle(const char *path) {
    g_autofree char *known = g_strdup(path);
    g_autofree char *real = NULL;
    while (!(real = realpath(*known ? known : "/", NULL)) && *known)
        *strrchr(known, '/') = '\0';
    g_autofree char *whole = g_build_filename(real ? real : "/", path + strlen(known), NULL);
    return g_canonicalize_filename(whole, "/");
}

static GVariant *access_describe(const char *path, const char *access, const char *why, const char *origin) {
    return dict_new("path", value_bytes(path), "access", value_text(access), "explanation", value_text(why), "origin",
                    value_text(origin), NULL);
}

static bool path_is_listed(const char *path) {
    g_autoptr(GPtrArray) listed = public_files_list(NULL);
    for (unsigned i = 0; listed && i < listed->len; i++) {
        g_autofree char *real = realpath(listed->pdata[i], NULL);
        if (real && path_within(path, real) && path_is_public(path))
            return true;
    }
    return false;
}

static bool screen_would_refuse(GVariant *plan, const char *path, const char *home) {
    g_auto(ScreenView) view = screen_view_new(plan, home);
    bool final = false;
    auto_fd int file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    return file >= 0 && screen_refuses(file, path, &view, &final);
}

static bool project_would_hide(GVariant *about, const char *path) {
    const char *workspace = dict_string(about, "workspace");
    if (!path_within(path, workspace) || str_equal(path, workspace))
        return false;
    g_autoptr(Project) project = project_new(about);
    const char *below = path + strlen(workspace) + 1;
    return project_hides_below(project, below) ||
           (g_file_test(path, G_FILE_TEST_IS_DIR) && project_hides(project, below, true));
}

/* The deepest mount above a path is the one that shows. */
static GVariant *path_explain(GVariant *plan, GPtrArray *never, const char *path, const char *home, bool own_root) {
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_auto(GStrv) hidden = dict_strings(plan, "hide");
    g_auto(GStrv) volumes = dict_strings(plan, "volume");
    GVariant *found = NULL;
    size_t depth = path_within(path, home) ? strlen(home) : 0;
    VolumeUse use;
    if (never_find(never, path))
        return access_describe(path, "none", "the administrator's policy never shares it", never_find(never, path));
    if (path_within_any(path, (const char *const *)hidden))
        return access_describe(path, "none", "it is hidden", NULL);
    for (char **volume = volumes; *volume; volume++)
        if (volume_use_parse(*volume, NULL, &use, NULL) && path_within(path, use.path))
            depth = MAX(depth, strlen(use.path));
    for (unsigned i = 0; i < shares->len; i++) {
        const char *shared = dict_string(shares->pdata[i], "path");
        if (path_within(path, shared) && strlen(shared) >= depth && never_check(never, shared, NULL)) {
            found = shares->pdata[i];
            depth = strlen(shared);
        }
    }
    bool system = depth == 0 && !own_root && path_within_any(path, LAYOUT_SYSTEM);
    if ((found ? share_is_automatic(found) : system) && screen_would_refuse(plan, path, home))
        return access_describe(path, "none", "it is private or may hold a credential; --read-only shares it", NULL);
    if (found) {
        g_autofree char *why = g_strdup_printf("%s is shared", dict_string(found, "path"));
        return access_describe(path, dict_flag(found, "writable") ? "read-write" : "read-only", why,
                               dict_string(found, "origin"));
    }
    if (depth == 0 && own_root)
        return access_describe(path, "none", "it is not shared; what is there inside is the image's", NULL);
    if (system || (depth == 0 && path_is_listed(path)))
        return access_describe(path, "read-only", "every sandbox sees it", "the system");
    return access_describe(path, "none", "it is not shared", NULL);
}

GVariant *job_explain_path(JobContext *job, GError **error) {
    g_autoptr(GVariant) plan = dict_child(job->request, "plan");
    g_autoptr(GVariant) policy = dict_child(job->request, "policy");
    g_autoptr(GVariant) about = dict_child(job->request, "project");
    const char *home = dict_string(job->request, "home");
    g_autoptr(GPtrArray) never = never_expand(policy, home);
    g_autofree char *path = path_settle(dict_string(job->request, "path"));
    if (project_would_hide(about, path))
        return access_describe(path, "none", "it is hidden", NULL);
    return path_explain(plan, never, path, home, dict_flag(job->request, "image"));
}
