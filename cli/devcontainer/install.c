#include "cli/devcontainer/install.h"

#include "cli/image/scratch.h"
#include "common/base/text.h"
#include "common/protocol/image.h"

#define UNPACKED "/tmp/feature"
#define ENTRY_KEYS                                                                                                     \
    STRV("privileged", "entrypoint", "mounts", "onCreateCommand", "updateContentCommand", "postCreateCommand",         \
         "postStartCommand", "postAttachCommand")
/* The script's arguments are remoteUser and containerUser. */
#define SCRIPT_START                                                                                                   \
    "home_of() { { grep \"^$1:\" /etc/passwd || grep \"^[^:]*:[^:]*:$1:\" /etc/passwd; } | head -n 1 | cut -d : -f "   \
    "6; }\n"                                                                                                           \
    "export _REMOTE_USER=\"$1\" _REMOTE_USER_HOME=\"$(home_of \"$1\")\"\n"                                             \
    "export _CONTAINER_USER=\"$2\" _CONTAINER_USER_HOME=\"$(home_of \"$2\")\"\n"
#define SCRIPT_END "cd " UNPACKED "\nchmod +x install.sh\n./install.sh\ncd /\nrm -rf " UNPACKED "\n"

static json_object *member_object(json_object *parent, const char *key) {
    json_object *member = json_object_object_get(parent, key);
    return json_object_is_type(member, json_type_object) ? json_object_get(member) : json_object_new_object();
}

static void option_export(Container *container, GString *script, const char *option, json_object *value) {
    g_autofree char *upper = g_strcanon(g_ascii_strup(option, -1), G_CSET_A_2_Z G_CSET_DIGITS, '_');
    size_t leading = strspn(upper, G_CSET_DIGITS "_");
    g_autofree char *text =
        value && *upper ? container_expand(container, option, json_object_get_string(value), USE_VALUE) : NULL;
    g_autofree char *quoted = text ? g_shell_quote(text) : NULL;
    if (quoted)
        g_string_append_printf(script, "export %s%s=%s\n", leading > 0 ? "_" : "", upper + leading, quoted);
}

static char *script_write(Container *container, const Feature *feature) {
    GString *script = g_string_new(SCRIPT_START);
    g_autoptr(json_object) declared = member_object(feature->metadata, "options");
    json_object_object_foreach(declared, option, about)
        option_export(container, script, option, json_object_object_get(about, "default"));
    json_object_object_foreach(feature->options, given, value) option_export(container, script, given, value);
    return g_string_free(g_string_append(script, SCRIPT_END), false);
}

/* What it adds to the container's settings. */
static json_object *entry_make(const Feature *feature) {
    json_object *entry = json_object_new_object();
    json_object_object_add(entry, "id", json_object_new_string(feature->id));
    for (const char *const *key = ENTRY_KEYS; *key; key++)
        if (json_object_object_get(feature->metadata, *key))
            json_object_object_add(entry, *key, json_object_get(json_object_object_get(feature->metadata, *key)));
    return entry;
}

