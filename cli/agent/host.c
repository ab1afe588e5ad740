#include "cli/agent/host.h"

#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"
#include "common/system/trace.h"

#include <glob.h>
#include <pwd.h>
#include <signal.h>

#define HINTS_PATH DATA_FOLDER "/agent-hints.conf"

const char *host_home(void) {
    static char *home;
    const struct passwd *account = home ? NULL : getpwuid(getuid());
    const char *given = account ? account->pw_dir : g_get_home_dir();
    if (!home && !(home = realpath(given, NULL)))
        home = g_strdup(given);
    return home;
}

char *host_expand(const char *path) {
    return g_str_has_prefix(path, "~/") ? g_strconcat(host_home(), path + 1, NULL) : g_strdup(path);
}

char *host_settings_path(const char *rest) {
    const char *config = getenv("XDG_CONFIG_HOME");
    return config && config[0] == '/' ? g_build_filename(config, rest, NULL)
                                      : g_build_filename(host_home(), ".config", rest, NULL);
}

static char *real_path(const char *given) {
    g_autofree char *path = host_expand(given);
    return realpath(path, NULL);
}

char *host_workspace(const Arguments *arguments) {
    const char *given = arguments_value(arguments, OPTION_WORKSPACE);
    return arguments_flag(arguments, OPTION_NO_WORKSPACE) ? NULL : real_path(given ? given : ".");
}

/* As for templates: a sandbox that was given the whole home has been trusted with the user's settings already. */
void host_distrust(GPtrArray *folders, const char *folder) {
    if (folder && !path_within(host_home(), folder))
        list_add_unique(folders, folder);
}

GPtrArray *host_list_writable(GError **error) {
    GVariant *options = dict_new("keys", value_texts(STRV("read-write")), NULL);
    g_autoptr(GVariant) list = manager_call("List", NULL, options, NULL, error);
    if (!list)
        return NULL;
    g_autoptr(GPtrArray) sandboxes = dicts_unpack(list);
    GPtrArray *folders = list_new();
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_auto(GStrv) writable = dict_strings(sandboxes->pdata[i], "read-write");
        for (char **folder = writable; *folder; folder++)
            host_distrust(folders, *folder);
    }
    return folders;
}

GPtrArray *host_untrusted(const Arguments *arguments, GError **error) {
    GPtrArray *folders = host_list_writable(error);
    if (!folders)
        return NULL;
    g_autofree char *workspace = host_workspace(arguments);
    host_distrust(folders, workspace);
    for (const char *const *given = arguments_values(arguments, OPTION_READ_WRITE); given && *given; given++) {
        g_autofree char *real = real_path(*given);
        host_distrust(folders, real);
    }
    return folders;
}

char *host_trace(const char *path, GPtrArray *untrusted) {
    g_autoptr(GPtrArray) links = list_new();
    g_autofree char *real = path_trace_outside(path, -1, list_strv(untrusted), links);
    /* Only the daemon knows where a sandbox that has gone could write. */
    g_autoptr(GVariant) checked =
        real && links->len > 0 ? manager_call("CheckLinks", value_bytes(path), NULL, NULL, NULL) : NULL;
    return checked || links->len == 0 ? g_steal_pointer(&real) : NULL;
}

static bool project_chooses(const char *workspace) {
    GVariant *options = dict_new("workspace", value_bytes(workspace), "caller-env", value_environment(), NULL);
    g_autoptr(GVariant) project = manager_call("ReviewProject", NULL, options, NULL, NULL);
    g_auto(GStrv) lines = dict_strings(project, "lines");
    g_autoptr(GPtrArray) entries = dict_flag(project, "trusted") ? ini_parse(lines, "", NULL) : NULL;
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        g_autofree char *names = str_equal(entry->key, "Extends") ? ini_text(entry->value, NULL) : NULL;
        if (names && *names)
            return true;
    }
    return false;
}

static bool template_is_permitted(const char *name) {
    g_autoptr(GVariant) list =
        manager_call("ListTemplates", NULL, dict_new("caller-env", value_environment(), NULL), NULL, NULL);
    g_autoptr(GPtrArray) templates = dicts_unpack(list);
    for (unsigned i = 0; i < templates->len; i++)
        if (str_equal(dict_string(templates->pdata[i], "name"), name))
            return true;
    return false;
}

