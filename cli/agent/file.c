#include "cli/agent/file.h"

#include "cli/agent/host.h"
#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/rules/rule.h"
#include "common/system/trace.h"

#define FOLDERS 3
#define FILES_LIMIT 32
#define WORDS_LIMIT 1024
#define SIGN_IN_LIMIT (3600 * SECONDS)

/* In the order of AgentKey. */
static const char *const keys[] = {"Description",
                                   "Install",
                                   "Command",
                                   "Note",
                                   "SignInFile",
                                   "SignInTime",
                                   "SecretVariable",
                                   "Paste",
                                   "AcpCommand",
                                   "AcpInstall",
                                   "AcpMode",
                                   "Arguments",
                                   "Environment",
                                   "Prepare",
                                   "Allow",
                                   "SignInAllow",
                                   "Secret",
                                   "SecretHosts",
                                   "SecretArguments",
                                   "Copy",
                                   "Ask",
                                   "ProjectFiles",
                                   "OptionalFlags",
                                   "BatchFlags",
                                   "Settings",
                                   "ServerSettings",
                                   "SettingsOmit",
                                   "AcpArguments",
                                   "AcpEnvironment",
                                   "AcpSecretEnvironment",
                                   "Extends",
                                   NULL};
G_STATIC_ASSERT(G_N_ELEMENTS(keys) == AGENT_KEYS + 2);

typedef struct {
    Agent *agent;
    GPtrArray *untrusted;
    GPtrArray *open; /* the files that are being read */
    GPtrArray *loaded;
} Loader;

/* Earlier folders win. */
static char *folder_get(int index) {
    if (index > 0)
        return g_strdup(index == 1 ? CONFIG_FOLDER "/agents" : DATA_FOLDER "/agents");
    return host_settings_path("sandboxd/agents");
}

GPtrArray *agents_list(void) {
    GPtrArray *names = list_new();
    for (int index = 0; index < FOLDERS; index++) {
        g_autofree char *path = folder_get(index);
        g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
        for (const char *file; folder && names->len < WORDS_LIMIT && (file = g_dir_read_name(folder));) {
            const char *dot = strrchr(file, '.');
            g_autofree char *name = str_equal(dot, ".conf") ? g_strndup(file, (size_t)(dot - file)) : NULL;
            if (name && text_is_name(name))
                list_add_unique(names, name);
        }
    }
    list_sort(names);
    return names;
}

