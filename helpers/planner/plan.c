/* Puts a plan together from a request. */
#include "helpers/planner/plan.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/protocol/network.h"
#include "common/protocol/settings.h"
#include "common/rules/rule.h"
#include "common/system/credentials.h"
#include "common/system/homes.h"
#include "common/system/mount-table.h"
#include "common/system/never.h"
#include "common/system/privilege.h"
#include "helpers/worker/devices.h"
#include "helpers/worker/worker.h"

#include <sys/stat.h>

#define CACHES_LIMIT 32

void plan_clear(Plan *plan) {
    GVariant *values[] = {plan->user, plan->settings, plan->policy, plan->origins, plan->project,
                          plan->git,  plan->image,    plan->known,  plan->learned};
    GPtrArray *lists[] = {plan->untrusted, plan->shares,      plan->rules, plan->env,     plan->search_path,
                          plan->hide,      plan->files,       plan->seeds, plan->volumes, plan->notices,
                          plan->patterns,  plan->caches,      plan->setup, plan->passed,  plan->certificates,
                          plan->on_create, plan->top_patterns};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        g_clear_pointer(&values[i], g_variant_unref);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_unref(lists[i]);
    g_free(plan->workspace);
    g_free(plan->top);
    g_free(plan->repository);
    g_free(plan->template);
    g_free(plan->saved_home);
    g_free(plan->image_name);
    g_strfreev(plan->caller_env);
    fd_close(&plan->trusted_projects);
    fd_close(&plan->once_writable);
}

/* A sandbox that was given the whole home has been trusted with the user's tools and settings already. */
static void plan_distrust(Plan *plan, const char *folder) {
    if (!path_within(plan->home, folder))
        list_add_unique(plan->untrusted, folder);
}

bool plan_begin(Plan *plan, Wire *message, GError **error) {
    GVariant *request = message->body;
    *plan = (Plan){.user = account_lookup(request, error),
                   .caller_env = dict_strings(request, "caller-env"),
                   .untrusted = list_new(),
                   .shares = dicts_new(),
                   .policy = dict_child(request, "policy"),
                   .known = dict_child(request, "known"),
                   .trusted_projects = wire_take_fd(message, "trusted-projects"),
                   .once_writable = wire_take_fd(message, "once-writable"),
                   .origin = ORIGIN_COMMAND,
                   .rules = dicts_new(),
                   .sandbox = dict_string(request, "sandbox"),
                   .patterns = list_new(),
                   .top_patterns = list_new(),
                   .caches = list_new(),
                   .setup = list_new(),
                   .on_create = list_new(),
                   .passed = list_new(),
                   .env = list_new(),
                   .search_path = list_new(),
                   .hide = list_new(),
                   .files = dicts_new(),
                   .seeds = dicts_new(),
                   .volumes = list_new(),
                   .certificates = list_new(),
                   .notices = list_new()};
    if (!plan->user)
        return false;
    plan->home = dict_string(plan->user, "home");
    g_autoptr(GVariant) options = dict_child(request, "options");
    g_autoptr(GVariant) image = dict_child(options, "image-facts");
    plan->image = dict_has(image, "digest") ? g_steal_pointer(&image) : NULL;
    g_auto(GStrv) writable = dict_strings(request, "untrusted");
    for (char **folder = writable; *folder; folder++)
        plan_distrust(plan, *folder);
    return privilege_drop(plan->user, error);
}

static GVariant *paths_settle(Plan *plan, GVariant *options, const char *key, GError **error) {
    g_auto(GStrv) paths = dict_strings(options, key);
    g_autoptr(GPtrArray) settled = list_new();
    for (char **path = paths; *path; path++) {
        g_autofree char *real = plan_resolve_chosen(plan, *path, dict_string(options, "directory"), error);
        if (!real)
            return NULL;
        list_add_unique(settled, real);
    }
    return g_variant_ref_sink(value_bytes_list(list_strv(settled)));
}

