/* Puts a plan together from a request. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/protocol/network.h"
#include "common/protocol/settings.h"
#include "common/rules/rule.h"
#include "common/system/account.h"
#include "common/system/credentials.h"
#include "common/system/devices.h"
#include "common/system/homes.h"
#include "common/system/mount-table.h"
#include "common/system/never.h"
#include "common/system/workspace.h"
#include "helpers/planner/jobs.h"
#include "helpers/planner/planner.h"

static GVariant *paths_settle(Planner *planner, GVariant *options, const char *key, GError **error) {
    g_auto(GStrv) paths = dict_strings(options, key);
    g_autoptr(GPtrArray) settled = list_new();
    for (char **path = paths; *path; path++) {
        g_autofree char *real = planner_resolve_chosen(planner, *path, dict_string(options, "directory"), error);
        if (!real)
            return NULL;
        list_add_unique(settled, real);
    }
    return g_variant_ref_sink(value_bytes_list(list_strv(settled)));
}

static bool rules_settle(Planner *planner, GVariant *options, GError **error) {
    for (const char *const *kind = RULE_KINDS; *kind; kind++) {
        g_auto(GStrv) texts = dict_strings(options, *kind);
        for (char **text = texts; *text; text++) {
            g_autofree char *rule = rule_settle(*kind, *text, error);
            if (!rule)
                return false;
            planner_add_rule(planner, *kind, rule);
        }
    }
    return true;
}

static GVariant *volumes_settle(const Planner *planner, GVariant *options, GError **error) {
    g_auto(GStrv) texts = dict_strings(options, "volume");
    g_autoptr(GPtrArray) settled = list_new();
    for (char **text = texts; *text; text++) {
        VolumeUse use;
        if (!volume_use_parse(*text, planner->home, &use, error))
            return NULL;
        g_ptr_array_add(settled, volume_use_format(&use));
    }
    return g_variant_ref_sink(value_bytes_list(list_strv(settled)));
}

/* The options in one spelling, so that a later request can be compared with them. */
static GVariant *options_settle(Planner *planner, GVariant *options, GError **error) {
    if (!planner_set_workspace(planner, options, error) || !rules_settle(planner, options, error))
        return NULL;
    g_autoptr(GVariant) read_only = paths_settle(planner, options, "read-only", error);
    g_autoptr(GVariant) read_write = read_only ? paths_settle(planner, options, "read-write", error) : NULL;
    g_autoptr(GVariant) env = g_variant_lookup_value(options, "env", NULL);
    g_autoptr(GVariant) volumes = read_write ? volumes_settle(planner, options, error) : NULL;
    g_autoptr(GVariant) devices = volumes ? paths_settle(planner, options, "device", error) : NULL;
    if (!devices)
        return NULL;
    g_autoptr(GVariant) hide = g_variant_lookup_value(options, "hide", NULL);
    return g_variant_ref_sink(dict_new(
        "hide", hide, "image", value_text(dict_string(options, "image")), "read-only-workspace",
        value_flag(dict_flag(options, "read-only-workspace")), "template", value_text(dict_string(options, "template")),
        "workspace", value_bytes(planner->workspace), "no-workspace", planner->no_workspace ? value_flag(true) : NULL,
        "rules", dicts_pack(planner->rules), "network", value_text(dict_string(options, "network")), "read-only",
        read_only, "read-write", read_write, "volume", volumes, "env", env, "device", devices, "gpu",
        value_flag(dict_flag(options, "gpu")), "nested", value_flag(dict_flag(options, "nested")), "allow-32-bit",
        value_flag(dict_flag(options, "allow-32-bit")), "isolation", value_text(dict_string(options, "isolation")),
        "containers", value_flag(dict_flag(options, "containers")), "bare", value_flag(dict_flag(options, "bare")),
        "network-template", value_text(dict_string(options, "network-template")), NULL));
}

static bool options_share(Planner *planner, GVariant *options, GError **error) {
    g_auto(GStrv) read_only = dict_strings(options, "read-only");
    g_auto(GStrv) read_write = dict_strings(options, "read-write");
    for (char **path = read_only; *path; path++) {
        g_autofree char *shown = text_quote(*path);
        if (g_strv_contains((const char *const *)read_write, *path))
            return error_set(error, ERROR_INVALID, "%s is given as both read-only and read-write", shown);
        planner_share(planner, *path, 0);
    }
    for (char **path = read_write; *path; path++)
        planner_share(planner, *path, SHARE_WRITABLE);
    if (planner->no_workspace)
        return true;
    planner->origin = ORIGIN_WORKSPACE;
    planner_share(planner, planner->workspace, dict_flag(options, "read-only-workspace") ? 0 : SHARE_WRITABLE);
    return true;
}

