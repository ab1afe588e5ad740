#include "cli/agent/settings.h"

#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "cli/agent/program.h"
#include "cli/agent/redact.h"
#include "cli/agent/servers.h"
#include "cli/agent/toml.h"
#include "common/base/bytes.h"
#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/client/print.h"

/* An agent keeps its history of projects beside its servers. */
#define FILE_LIMIT ((size_t)16 << 20)
#define WRITE_SCRIPT "set -e; umask 077; mkdir -p \"${0%/*}\"; cat >\"$0.new\"; mv \"$0.new\" \"$0\""
#define READ_SCRIPT "[ ! -e \"$0\" ] || cat \"$0\""
/* The number is the format's version: for each file, what the user's settings last were, as JSON. */
#define OFFERS_FOLDER ".sandbox/settings-1"

static bool path_is_toml(const char *path) {
    return g_str_has_suffix(path, ".toml");
}

/* An empty file has no settings. */
static json_object *bytes_parse(const GString *bytes, const char *path, GError **error) {
    g_auto(GStrv) lines = ini_split_lines(bytes, path, error);
    g_autofree char *text = lines ? g_strjoinv("\n", lines) : NULL;
    if (!text)
        return NULL;
    if (!text[strspn(text, " \t\n")])
        return json_object_new_object();
    json_object *root = path_is_toml(path) ? toml_parse(text, error) : document_parse(text, error);
    if (!root)
        g_prefix_error(error, "%s:", path);
    return root;
}

static json_object *own_read(const Launch *launch, const char *path, GError **error) {
    g_autofree char *real = host_trace(path, launch->untrusted);
    g_autoptr(GString) bytes = real ? file_read(AT_FDCWD, real, FILE_LIMIT) : NULL;
    if (!real)
        error_format(error, ERROR_DENIED, "%s is in a folder that one of your sandboxes can write to", path);
    else if (!bytes)
        error_format_errno(error, "%s", path);
    return bytes ? bytes_parse(bytes, path, error) : NULL;
}

static json_object *inside_read(const Launch *launch, const char *path, GError **error) {
    g_autoptr(GString) bytes = inside_run(launch->sandbox, STRV(HELPER_SCRIPT(READ_SCRIPT), path), NULL, NULL, error);
    json_object *root = bytes ? bytes_parse(bytes, path, error) : NULL;
    if (bytes && !root)
        g_prefix_error(error, "in the sandbox, ");
    return root;
}

static char *settings_format(json_object *settings, const char *path) {
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    if (path_is_toml(path))
        return toml_format(settings);
    return g_strconcat(json_object_to_json_string_ext(settings, style), "\n", NULL);
}

static bool inside_write(const Launch *launch, const char *path, json_object *settings, GError **error) {
    g_autofree char *text = settings_format(settings, path);
    g_autoptr(GVariant) input = g_variant_ref_sink(value_blob((Bytes){(const guint8 *)text, strlen(text)}));
    g_autoptr(GString) output =
        inside_run(launch->sandbox, STRV(HELPER_SCRIPT(WRITE_SCRIPT), path), NULL, input, error);
    return output != NULL;
}

/* Those of the file's top, and those that it has for this project. */
static json_object *servers_select(json_object *settings, const char *workspace) {
    json_object *project = json_object_object_get(json_object_object_get(settings, "projects"), workspace);
    json_object *sources[] = {json_object_object_get(settings, SERVER_KEYS[0]),
                              json_object_object_get(project, SERVER_KEYS[0])};
    json_object *selected = json_object_new_object();
    g_autoptr(json_object) servers = json_object_new_object();
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        if (!json_object_is_type(sources[i], json_type_object))
            continue;
        json_object_object_foreach(sources[i], name, server) {
            json_object_object_add(servers, name, json_object_get(server));
        }
    }
    if (json_object_object_length(servers) > 0)
        json_object_object_add(selected, SERVER_KEYS[0], g_steal_pointer(&servers));
    return selected;
}

static void omitted_remove(const Agent *agent, json_object *settings, GPtrArray *removed) {
    for (const char *const *key = agent_words(agent, AGENT_SETTINGS_OMIT); *key; key++) {
        g_auto(GStrv) parts = g_strsplit(*key, ".", -1);
        json_object *parent = settings;
        char **part = parts;
        for (; part[0] && part[1]; part++)
            parent = json_object_object_get(parent, *part);
        if (!*part || !json_object_object_get(parent, *part))
            continue;
        json_object_object_del(parent, *part);
        list_add(removed, *key);
    }
}

static void line_provide(Launch *launch, const char *line) {
    g_auto(GStrv) words = NULL;
    g_shell_parse_argv(line, NULL, &words, NULL);
    for (char **word = words; word && *word; word++) {
        g_autoptr(GString) spelled = g_string_new(*word);
        g_string_replace(spelled, "${HOME}", "~", 1);
        g_string_replace(spelled, "$HOME", "~", 1);
        g_autofree char *path = host_expand(spelled->str);
        if (path_is_clean(path) && path_within(path, host_home()))
            program_provide_script(launch, path);
    }
}