static bool rules_settle(Plan *plan, GVariant *options, GError **error) {
    for (const char *const *kind = RULE_KINDS; *kind; kind++) {
        g_auto(GStrv) texts = dict_strings(options, *kind);
        for (char **text = texts; *text; text++) {
            g_autofree char *rule = rule_settle(*kind, *text, error);
            if (!rule)
                return false;
            plan_add_rule(plan, *kind, rule);
        }
    }
    return true;
}

static GVariant *volumes_settle(const Plan *plan, GVariant *options, GError **error) {
    g_auto(GStrv) texts = dict_strings(options, "volume");
    g_autoptr(GPtrArray) settled = list_new();
    for (char **text = texts; *text; text++) {
        VolumeUse use;
        if (!volume_use_parse(*text, plan->home, &use, error))
            return NULL;
        g_ptr_array_add(settled, volume_use_format(&use));
    }
    return g_variant_ref_sink(value_bytes_list(list_strv(settled)));
}

bool workspace_check_present(const char *workspace, const char *sandbox, GError **error) {
    struct stat st;
    if (!workspace || !sandbox || lstat(workspace, &st) == 0 || (errno != ENOENT && errno != ENOTDIR))
        return true;
    g_autofree char *shown = text_quote(workspace);
    return error_set(error, ERROR_NOT_FOUND,
                     "the workspace %s no longer exists: if it has moved, follow it with `sandboxctl set %s "
                     "--workspace DIR`",
                     shown, sandbox);
}

bool plan_set_workspace(Plan *plan, GVariant *options, GError **error) {
    const char *workspace = dict_string(options, "workspace");
    if (!workspace_check_present(workspace, plan->sandbox, error))
        return false;
    plan->workspace = plan_resolve_chosen(plan, workspace ? workspace : "", dict_string(options, "directory"), error);
    if (!plan->workspace)
        return false;
    g_autofree char *shown = text_quote(plan->workspace);
    plan_distrust(plan, plan->workspace);
    return g_file_test(plan->workspace, G_FILE_TEST_IS_DIR) ||
           error_set(error, ERROR_INVALID, "the workspace %s is not a folder", shown);
}

/* The options in one spelling, so that a later request can be compared with them. */
static GVariant *options_settle(Plan *plan, GVariant *options, GError **error) {
    if (!plan_set_workspace(plan, options, error) || !rules_settle(plan, options, error))
        return NULL;
    g_autoptr(GVariant) read_only = paths_settle(plan, options, "read-only", error);
    g_autoptr(GVariant) read_write = read_only ? paths_settle(plan, options, "read-write", error) : NULL;
    g_autoptr(GVariant) env = g_variant_lookup_value(options, "env", NULL);
    g_autoptr(GVariant) volumes = read_write ? volumes_settle(plan, options, error) : NULL;
    g_autoptr(GVariant) devices = volumes ? paths_settle(plan, options, "device", error) : NULL;
    if (!devices)
        return NULL;
    g_autoptr(GVariant) hide = g_variant_lookup_value(options, "hide", NULL);
    return g_variant_ref_sink(
        dict_new("hide", hide, "image", value_text(dict_string(options, "image")), "read-only-workspace",
                 value_flag(dict_flag(options, "read-only-workspace")), "template",
                 value_text(dict_string(options, "template")), "workspace", value_bytes(plan->workspace), "rules",
                 dicts_pack(plan->rules), "network", value_text(dict_string(options, "network")), "read-only",
                 read_only, "read-write", read_write, "volume", volumes, "env", env, "device", devices, "gpu",
                 value_flag(dict_flag(options, "gpu")), "nested", value_flag(dict_flag(options, "nested")), NULL));
}