/* Passes over files that are being read, so that a user's claude.conf can extend the packaged one. */
static char *file_find(const Loader *loader, const char *name, GError **error) {
    if (!name_check("agent", name, error))
        return NULL;
    for (int index = 0; index < FOLDERS; index++) {
        g_autofree char *folder = folder_get(index);
        g_autofree char *path = g_strdup_printf("%s/%s.conf", folder, name);
        if (!list_has(loader->open, path) && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return g_steal_pointer(&path);
    }
    g_autoptr(GPtrArray) names = agents_list();
    g_autofree char *known = g_strjoinv(", ", (char **)list_strv(names));
    if (list_has(names, name))
        error_format(error, ERROR_INVALID, "the agent '%s' extends itself", name);
    else
        error_format(error, ERROR_NOT_FOUND, "there is no agent '%s'; choose one of %s", name, known);
    return NULL;
}

static char *specifiers_expand(const char *word) {
    g_auto(GStrv) parts = g_strsplit(word, "%%", -1);
    for (char **part = parts; *part; part++) {
        GString *text = g_string_new(*part);
        g_string_replace(text, "%u", g_get_user_name(), 0);
        g_string_replace(text, "%h", host_home(), 0);
        g_free(*part);
        *part = g_string_free(text, false);
    }
    return g_strjoinv("%", parts);
}

static char *home_path_settle(const char *word, GError **error) {
    g_autofree char *shown = text_quote(word);
    g_autofree char *given = host_expand(word);
    g_autofree char *path = given[0] == '/' ? g_canonicalize_filename(given, "/") : NULL;
    if (path && path_within(path, host_home()) && !str_equal(path, host_home()))
        return g_steal_pointer(&path);
    error_format(error, ERROR_INVALID, "%s is not a path in your home, such as ~/.agent/skills", shown);
    return NULL;
}

static bool sign_in_time_check(const char *word, GError **error) {
    guint64 usec = 0;
    if (!timespan_parse(word, &usec, error))
        return false;
    if (usec > SIGN_IN_LIMIT)
        return error_set(error, ERROR_LIMIT, "SignInTime= can be at most 1h");
    return true;
}

static char *word_settle(AgentKey key, const char *word, GError **error) {
    switch (key) {
    case AGENT_NOTE:
    case AGENT_SIGN_IN_FILE:
    case AGENT_COPY:
    case AGENT_SETTINGS:
    case AGENT_SERVER_SETTINGS:
        return home_path_settle(word, error);
    case AGENT_PASTE:
        if (!g_strv_contains(PASTE_KINDS, word))
            error_format(error, ERROR_INVALID, "Paste= is clipboard or path");
        return g_strv_contains(PASTE_KINDS, word) ? g_strdup(word) : NULL;
    case AGENT_ALLOW:
    case AGENT_SIGN_IN_ALLOW:
    case AGENT_SECRET_HOSTS:
        return rule_settle("allow", word, error);
    case AGENT_ASK:
        return rule_settle("ask", word, error);
    case AGENT_SECRET:
        return rule_settle("secret", word, error);
    case AGENT_ENVIRONMENT:
    case AGENT_ACP_ENVIRONMENT:
    case AGENT_ACP_SECRET_ENVIRONMENT:
        return assignment_check(word, error) ? g_strdup(word) : NULL;
    case AGENT_SIGN_IN_TIME:
        return sign_in_time_check(word, error) ? g_strdup(word) : NULL;
    case AGENT_COMMAND:
    case AGENT_ACP_COMMAND:
        return host_expand(word);
    default:
        return g_strdup(word);
    }
}

static bool value_assign(GPtrArray *list, AgentKey key, const char *value, GError **error) {
    bool whole = key == AGENT_DESCRIPTION || key == AGENT_INSTALL || key == AGENT_ACP_INSTALL || key == AGENT_PREPARE;
    g_autoptr(GPtrArray) words = whole ? list_new() : ini_words(value, error);
    if (!words)
        return false;
    if (key < AGENT_ARGUMENTS || (whole ? !*value : words->len == 0))
        g_ptr_array_set_size(list, 0);
    if (whole && *value)
        list_add(list, value);
    if (key < AGENT_ARGUMENTS && words->len > 1)
        return error_set(error, ERROR_INVALID, "%s= takes one word: quote it if it has spaces%s", keys[key],
                         key == AGENT_COMMAND       ? ", and put the rest in Arguments="
                         : key == AGENT_ACP_COMMAND ? ", and put the rest in AcpArguments="
                                                    : "");
    if (list->len + words->len > WORDS_LIMIT)
        return error_set(error, ERROR_LIMIT, "%s= can have at most %d words", keys[key], WORDS_LIMIT);
    for (const char *const *word = list_strv(words); *word; word++) {
        g_autofree char *expanded = specifiers_expand(*word);
        char *settled = word_settle(key, expanded, error);
        if (!settled)
            return false;
        g_ptr_array_add(list, settled);
    }
    return true;
}

static bool entry_assign(Agent *agent, const IniEntry *entry, GError **error) {
    if (!entry->section || g_ascii_strcasecmp(entry->section, "Agent") != 0)
        return error_set(error, ERROR_INVALID, "an agent file has one section, and it starts with the line [Agent]");
    if (!entry->key || str_equal(entry->key, "Extends"))
        return true;
    for (AgentKey key = 0; key < AGENT_KEYS; key++)
        if (str_equal(entry->key, keys[key]))
            return value_assign(agent->words[key], key, entry->value, error);
    g_autofree char *shown = text_quote(entry->key);
    return error_set(error, ERROR_INVALID, "%s is no key of an agent file; the nearest is %s=", shown,
                     text_nearest(entry->key, keys));
}

/* The check comes first: an error would quote whatever file a sandbox's link leads to. */
static GPtrArray *entries_read(const Loader *loader, const char *path, GError **error) {
    g_autofree char *real = path_trace_outside(path, -1, list_strv(loader->untrusted), NULL);
    if (real || g_str_has_prefix(path, DATA_FOLDER "/") || access(path, F_OK) < 0)
        return ini_read(path, error);
    error_format(error, ERROR_DENIED,
                 "this agent file lies in a folder that one of your sandboxes can write to: move it out, or remove "
                 "that sandbox");
    ini_blame(error, path, 1);
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by FILES_LIMIT */
static bool file_load(Loader *loader, const char *name, GError **error) {
    g_autofree char *path = file_find(loader, name, error);
    if (!path || list_has(loader->loaded, path))
        return path != NULL;
    if (loader->loaded->len >= FILES_LIMIT)
        return error_set(error, ERROR_LIMIT, "more than %d agent files extend each other", FILES_LIMIT);
    g_autoptr(GPtrArray) entries = entries_read(loader, path, error);
    list_add(loader->loaded, path);
    list_add(loader->open, path);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        g_autoptr(GPtrArray) parents = ini_words(str_equal(entry->key, "Extends") ? entry->value : "", error);
        bool ok = parents != NULL;
        for (unsigned j = 0; ok && j < parents->len; j++)
            ok = file_load(loader, parents->pdata[j], error);
        if (!ok)
            return ini_blame(error, path, entry->line);
    }
    for (unsigned i = 0; entries && i < entries->len; i++)
        if (!entry_assign(loader->agent, entries->pdata[i], error))
            return ini_blame(error, path, ((IniEntry *)entries->pdata[i])->line);
    g_ptr_array_remove_index(loader->open, loader->open->len - 1);
    return entries != NULL;
}

static bool command_is_valid(const char *command) {
    return command && *command && (command[0] == '/' || !strchr(command, '/'));
}

bool agent_load(Agent *agent, const char *name, GPtrArray *untrusted, GError **error) {
    g_autoptr(GPtrArray) open = list_new();
    g_autoptr(GPtrArray) loaded = list_new();
    agent->name = name;
    for (AgentKey key = 0; key < AGENT_KEYS; key++)
        agent->words[key] = list_new();
    if (!file_load(&(Loader){agent, untrusted, open, loaded}, name, error))
        return false;
    if (command_is_valid(agent_word(agent, AGENT_COMMAND)))
        return true;
    error_format(error, ERROR_INVALID, "an agent needs Command= with a program's name or absolute path, or Extends=");
    return ini_blame(error, loaded->pdata[0], 1);
}

static void words_replace(Agent *agent, AgentKey key, AgentKey source) {
    g_ptr_array_unref(agent->words[key]);
    agent->words[key] = list_from(agent_words(agent, source));
}

bool agent_switch_to_acp(Agent *agent, GError **error) {
    const char *adapter = agent_word(agent, AGENT_ACP_COMMAND);
    if (!adapter && !agent_word(agent, AGENT_ACP_ARGUMENTS))
        return error_set(
            error, ERROR_UNSUPPORTED,
            "the file of the agent '%s' doesn't say how it speaks ACP: add AcpCommand= or AcpArguments=", agent->name);
    if (adapter && !command_is_valid(adapter))
        return error_set(error, ERROR_INVALID,
                         "AcpCommand= of the agent '%s' must be a program's name or absolute path", agent->name);
    words_replace(agent, AGENT_ARGUMENTS, AGENT_ACP_ARGUMENTS);
    if (!adapter)
        return true;
    agent->is_adapter = true;
    words_replace(agent, AGENT_COMMAND, AGENT_ACP_COMMAND);
    words_replace(agent, AGENT_INSTALL, AGENT_ACP_INSTALL);
    /* These are meant for the agent's own program. */
    g_ptr_array_set_size(agent->words[AGENT_OPTIONAL_FLAGS], 0);
    g_ptr_array_set_size(agent->words[AGENT_SECRET_ARGUMENTS], 0);
    return true;
}

void agent_clear(Agent *agent) {
    for (AgentKey key = 0; key < AGENT_KEYS; key++)
        g_clear_pointer(&agent->words[key], g_ptr_array_unref);
}

const char *const *agent_words(const Agent *agent, AgentKey key) {
    return list_strv(agent->words[key]);
}

const char *agent_word(const Agent *agent, AgentKey key) {
    return agent_words(agent, key)[0];
}

const char *agent_title(const Agent *agent) {
    return agent_word(agent, AGENT_DESCRIPTION) ? agent_word(agent, AGENT_DESCRIPTION) : agent->name;
}