/* The scripts of hooks, status lines and the like. NOLINTNEXTLINE(misc-no-recursion): bounded by the parsers' limits */
static void scripts_provide(Launch *launch, json_object *value, bool is_command) {
    if (json_object_is_type(value, json_type_string) && is_command)
        line_provide(launch, json_object_get_string(value));
    for (size_t i = 0; json_object_is_type(value, json_type_array) && i < json_object_array_length(value); i++)
        scripts_provide(launch, json_object_array_get_idx(value, i), is_command);
    if (!json_object_is_type(value, json_type_object))
        return;
    json_object_object_foreach(value, name, member) {
        if (!g_strv_contains(SERVER_KEYS, name))
            scripts_provide(launch, member, g_strv_contains(STRV("command", "notify"), name));
    }
}

/* The servers have had their say. */
static void removed_tell(const char *path, GPtrArray *removed) {
    for (unsigned i = removed->len; i-- > 0;) {
        g_autofree char *first = g_strndup(removed->pdata[i], strcspn(removed->pdata[i], "."));
        if (g_strv_contains(SERVER_KEYS, first))
            g_ptr_array_remove_index(removed, i);
    }
    g_autofree char *keys = g_strjoinv(", ", (char **)list_strv(removed));
    if (removed->len > 0)
        print_message("left behind from %s: %.500s", path, keys);
}

/* What the sandbox should have of the user's file. */
static json_object *offer_make(Launch *launch, const char *path, bool only_servers, GError **error) {
    g_autoptr(json_object) whole = access(path, F_OK) == 0 ? own_read(launch, path, error) : json_object_new_object();
    if (!whole)
        return NULL;
    g_autoptr(json_object) original =
        only_servers ? servers_select(whole, dict_string(launch->sandbox, "workspace")) : json_object_get(whole);
    g_autoptr(GPtrArray) removed = list_new();
    json_object *offer = NULL;
    omitted_remove(&launch->agent, original, removed);
    if (json_object_deep_copy(original, &offer, NULL) < 0 || !offer)
        g_error("cannot copy the settings: out of memory");
    settings_redact(offer, removed);
    servers_provide(launch, offer, original);
    scripts_provide(launch, offer, false);
    removed_tell(path, removed);
    return offer;
}

static bool value_is_object(json_object *value) {
    return json_object_is_type(value, json_type_object);
}

/* earlier and offer may be NULL. NOLINTNEXTLINE(misc-no-recursion): see above */
static void settings_merge(json_object *inside, json_object *earlier, json_object *offer) {
    if (value_is_object(earlier)) {
        json_object_object_foreach(earlier, name, old) {
            json_object *present = json_object_object_get(inside, name);
            if (json_object_object_get_ex(offer, name, NULL))
                continue;
            if (json_object_equal(present, old))
                json_object_object_del(inside, name);
            else if (value_is_object(present))
                settings_merge(present, old, NULL);
        }
    }
    if (!offer)
        return;
    json_object_object_foreach(offer, key, value) {
        json_object *present = json_object_object_get(inside, key);
        json_object *old = json_object_object_get(earlier, key);
        if (value_is_object(present) && value_is_object(value))
            settings_merge(present, old, value);
        else if (!present || !json_object_equal(old, value))
            json_object_object_add(inside, key, json_object_get(value));
    }
}

static bool file_bring(Launch *launch, const char *path, bool only_servers, GError **error) {
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
    g_autofree char *offer_path =
        g_strdup_printf("%s/" OFFERS_FOLDER "/%.16s%s", host_home(), hash, path_is_toml(path) ? ".toml" : ".json");
    g_autoptr(json_object) offer = offer_make(launch, path, only_servers, error);
    if (!offer)
        return false;
    g_autoptr(json_object) earlier = inside_read(launch, offer_path, NULL);
    if (json_object_object_length(offer) == 0 && (!earlier || json_object_object_length(earlier) == 0))
        return true;
    g_autoptr(json_object) inside = inside_read(launch, path, error);
    if (!inside)
        return false;
    g_autofree char *before = settings_format(inside, path);
    settings_merge(inside, earlier, offer);
    g_autofree char *after = settings_format(inside, path);
    if (!str_equal(before, after) && !inside_write(launch, path, inside, error))
        return false;
    return json_object_equal(earlier, offer) || inside_write(launch, offer_path, offer, error);
}

void settings_bring(Launch *launch) {
    g_autoptr(GPtrArray) shared = inside_list_shared(launch->sandbox);
    for (AgentKey key = AGENT_SETTINGS; key <= AGENT_SERVER_SETTINGS; key++) {
        for (const char *const *path = agent_words(&launch->agent, key); *path; path++) {
            g_autoptr(GError) error = NULL;
            /* Writing to a shared path would change the user's real file. */
            if (!path_within_any(*path, list_strv(shared)))
                file_bring(launch, *path, key == AGENT_SERVER_SETTINGS, &error);
            if (error)
                print_message("%s goes without some of your settings: %s", agent_title(&launch->agent), error->message);
        }
    }
}