static bool options_share(Plan *plan, GVariant *options, GError **error) {
    g_auto(GStrv) read_only = dict_strings(options, "read-only");
    g_auto(GStrv) read_write = dict_strings(options, "read-write");
    for (char **path = read_only; *path; path++) {
        g_autofree char *shown = text_quote(*path);
        if (g_strv_contains((const char *const *)read_write, *path))
            return error_set(error, ERROR_INVALID, "%s is given as both read-only and read-write", shown);
        plan_share(plan, *path, 0);
    }
    for (char **path = read_write; *path; path++)
        plan_share(plan, *path, SHARE_WRITABLE);
    plan->origin = ORIGIN_WORKSPACE;
    plan_share(plan, plan->workspace, dict_flag(options, "read-only-workspace") ? 0 : SHARE_WRITABLE);
    return true;
}

/* The root itself can't be replaced, so sharing it means sharing its folders, but for the sandbox's own. */
static void root_expand(Plan *plan, ShareFlags flags) {
    g_autoptr(GDir) root = g_dir_open("/", 0, NULL);
    for (const char *name; root && (name = g_dir_read_name(root));) {
        g_autofree char *path = g_strconcat("/", name, NULL);
        if (!path_within_any(path, LAYOUT_KERNEL) && !path_within_any(path, LAYOUT_SYSTEM) &&
            !path_within_any(path, STRV("/etc", "/run", "/tmp")) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            plan_share(plan, path, flags | SHARE_OPTIONAL);
    }
}

static bool shares_complete(Plan *plan, GError **error) {
    for (unsigned i = 0; i < plan->shares->len; i++) {
        g_autoptr(GVariant) share = g_variant_ref(plan->shares->pdata[i]);
        const char *path = dict_string(share, "path");
        ShareFlags flags = dict_flag(share, "writable") ? SHARE_WRITABLE : 0;
        plan->origin = dict_string(share, "origin");
        if (str_equal(path, "/etc"))
            return error_set(error, ERROR_INVALID,
                             "a sandbox needs an /etc of its own: share the files in it that you need");
        if (flags)
            plan_distrust(plan, path);
        /* Whoever shares a folder above the home means the home as well, which the private one would cover. */
        if (path_within(plan->home, path))
            plan_share(plan, plan->home, flags | SHARE_OPTIONAL);
        if (str_equal(path, "/")) {
            root_expand(plan, flags);
            g_ptr_array_remove_index(plan->shares, i--);
        }
    }
    return true;
}

static void registries_expand(Plan *plan) {
    for (unsigned i = 0; i < plan->rules->len; i++) {
        g_autoptr(GVariant) entry = g_variant_ref(plan->rules->pdata[i]);
        const char *rule = dict_string(entry, "rule");
        if (str_equal(dict_string(entry, "kind"), "allow") && !dict_has(entry, "alias") &&
            g_str_has_prefix(rule, "localhost") && strchr(":", rule[strlen("localhost")]))
            plan_notice(plan, "the rule %s has no effect: localhost inside is the sandbox itself; see --host-port",
                        rule);
        if (rule[0] != '@')
            continue;
        plan->origin = dict_string(entry, "origin");
        registry_add(plan, rule);
        g_ptr_array_remove_index(plan->rules, i--);
    }
}

/* Each start checks again, in the worker that makes the mounts. */
static bool shares_admit(Plan *plan, GError **error) {
    g_autoptr(GPtrArray) never = never_expand(plan->policy, plan->home);
    for (unsigned i = plan->shares->len; i-- > 0;) {
        const char *path = dict_string(plan->shares->pdata[i], "path");
        g_autofree char *shown = text_quote(path);
        bool optional = dict_flag(plan->shares->pdata[i], "optional");
        if (never_check(never, path, optional ? NULL : error))
            continue;
        if (!optional)
            return error_prefix(error, "cannot share %s: ", shown);
        plan_notice(plan, "the administrator's policy keeps %s outside", path);
        g_ptr_array_remove_index(plan->shares, i);
    }
    return true;
}

/* The daemon asks for --allow-unsafe-paths where a share "exposes" something. The screen sees to an automatic one. */
static void shares_assess(Plan *plan, const Homes *homes) {
    for (unsigned i = plan->shares->len; i-- > 0;) {
        GVariant *share = plan->shares->pdata[i];
        const char *path = dict_string(share, "path");
        const char *exposed = homes_exposed(homes, path);
        if (exposed && !share_is_automatic(share)) {
            plan->shares->pdata[i] = g_variant_ref_sink(dict_with(share, "exposes", value_bytes(exposed), NULL));
            g_variant_unref(share);
        } else if (exposed && (path_within(path, exposed) || list_has(homes->homes, exposed))) {
            plan_notice(plan, "%s is not shared, since it is a home or a place for credentials", path);
            g_ptr_array_remove_index(plan->shares, i);
        }
    }
}

/* The user's own cache is where their variables say, and inside, where tools look without them. */
static GVariant *caches_find(Plan *plan, const Homes *homes) {
    g_autofree char *usual = g_build_filename(plan->home, ".cache", NULL);
    g_autoptr(GPtrArray) never = never_expand(plan->policy, plan->home);
    g_autoptr(GPtrArray) found = dicts_new();
    if (plan->has_address_token && plan->caches->len > 0) {
        plan_notice(plan, "your download caches are not shared, since they hold the token in your registry's address");
        return dicts_pack(found);
    }
    for (const char *const *path = list_strv(plan->caches); *path; path++) {
        g_autofree char *outside = path_within(*path, usual)
                                       ? plan_user_path(plan, "XDG_CACHE_HOME", ".cache", *path + strlen(usual))
                                       : g_strdup(*path);
        g_autofree char *real = plan_resolve(plan, outside, NULL);
        if (real && g_file_test(real, G_FILE_TEST_IS_DIR) && !plan_shows(plan, *path) &&
            never_check(never, real, NULL) && !path_within_any(real, list_strv(homes->places)) &&
            !g_strv_contains(path + 1, *path))
            dicts_add(found, dict_new("source", value_bytes(real), "path", value_bytes(*path), NULL));
    }
    if (found->len > CACHES_LIMIT) {
        plan_notice(plan, "only the first %d Cache= folders are shared", CACHES_LIMIT);
        g_ptr_array_set_size(found, CACHES_LIMIT);
    }
    return dicts_pack(found);
}

static void system_files_add(Plan *plan) {
    g_autofree char *passwd = account_passwd(plan->user);
    g_autofree char *group = account_group(plan->user);
    plan_add_file(plan, "/etc/resolv.conf", "nameserver " NETWORK_DNS_ADDRESS "\n");
    if (plan->image)
        return;
    plan_add_file(plan, "/etc/passwd", passwd);
    plan_add_file(plan, "/etc/group", group);
    plan_add_file(plan, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
    /* The host's would reset PATH in a login shell, which is how many agents run their commands. */
    plan_add_file(plan, "/etc/profile",
                  "if [ -n \"${BASH-}\" ] && [ -r /etc/bash.bashrc ]; then . /etc/bash.bashrc; fi\n");
}

/* Without options, it also lacks what PassEnvironment= took from the caller: either may be a secret. */
static GVariant *environment_complete(Plan *plan, GVariant *options) {
    g_autoptr(GPtrArray) env = list_new();
    g_auto(GStrv) defaults = g_strsplit(DEFAULT_PATH, ":", -1);
    g_auto(GStrv) given = dict_strings(options, "env");
    for (char **folder = defaults; *folder; folder++)
        list_add_unique(plan->search_path, *folder);
    g_autofree char *path = g_strjoinv(":", (char **)list_strv(plan->search_path));
    g_autofree char *login = plan_resolve(plan, dict_string(plan->user, "shell"), NULL);
    bool usable =
        login && plan_shows(plan, login) && !g_str_has_suffix(login, "nologin") && !g_str_has_suffix(login, "false");
    const char *shell = plan->image                      ? dict_string(plan->image, "shell")
                        : usable                         ? dict_string(plan->user, "shell")
                        : access("/bin/bash", X_OK) == 0 ? "/bin/bash"
                                                         : "/bin/sh";
    const char *name = dict_string(plan->user, "name");
    const char *const basics[][2] = {
        {"HOME", plan->home}, {"USER", name}, {"LOGNAME", name}, {"SHELL", shell}, {"PATH", path}};
    for (size_t i = 0; i < G_N_ELEMENTS(basics); i++)
        g_ptr_array_add(env, g_strconcat(basics[i][0], "=", basics[i][1], NULL));
    for (const char *const *assignment = list_strv(plan->env); *assignment; assignment++)
        if (options || !list_has(plan->passed, *assignment))
            assignments_set(env, *assignment);
    for (char **assignment = given; *assignment; assignment++)
        assignments_set(env, *assignment);
    return value_bytes_list(list_strv(env));
}

static bool devices_admit(Plan *plan, GVariant *options, GError **error) {
    g_autoptr(GPtrArray) never = never_expand(plan->policy, plan->home);
    g_autoptr(GPtrArray) gpus = dict_flag(options, "gpu") ? gpus_find() : NULL;
    g_auto(GStrv) paths = dict_strings(options, "device");
    if (g_strv_length(paths) > DEVICES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d devices", DEVICES_LIMIT);
    /* A file system of its own could show a set-user-ID file, which an overlay would copy into the workspace. */
    if (dict_flag(options, "nested") && g_strv_contains((const char *const *)paths, "/dev/fuse"))
        return error_set(error, ERROR_DENIED, "--nested with /dev/fuse could leave set-user-ID files: choose one");
    for (char **path = paths; *path; path++) {
        auto_fd int device = device_open(*path, error);
        if (device < 0 || !never_check(never, *path, error))
            return false;
    }
    return !gpus || gpus->len > 0 ||
           error_set(error, ERROR_NOT_FOUND,
                     "--gpu found no /dev/dri/renderD*, /dev/kfd or /dev/nvidia* that you can open: you may need the "
                     "group render");
}

static GVariant *plan_build(Plan *plan, GVariant *options, const Homes *homes, GError **error) {
    if (!shares_complete(plan, error) ||
        (dict_has(options, "network") && !mode_parse(dict_string(options, "network"), &plan->mode, error)))
        return NULL;
    g_auto(GStrv) volumes = dict_strings(options, "volume");
    for (char **volume = volumes; *volume; volume++)
        list_add_unique(plan->volumes, *volume);
    g_auto(GStrv) patterns = dict_strings(options, "hide");
    for (char **pattern = patterns; *pattern; pattern++)
        list_add(plan->patterns, *pattern);
    if (!git_add_repository(plan, error))
        return NULL;
    plan->origin = ORIGIN_TOOLCHAIN;
    if (!plan->image && !toolchain_add(plan, error))
        return NULL;
    if (!git_add_settings(plan, error))
        return NULL;
    registries_expand(plan);
    certificates_add(plan);
    /* Last, since a variable that is set earlier wins. */
    if (plan->image)
        image_add(plan);
    system_files_add(plan);
    shares_assess(plan, homes);
    if (!shares_admit(plan, error) || !devices_admit(plan, options, error))
        return NULL;
    g_autoptr(GVariant) devices = g_variant_lookup_value(options, "device", NULL);
    g_autofree char *agents = plan_user_path(plan, "XDG_CONFIG_HOME", ".config", "sandboxd/agents");
    return dict_new("agents", value_bytes(agents), "on-create", value_bytes_list(list_strv(plan->on_create)), "device",
                    devices, "gpu", value_flag(dict_flag(options, "gpu")), "nested",
                    value_flag(dict_flag(options, "nested")), "plain-env", environment_complete(plan, NULL),
                    "certificates", value_bytes_list(list_strv(plan->certificates)), "git", plan->git, "patterns",
                    value_bytes_list(list_strv(plan->patterns)), "caches", caches_find(plan, homes), "setup",
                    value_bytes_list(list_strv(plan->setup)), "home", value_text(plan->saved_home), "shares",
                    dicts_pack(plan->shares), "rules", dicts_pack(plan->rules), "network",
                    value_text(MODE_NAMES[plan->mode]), "env", environment_complete(plan, options), "hide",
                    value_bytes_list(list_strv(plan->hide)), "files", dicts_pack(plan->files), "seeds",
                    dicts_pack(plan->seeds), "volume", value_bytes_list(list_strv(plan->volumes)), NULL);
}

GVariant *job_plan(Wire *request, GError **error) {
    g_auto(Plan) plan;
    g_autoptr(GVariant) given = dict_child(request->body, "options");
    g_autoptr(GVariant) options = plan_begin(&plan, request, error) ? options_settle(&plan, given, error) : NULL;
    g_autoptr(GPtrArray) table = options && credentials_load(error) ? mount_table_read(error) : NULL;
    if (!table)
        return NULL;
    g_auto(Homes) homes = homes_find(table, plan.home);
    plan.moved_from = dict_string(given, "moved-from");
    git_locate(&plan);
    if (dict_flag(request->body, "options-only")) {
        project_examine(&plan);
        g_autofree char *git_hash = git_hash_settings(&plan);
        /* For the one path that is being mounted. */
        g_auto(GStrv) paths = dict_strings(options, "read-only");
        /* No option helps with one that the policy never shares. */
        g_autoptr(GPtrArray) never = never_expand(plan.policy, plan.home);
        bool may_be_shared = paths[0] && never_check(never, paths[0], NULL);
        return dict_new("options", options, "project", dict_with(plan.project, "git-hash", value_text(git_hash), NULL),
                        "exposes", value_bytes(may_be_shared ? homes_exposed(&homes, paths[0]) : NULL), "learned",
                        plan.learned, NULL);
    }
    if (!options_share(&plan, options, error) || !templates_apply(&plan, dict_string(options, "template"), error))
        return NULL;
    const char *image = dict_has(options, "image") ? dict_string(options, "image") : plan.image_name;
    /* The daemon looks these up, and asks again. */
    if ((image || plan.saved_home) && !dict_has(given, "image-facts"))
        return dict_new("wants", dict_new("image", value_text(image), "home", value_text(plan.saved_home), NULL), NULL);
    GVariant *built = plan_build(&plan, options, &homes, error);
    if (!built)
        return NULL;
    return dict_new("options", options, "user", plan.user, "plan", built, "settings", plan.settings, "origins",
                    plan.origins, "project", plan.project, "template", value_text(plan.template), "image-name",
                    value_text(image), "learned", plan.learned, "notices", value_texts(list_strv(plan.notices)), NULL);
}

GVariant *job_rules(Wire *request, GError **error) {
    g_auto(Plan) plan;
    g_autoptr(GVariant) options = dict_child(request->body, "options");
    if (!plan_begin(&plan, request, error) || !rules_settle(&plan, options, error))
        return NULL;
    registries_expand(&plan);
    return dict_new("rules", dicts_pack(plan.rules), "notices", value_texts(list_strv(plan.notices)), NULL);
}

GVariant *job_links(Wire *request, GError **error) {
    g_auto(Plan) plan;
    g_autoptr(GVariant) options = dict_child(request->body, "options");
    g_autofree char *real = plan_begin(&plan, request, error)
                                ? plan_resolve_chosen(&plan, dict_string(options, "path"), NULL, error)
                                : NULL;
    return real ? dict_new(NULL) : NULL;
}

GVariant *job_templates(Wire *request, GError **error) {
    g_auto(Plan) plan;
    return plan_begin(&plan, request, error) ? dict_new("templates", templates_list(&plan), NULL) : NULL;
}
