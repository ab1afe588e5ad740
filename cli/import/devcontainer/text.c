/* The ${...} references in the values of a devcontainer.json. */
#include "cli/import/devcontainer/devcontainer.h"

#include "common/base/ini.h"
#include "common/base/text.h"

#define NAME_CHARS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

typedef struct {
    Container *container;
    const char *place;
    const char *source;
    TextUse use;
    GString *result;
    bool defaulted;
    bool names_project;
} Expansion;

bool text_fits_line(const char *text) {
    g_autofree char *shown = text_escape(text);
    return str_equal(shown, text);
}

static bool literal_append(Expansion *expansion, const char *text, size_t length) {
    if (expansion->use == USE_WORD && length > 0) {
        g_autofree char *part = g_strndup(text, length);
        g_autofree char *quoted = g_shell_quote(part);
        g_string_append(expansion->result, quoted);
        return true;
    }
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '%' && expansion->use == USE_VARIABLE)
            g_string_append_c(expansion->result, '%');
        g_string_append_c(expansion->result, text[i]);
    }
    return true;
}

static bool omit(const Expansion *expansion, const char *reason) {
    draft_note(expansion->container->draft, NOTE_OMITTED, expansion->place, "%s", reason);
    return false;
}

static bool text_is_variable(const char *name) {
    return *name && !g_ascii_isdigit(*name) && !name[strspn(name, NAME_CHARS)];
}

/* The file's author chose the name, so passing the variable is left to the user. */
static bool local_append(Expansion *expansion, const char *name, const char *fallback) {
    expansion->defaulted = true;
    if (fallback)
        return literal_append(expansion, fallback, strlen(fallback));
    g_autofree char *reason = g_strdup_printf("it reads your variable %s; if the sandbox should have that, add "
                                              "PassEnvironment=%s, or for a key, Secret=",
                                              name, name);
    return omit(expansion, reason);
}

static bool inner_append(Expansion *expansion, const char *name, const char *fallback) {
    if (expansion->use == USE_WORD) {
        g_autofree char *quoted = g_shell_quote(fallback ? fallback : "");
        g_string_append_printf(expansion->result, "${%s-%s}", name, quoted);
        return true;
    }
    const char *from_image = g_environ_getenv(expansion->container->image_env, name);
    if (expansion->use == USE_VARIABLE) {
        const char *value = g_hash_table_lookup(expansion->container->variables, name);
        value = value ? value : str_equal(name, "HOME") ? "%h" : str_equal(name, "USER") ? "%u" : NULL;
        if (value)
            return g_string_append(expansion->result, value) != NULL;
        /* Once the image is known, so is that the variable is unset. */
        const char *other = from_image ? from_image : fallback ? fallback : expansion->container->image_env ? "" : NULL;
        expansion->defaulted = expansion->defaulted || !expansion->container->image_env;
        if (other)
            return literal_append(expansion, other, strlen(other));
    }
    /* Between single quotes, the shell would leave it unexpanded. */
    if (expansion->use == USE_SCRIPT && !fallback && !strchr(expansion->source, '\'')) {
        g_string_append_printf(expansion->result, "${%s}", name);
        return true;
    }
    g_autofree char *reason = g_strdup_printf("it needs the value that %s has inside: write that out", name);
    return omit(expansion, reason);
}

/* A command that was written for /workspaces/NAME may not quote it, and could then act on another folder. */
static bool folder_append(Expansion *expansion, const char *kind) {
    const Container *container = expansion->container;
    bool is_inner = g_str_has_prefix(kind, "container") && container->working_folder;
    g_autofree char *base = g_path_get_basename(is_inner ? container->working_folder : container->draft->project);
    const char *folder = g_str_has_suffix(kind, "Basename") ? base
                         : is_inner                         ? container->working_folder
                                                            : container->draft->project;
    bool may_be_split = expansion->use == USE_IMAGE || expansion->use == USE_SCRIPT || expansion->use == USE_ARGUMENT;
    for (const char *at = folder; *at && may_be_split; at++)
        if (!(*at & 0x80) && !strchr(NAME_CHARS "/.-+@", *at))
            return omit(expansion, "a shell would misread the workspace's path: write \"$PWD\" in its place");
    expansion->names_project = true;
    return literal_append(expansion, folder, strlen(folder));
}

/* inside is KIND[:NAME[:DEFAULT]]. Any other kind is the shell's, and stays. */
static bool reference_append(Expansion *expansion, const char *inside) {
    g_auto(GStrv) parts = g_strsplit(inside, ":", 3);
    const char *kind = parts[0] ? parts[0] : "";
    bool inner = str_equal(kind, "containerEnv");
    if (inner || str_equal(kind, "localEnv") || str_equal(kind, "env")) {
        if (!parts[1] || !text_is_variable(parts[1]))
            return omit(expansion, "a ${...} in it has no valid name of a variable");
        return (inner ? inner_append : local_append)(expansion, parts[1], parts[2]);
    }
    if (g_regex_match_simple("^(local|container)WorkspaceFolder(Basename)?\\z", kind, G_REGEX_RAW, 0))
        return folder_append(expansion, kind);
    if (str_equal(kind, "devcontainerId"))
        return literal_append(expansion, expansion->container->id, strlen(expansion->container->id));
    g_autofree char *whole = g_strconcat("${", inside, "}", NULL);
    return literal_append(expansion, whole, strlen(whole));
}

bool container_check_size(const Container *container, GError **error) {
    if (container->expanded > INI_LIMIT)
        return error_set(error, ERROR_LIMIT, "its values grow past %zu KiB once each ${...} is filled in: shorten them",
                         INI_LIMIT / 1024);
    return true;
}

char *container_expand(Container *container, const char *place, const char *text, TextUse use) {
    g_autoptr(GString) result = g_string_new(NULL);
    Expansion expansion = {.container = container, .place = place, .source = text, .use = use, .result = result};
    bool good = true;
    while (good && *text) {
        const char *open = strstr(text, "${");
        const char *close = open ? strchr(open, '}') : NULL;
        size_t before = result->len;
        size_t length = close ? (size_t)(open - text) : strlen(text);
        g_autofree char *inside = close ? g_strndup(open + 2, (size_t)(close - open) - 2) : NULL;
        literal_append(&expansion, text, length);
        good = container_check_size(container, NULL) && (!inside || reference_append(&expansion, inside));
        container->expanded += result->len - before;
        text = close ? close + 1 : text + length;
    }
    if (!good)
        return NULL;
    if (expansion.defaulted)
        draft_note(container->draft, NOTE_PLAIN, place, "a variable's default is used, whatever its value is");
    container->names_project = container->names_project || expansion.names_project;
    return g_strdup(result->str);
}