/* Between double quotes, with a backslash before each of the special characters. */
static void quoted_append(GString *line, const char *text, const char *special) {
    g_string_append_c(line, '"');
    for (; *text; text++)
        g_string_append_printf(line, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    g_string_append_c(line, '"');
}

/* Their values refer to other variables as a Dockerfile's do, and a shell reads those references alike. */
static void variables_append(GString *text, const Feature *feature, bool for_shell) {
    g_autoptr(json_object) variables = member_object(feature->metadata, "containerEnv");
    json_object_object_foreach(variables, name, value) {
        if (!value || !g_regex_match_simple("^[A-Za-z_]\\w*\\z", name, G_REGEX_RAW, 0) ||
            !text_fits_line(json_object_get_string(value)))
            continue;
        g_string_append_printf(text, "%s %s=", for_shell ? "export" : "ENV", name);
        quoted_append(text, json_object_get_string(value), for_shell ? "\\\"`" : "\\\"");
        g_string_append_c(text, for_shell ? ';' : '\n');
    }
}

/* Writes NUMBER.sh in folder, and NUMBER.tar unless the feature is a folder itself. */
static bool files_put(Container *container, const Feature *feature, const char *folder, unsigned number,
                      GError **error) {
    g_autofree char *script = script_write(container, feature);
    g_autofree char *script_path = g_strdup_printf("%s/%u.sh", folder, number);
    g_autofree char *archive_path = g_strdup_printf("%s/%u.tar", folder, number);
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return error_errno(error, "cannot make %s", folder);
    if (!g_file_set_contents(script_path, script, -1, error))
        return false;
    return feature->is_local || scratch_run(STRV("/usr/bin/cp", feature->source, archive_path), -1, error);
}

static char *user_find(Container *container, bool remote) {
    char *user = container_find_user(container, remote);
    return user ? user : g_strdup("root");
}

static bool steps_append(GString *text, Container *container, GPtrArray *features, const char *folder,
                         GPtrArray *options, GError **error) {
    g_autofree char *remote_user = user_find(container, true);
    g_autofree char *container_user = user_find(container, false);
    for (unsigned i = 0; i < features->len; i++) {
        const Feature *feature = features->pdata[i];
        if (!files_put(container, feature, folder, i, error))
            return false;
        variables_append(text, feature, false);
        if (feature->is_local) {
            g_ptr_array_add(options, g_strdup_printf("--build-context=feature-%u=%s", i, feature->source));
            g_string_append_printf(text, "COPY --from=feature-%u . " UNPACKED "/\n", i);
        } else {
            g_string_append_printf(text, "ADD %u.tar " UNPACKED "/\n", i);
        }
        g_string_append_printf(text, "COPY %u.sh " UNPACKED "/.run\nRUN sh -e " UNPACKED "/.run %s %s\n", i,
                               remote_user, container_user);
        json_object_array_add(container->entries, entry_make(feature));
    }
    return true;
}

char *features_build(Container *container, GPtrArray *features, const Builder *builder, const char *id,
                     GError **error) {
    g_autofree char *about = builder_ask(builder, STRV("describe", id), error);
    if (!about)
        return NULL;
    container->image_user = g_strndup(about, strcspn(about, "\n"));
    label_parse(strchr(about, '\n'), container->entries);
    g_autofree char *folder = g_build_filename(builder->folder, "features", NULL);
    g_autoptr(GPtrArray) options = list_new();
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "FROM %s\nUSER root\n", id);
    if (!steps_append(text, container, features, folder, options, error))
        return NULL;
    g_string_append(text, "LABEL devcontainer.metadata=");
    quoted_append(text, json_object_to_json_string_ext(container->entries, JSON_C_TO_STRING_NOSLASHESCAPE), "\\\"$");
    g_string_append_printf(text, "\nUSER %s\n",
                           text_is_account(container->image_user) ? container->image_user : "root");
    g_autofree char *dockerfile = builder_put(builder, "Dockerfile.features", text->str, error);
    if (!dockerfile)
        return NULL;
    g_autoptr(GPtrArray) step = list_from(STRV("build", folder, "/dev/null", dockerfile));
    g_ptr_array_extend_and_steal(step, g_steal_pointer(&options));
    return builder_ask(builder, list_strv(step), error);
}

bool features_add_to_template(Container *container, GPtrArray *features, const char *folder, GError **error) {
    for (unsigned i = 0; i < features->len; i++) {
        const Feature *feature = features->pdata[i];
        if (!files_put(container, feature, folder, i, error))
            return false;
        g_autofree char *script = g_strdup_printf("%s/%u.sh", folder, i);
        g_autofree char *archive = g_strdup_printf("%s/%u.tar", folder, i);
        g_ptr_array_add(container->installs, text_command(STRV("devcontainer", "install", script,
                                                               feature->is_local ? feature->source : archive)));
        variables_append(container->exports, feature, true);
        json_object_array_add(container->entries, entry_make(feature));
        draft_set(container->draft, "ReadOnlyPaths", folder);
    }
    return true;
}