/* The root itself can't be replaced, so sharing it means sharing its folders, but for the sandbox's own. */
static void root_expand(Planner *planner, ShareFlags flags) {
    g_autoptr(GDir) root = g_dir_open("/", 0, NULL);
    for (const char *name; root && (name = g_dir_read_name(root));) {
        g_autofree char *path = g_strconcat("/", name, NULL);
        if (!path_within_any(path, LAYOUT_KERNEL) && !path_within_any(path, LAYOUT_SYSTEM) &&
            !path_within_any(path, STRV("/etc", "/run", "/tmp")) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            planner_share(planner, path, flags | SHARE_OPTIONAL);
    }
}

static bool shares_complete(Planner *planner, GError **error) {
    for (unsigned i = 0; i < planner->shares->len; i++) {
        g_autoptr(GVariant) share = g_variant_ref(planner->shares->pdata[i]);
        const char *path = dict_string(share, "path");
        ShareFlags flags = dict_flag(share, "writable") ? SHARE_WRITABLE : 0;
        planner->origin = dict_string(share, "origin");
        if (str_equal(path, "/etc"))
            return error_set(error, ERROR_INVALID,
                             "a sandbox needs an /etc of its own: share the files in it that you need");
        if (flags)
            planner_distrust(planner, path);
        /* Whoever shares a folder above the home means the home as well, which the private one would cover. */
        if (path_within(planner->home, path))
            planner_share(planner, planner->home, flags | SHARE_OPTIONAL);
        if (str_equal(path, "/")) {
            root_expand(planner, flags);
            g_ptr_array_remove_index(planner->shares, i--);
        }
    }
    return true;
}

static void registries_expand(Planner *planner) {
    for (unsigned i = 0; i < planner->rules->len; i++) {
        g_autoptr(GVariant) entry = g_variant_ref(planner->rules->pdata[i]);
        const char *rule = dict_string(entry, "rule");
        if (str_equal(dict_string(entry, "kind"), "allow") && !dict_has(entry, "alias") &&
            g_str_has_prefix(rule, "localhost") && strchr(":", rule[strlen("localhost")]))
            planner_notice(planner,
                           "the rule %s has no effect: localhost inside is the sandbox itself; see --host-port", rule);
        if (rule[0] != '@')
            continue;
        planner->origin = dict_string(entry, "origin");
        registry_add(planner, rule);
        g_ptr_array_remove_index(planner->rules, i--);
    }
}

/* Each start checks again, in the worker that makes the mounts. */
static bool shares_admit(Planner *planner, GError **error) {
    g_autoptr(GPtrArray) never = never_expand(planner->policy, planner->home);
    for (unsigned i = planner->shares->len; i-- > 0;) {
        const char *path = dict_string(planner->shares->pdata[i], "path");
        g_autofree char *shown = text_quote(path);
        bool optional = dict_flag(planner->shares->pdata[i], "optional");
        if (never_check(never, path, optional ? NULL : error))
            continue;
        if (!optional)
            return error_prefix(error, "cannot share %s: ", shown);
        planner_notice(planner, "the administrator's policy keeps %s outside", path);
        g_ptr_array_remove_index(planner->shares, i);
    }
    return true;
}

static bool shares_avoid_own_folders(Planner *planner, GError **error) {
    for (unsigned i = planner->shares->len; i-- > 0;) {
        GVariant *share = planner->shares->pdata[i];
        bool automatic = share_is_automatic(share);
        if (own_folders_check(dict_string(share, "path"), planner->home, automatic ? NULL : error))
            continue;
        if (!automatic)
            return false;
        planner_notice(planner, "%s is not shared, since the sandbox has its own folder there",
                       dict_string(share, "path"));
        g_ptr_array_remove_index(planner->shares, i);
    }
    return true;
}

/* The daemon asks for --allow-unsafe-paths where a share "exposes" something. The screen sees to an automatic one. */
static void shares_assess(Planner *planner, const Homes *homes) {
    for (unsigned i = planner->shares->len; i-- > 0;) {
        GVariant *share = planner->shares->pdata[i];
        const char *path = dict_string(share, "path");
        const char *exposed = homes_exposed(homes, path);
        if (exposed && !share_is_automatic(share)) {
            planner->shares->pdata[i] = g_variant_ref_sink(dict_with(share, "exposes", value_bytes(exposed), NULL));
            g_variant_unref(share);
        } else if (exposed && (path_within(path, exposed) || list_has(homes->homes, exposed))) {
            planner_notice(planner, "%s is not shared, since it is a home or a place for credentials", path);
            g_ptr_array_remove_index(planner->shares, i);
        }
    }
}

static void system_files_add(Planner *planner) {
    g_autofree char *passwd = account_passwd(planner->user);
    g_autofree char *group = account_group(planner->user);
    planner_add_file(planner, "/etc/resolv.conf", "nameserver " NETWORK_DNS_ADDRESS "\n");
    if (planner->image)
        return;
    planner_add_file(planner, "/etc/passwd", passwd);
    planner_add_file(planner, "/etc/group", group);
    planner_add_file(planner, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
}

/* Without options, it also lacks what PassEnvironment= took from the caller: either may be a secret. */
static GVariant *environment_complete(Planner *planner, GVariant *options) {
    g_autoptr(GPtrArray) env = list_new();
    g_auto(GStrv) defaults = g_strsplit(DEFAULT_PATH, ":", -1);
    g_auto(GStrv) given = dict_strings(options, "env");
    for (char **folder = defaults; *folder; folder++)
        list_add_unique(planner->search_path, *folder);
    g_autofree char *path = g_strjoinv(":", (char **)list_strv(planner->search_path));
    g_autofree char *login = planner_resolve(planner, dict_string(planner->user, "shell"), NULL);
    bool usable = login && planner_shows(planner, login) && !g_str_has_suffix(login, "nologin") &&
                  !g_str_has_suffix(login, "false");
    const char *shell = planner->image                   ? dict_string(planner->image, "shell")
                        : usable                         ? dict_string(planner->user, "shell")
                        : access("/bin/bash", X_OK) == 0 ? "/bin/bash"
                                                         : "/bin/sh";
    const char *name = dict_string(planner->user, "name");
    const char *const basics[][2] = {
        {"HOME", planner->home}, {"USER", name}, {"LOGNAME", name}, {"SHELL", shell}, {"PATH", path}};
    for (size_t i = 0; i < G_N_ELEMENTS(basics); i++)
        g_ptr_array_add(env, g_strconcat(basics[i][0], "=", basics[i][1], NULL));
    for (const char *const *assignment = list_strv(planner->env); *assignment; assignment++)
        if (options || !list_has(planner->passed, *assignment))
            assignments_set(env, *assignment);
    for (char **assignment = given; *assignment; assignment++)
        assignments_set(env, *assignment);
    return value_bytes_list(list_strv(env));
}

static bool devices_admit(Planner *planner, GVariant *options, GError **error) {
    g_autoptr(GPtrArray) never = never_expand(planner->policy, planner->home);
    g_autoptr(GPtrArray) gpus = dict_flag(options, "gpu") ? gpus_find() : NULL;
    g_auto(GStrv) paths = dict_strings(options, "device");
    if (g_strv_length(paths) > DEVICES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d devices", DEVICES_LIMIT);
    for (char **path = paths; *path; path++) {
        auto_fd int device = device_open(*path, error);
        if (device < 0 || !never_check(never, *path, error))
            return false;
    }
    if (!gpus || gpus->len > 0)
        return true;
    return error_set(error, ERROR_NOT_FOUND,
                     "--gpu found no /dev/dri/renderD*, /dev/kfd or /dev/nvidia* that you can open: you may need the "
                     "group render");
}

static GVariant *plan_build(Planner *planner, GVariant *options, const Homes *homes, GError **error) {
    if (!shares_complete(planner, error) ||
        (dict_has(options, "network") && !mode_parse(dict_string(options, "network"), &planner->mode, error)))
        return NULL;
    g_auto(GStrv) volumes = dict_strings(options, "volume");
    for (char **volume = volumes; *volume; volume++)
        list_add_unique(planner->volumes, *volume);
    g_auto(GStrv) patterns = dict_strings(options, "hide");
    for (char **pattern = patterns; *pattern; pattern++)
        list_add(planner->patterns, *pattern);
    if (!git_add_repository(planner, error))
        return NULL;
    planner->origin = ORIGIN_TOOLCHAIN;
    if (!planner->image && !toolchain_add(planner, homes, error))
        return NULL;
    if (!git_add_settings(planner, error))
        return NULL;
    registries_expand(planner);
    certificates_add(planner);
    /* Last, since a variable that is set earlier wins. */
    if (planner->image)
        image_add(planner);
    system_files_add(planner);
    shell_add(planner);
    if (planner->no_workspace && !shares_avoid_own_folders(planner, error))
        return NULL;
    shares_assess(planner, homes);
    if (!shares_admit(planner, error) || !devices_admit(planner, options, error))
        return NULL;
    g_autoptr(GPtrArray) caches = caches_find(planner, homes);
    g_autoptr(GVariant) devices = g_variant_lookup_value(options, "device", NULL);
    g_autofree char *agents = planner_user_path(planner, "XDG_CONFIG_HOME", ".config", "sandboxd/agents");
    return dict_new(
        "no-workspace", planner->no_workspace ? value_flag(true) : NULL, "agents", value_bytes(agents), "on-create",
        value_bytes_list(list_strv(planner->on_create)), "on-start", value_bytes_list(list_strv(planner->on_start)),
        "services", dicts_pack(planner->services), "copy", value_bytes_list(list_strv(planner->copies)), "device",
        devices, "gpu", value_flag(dict_flag(options, "gpu")), "nested", value_flag(dict_flag(options, "nested")),
        "allow-32-bit", value_flag(dict_flag(options, "allow-32-bit")), "isolation",
        value_text(ISOLATION_NAMES[planner->isolation]), "containers", value_flag(planner->containers), "plain-env",
        environment_complete(planner, NULL), "certificates", value_bytes_list(list_strv(planner->certificates)), "git",
        planner->git, "patterns", value_bytes_list(list_strv(planner->patterns)), "caches", dicts_pack(caches), "setup",
        value_bytes_list(list_strv(planner->setup)), "home", value_text(planner->saved_home), "shares",
        dicts_pack(planner->shares), "rules", dicts_pack(planner->rules), "network",
        value_text(MODE_NAMES[planner->mode]), "env", environment_complete(planner, options), "hide",
        value_bytes_list(list_strv(planner->hide)), "files", dicts_pack(planner->files), "seeds",
        dicts_pack(planner->seeds), "volume", value_bytes_list(list_strv(planner->volumes)), NULL);
}

GVariant *job_plan(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    g_autoptr(GVariant) given = dict_child(job->request, "options");
    g_autoptr(GVariant) options = options_settle(&planner, given, error);
    if (!options)
        return NULL;
    if (!credentials_load(error))
        return NULL;
    g_autoptr(GPtrArray) table = mount_table_read(error);
    if (!table)
        return NULL;
    g_auto(Homes) homes = homes_find(table, planner.home);
    planner.moved_from = dict_string(given, "moved-from");
    planner.kept_isolation = dict_string(given, "kept-isolation");
    if (!planner.no_workspace)
        git_locate(&planner);
    if (dict_flag(job->request, "options-only")) {
        if (dict_flag(given, "opens-devices") && !devices_admit(&planner, options, error))
            return NULL;
        project_examine(&planner);
        g_autofree char *git_hash = git_hash_settings(&planner);
        /* For the one path that is being mounted. */
        g_auto(GStrv) paths = dict_strings(options, "read-only");
        /* No option helps with one that the policy never shares. */
        g_autoptr(GPtrArray) never = never_expand(planner.policy, planner.home);
        bool may_be_shared = paths[0] && never_check(never, paths[0], NULL);
        return dict_new("options", options, "project",
                        dict_with(planner.project, "git-hash", value_text(git_hash), NULL), "exposes",
                        value_bytes(may_be_shared ? homes_exposed(&homes, paths[0]) : NULL), "learned", planner.learned,
                        "has-defaults", value_flag(defaults_exist(&planner)), NULL);
    }
    if (!options_share(&planner, options, error) || !templates_apply(&planner, options, error))
        return NULL;
    const char *image = dict_has(options, "image") ? dict_string(options, "image") : planner.image_name;
    /* The daemon looks these up, and asks again. */
    if ((image || planner.saved_home) && !dict_has(given, "image-facts"))
        return dict_new("wants", dict_new("image", value_text(image), "home", value_text(planner.saved_home), NULL),
                        NULL);
    GVariant *built = plan_build(&planner, options, &homes, error);
    if (!built)
        return NULL;
    GVariant *stamp = dict_flag(given, "ephemeral") ? plan_stamp(&planner, built, table, &homes) : NULL;
    return dict_new("options", options, "user", planner.user, "plan", built, "stamp", stamp, "settings",
                    planner.settings, "origins", planner.origins, "project", planner.project, "template",
                    value_text(planner.template), "image-name", value_text(image), "learned", planner.learned,
                    "notices", value_texts(list_strv(planner.notices)), "has-defaults",
                    value_flag(defaults_exist(&planner)), NULL);
}

GVariant *job_rules(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    g_autoptr(GVariant) options = dict_child(job->request, "options");
    if (!rules_settle(&planner, options, error))
        return NULL;
    registries_expand(&planner);
    return dict_new("rules", dicts_pack(planner.rules), "notices", value_texts(list_strv(planner.notices)), NULL);
}

GVariant *job_links(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    g_autoptr(GVariant) options = dict_child(job->request, "options");
    g_autofree char *real = planner_resolve_chosen(&planner, dict_string(options, "path"), NULL, error);
    return real ? dict_new(NULL) : NULL;
}

GVariant *job_templates(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    return dict_new("templates", templates_list(&planner), NULL);
}