GPtrArray *host_hints(const char *section) {
    g_autoptr(GPtrArray) entries = ini_read(HINTS_PATH, NULL);
    GPtrArray *pairs = list_new();
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        g_autoptr(GPtrArray) words =
            entry->key && str_equal(entry->section, section) ? ini_words(entry->value, NULL) : NULL;
        for (unsigned j = 0; words && j < words->len; j++) {
            list_add(pairs, entry->key);
            list_add(pairs, words->pdata[j]);
        }
    }
    return pairs;
}

static char *host_template(const char *workspace, char **reason) {
    g_autoptr(GPtrArray) hints = host_hints("Templates");
    for (const char *const *pair = list_strv(hints); *pair; pair += 2) {
        g_autofree char *path = g_build_filename(workspace, pair[1], NULL);
        if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 || !template_is_permitted(pair[0]))
            continue;
        if (project_chooses(workspace))
            return NULL;
        *reason = g_strdup(pair[1]);
        return g_strdup(pair[0]);
    }
    return NULL;
}

GVariant *host_find_resumed(const char *name, const char *workspace) {
    GVariant *options = dict_new("directory", value_bytes(workspace), NULL);
    g_autoptr(GVariant) found = manager_call("Find", value_text(name ? name : ""), options, NULL, NULL);
    bool meant = name || (str_equal(dict_string(found, "workspace"), workspace) && !dict_flag(found, "ephemeral"));
    return meant ? g_steal_pointer(&found) : NULL;
}

char *host_template_for_new(const Arguments *arguments, const char *workspace, GVariant *resumed, char **reason) {
    if (!workspace || resumed || arguments_flag(arguments, OPTION_TEMPLATE))
        return NULL;
    return host_template(workspace, reason);
}

void host_template_tell(GVariant *sandbox, const char *template, const char *reason) {
    if (template)
        print_message("the project has %s, so '%s' has the template %s; --template chooses another", reason,
                      dict_string(sandbox, "name"), template);
}

static void npm_folder_add(GPtrArray *folders) {
    g_autofree char *path = host_expand("~/.npmrc");
    g_auto(GStrv) lines = ini_read_lines(path, NULL);
    g_autofree char *prefix = g_strdup(getenv("NPM_CONFIG_PREFIX"));
    for (char **line = lines; !prefix && line && *line; line++) {
        g_auto(GStrv) halves = g_strsplit(*line, "=", 2);
        g_autofree char *value = g_strv_length(halves) == 2 ? ini_text(halves[1], NULL) : NULL;
        if (value && str_equal(g_strstrip(halves[0]), "prefix"))
            prefix = host_expand(value);
    }
    if (prefix)
        g_ptr_array_add(folders, g_build_filename(prefix, "bin", NULL));
}

static int newest_first(const void *a, const void *b) {
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

GPtrArray *host_program_folders(void) {
    g_auto(GStrv) searched = g_strsplit(getenv("PATH") ? getenv("PATH") : "", ":", -1);
    g_autoptr(GPtrArray) hints = host_hints("Programs");
    GPtrArray *folders = list_new();
    for (char **folder = searched; *folder; folder++)
        list_add(folders, *folder);
    npm_folder_add(folders);
    for (const char *const *pair = list_strv(hints); *pair; pair += 2) {
        g_autofree char *pattern = host_expand(pair[1]);
        glob_t found = {0};
        if (str_equal(pair[0], "Folders") && glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
            qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, newest_first);
        for (size_t i = 0; i < found.gl_pathc; i++)
            list_add(folders, found.gl_pathv[i]);
        globfree(&found);
    }
    return folders;
}

void host_child_detach(void *unused) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
}

GStrv host_environment(GPtrArray *untrusted) {
    g_auto(GStrv) folders = g_strsplit(getenv("PATH") ? getenv("PATH") : DEFAULT_PATH, ":", -1);
    g_autoptr(GPtrArray) kept = list_new();
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *real = path_trace_outside(*folder, -1, list_strv(untrusted), NULL);
        if (real)
            list_add(kept, *folder);
    }
    g_autofree char *path = g_strjoinv(":", (char **)list_strv(kept));
    return g_environ_setenv(g_get_environ(), "PATH", path, true);
}
