#include "cli/mcp/tools.h"

#include "cli/mcp/actions.h"
#include "common/base/bytes.h"
#include "common/base/text.h"
#include "common/protocol/file-jobs.h"

#define PATH_LIMIT 4095
#define COMMAND_LIMIT 65536
#define TIMEOUT_LIMIT 3600
/* The largest that JavaScript holds exactly. */
#define OFFSET_LIMIT (((guint64)1 << 53) - 1)

#define WORD(name, required, most, description)                                                                        \
    { name, PARAMETER_WORD, required, 0, most, description }
#define NUMBER(name, least, most, description)                                                                         \
    { name, PARAMETER_NUMBER, false, least, most, description }
#define PATH(required)                                                                                                 \
    WORD("path", required, PATH_LIMIT, "In the sandbox: relative to the workspace, absolute, or ~/...")
#define PARAMETERS(...)                                                                                                \
    (const Parameter[]) {                                                                                              \
        WORD("sandbox", false, NAME_LIMIT, "The name that fork gave; leave it out for the main sandbox"), __VA_ARGS__  \
    }
#define END                                                                                                            \
    { 0 }

static const Tool tools[] = {
    {"run_command",
     "Runs a shell command in the sandbox, and gives exit_code, stdout and stderr. Of long output you get the start "
     "and the end, so send it to a file if you need it all. Each call has a new shell. To leave a server running, "
     "redirect its output and end the command with &.",
     EFFECT_CHANGES, action_run_command,
     PARAMETERS(
         WORD("command", true, COMMAND_LIMIT, "A bash command line"),
         WORD("cwd", false, PATH_LIMIT, "The folder to run in; by default the workspace"),
         {"stdin", PARAMETER_DATA, false, 0, WRITE_LIMIT, "The command's input; by default none"},
         NUMBER("timeout", 1, TIMEOUT_LIMIT, "Seconds until it is ended; by default " G_STRINGIFY(TIMEOUT_DEFAULT)),
         END)},
    {"read_file",
     "Reads up to " G_STRINGIFY(READ_LIMIT) " bytes of a file. Gives content, its encoding (utf-8, or base64 for "
                                            "anything else), the file's size, and next_offset if there is more.",
     EFFECT_READS, action_read_file,
     PARAMETERS(PATH(true), NUMBER("offset", 0, OFFSET_LIMIT, "The byte to start at"),
                NUMBER("length", 1, READ_LIMIT, "The most bytes to give"), END)},
    {"write_file", "Creates or replaces a file of up to 1 MiB, and makes the folders above it.", EFFECT_CHANGES,
     action_write_file,
     PARAMETERS(PATH(true), {"content", PARAMETER_DATA, true, 0, 2 * WRITE_LIMIT, "All of the file"},
                WORD("encoding", false, NAME_LIMIT, "Of content: utf-8 (the default) or base64"), END)},
    {"list_files",
     "Lists up to " G_STRINGIFY(LIST_LIMIT) " entries of one folder, by default the workspace, with name, type and "
                                            "size. Gives next_offset if there are more.",
     EFFECT_READS, action_list_files,
     PARAMETERS(PATH(false), NUMBER("offset", 0, OFFSET_LIMIT, "How many entries to skip"), END)},
    {"snapshot",
     "Keeps the sandbox's home, and its workspace unless that is the user's real project, as they are now. Gives the "
     "label.",
     EFFECT_ADDS, action_snapshot,
     PARAMETERS(WORD("label", false, NAME_LIMIT, "Letters, digits, '.', '_' and '-'; by default a number"), END)},
    {"list_snapshots", "Lists the sandbox's snapshots, oldest first.", EFFECT_READS, action_list_snapshots,
     PARAMETERS(END)},
    {"restore",
     "Ends the sandbox's processes, and goes back to a snapshot. What it had until then is kept as the snapshot "
     "before-restore. Older snapshots with that label become before-restore-1, before-restore-2 and so on.",
     EFFECT_CHANGES, action_restore, PARAMETERS(WORD("label", true, NAME_LIMIT, "The snapshot"), END)},
    {"fork",
     "Makes an independent copy of the sandbox with the same rules, to try something in. Gives its name, which every "
     "tool takes as sandbox for as long as this server runs. Its changes reach the project only if the user applies "
     "them.",
     EFFECT_FORKS, action_fork,
     PARAMETERS(WORD("label", false, NAME_LIMIT, "A snapshot to copy instead of the present state"), END)},
    {"diff", "Gives the files that have changed in the workspace, and the patch.", EFFECT_READS, action_diff,
     PARAMETERS(WORD("path", false, PATH_LIMIT, "Only this file or folder of the workspace"), END)},
};

const Tool *tool_find(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(tools); i++)
        if (str_equal(tools[i].name, name))
            return &tools[i];
    return NULL;
}

static GVariant *schema_build(const Tool *tool) {
    g_auto(GVariantBuilder) properties = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    g_autoptr(GPtrArray) required = list_new();
    for (const Parameter *parameter = tool->parameters; parameter->name; parameter++) {
        bool number = parameter->kind == PARAMETER_NUMBER;
        g_variant_builder_add(&properties, "{sv}", parameter->name,
                              dict_new("type", value_text(number ? "integer" : "string"),         //
                                       "description", value_text(parameter->description),         //
                                       "minimum", number ? value_number(parameter->least) : NULL, //
                                       "maximum", number ? value_number(parameter->most) : NULL, NULL));
        if (parameter->required)
            list_add(required, parameter->name);
    }
    return dict_new("type", value_text("object"), "properties", g_variant_builder_end(&properties), "required",
                    required->len > 0 ? value_texts(list_strv(required)) : NULL, "additionalProperties",
                    value_flag(false), NULL);
}

GVariant *tools_describe(void) {
    g_autoptr(GPtrArray) list = dicts_new();
    for (const Tool *tool = tools; tool < tools + G_N_ELEMENTS(tools); tool++)
        dicts_add(list, dict_new("name", value_text(tool->name), "description", value_text(tool->description),
                                 "inputSchema", schema_build(tool), "annotations",
                                 dict_new("readOnlyHint", value_flag(tool->effect == EFFECT_READS), "destructiveHint",
                                          value_flag(tool->effect == EFFECT_CHANGES), NULL),
                                 NULL));
    return dicts_pack(list);
}

static GVariant *number_read(const Parameter *parameter, json_object *value, GError **error) {
    int64_t number = json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : -1;
    if (number >= (int64_t)parameter->least && number <= (int64_t)parameter->most)
        return value_number((guint64)number);
    error_format(error, ERROR_INVALID, "%s must be a whole number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT,
                 parameter->name, parameter->least, parameter->most);
    return NULL;
}

static GVariant *text_read(const Parameter *parameter, json_object *value, GError **error) {
    const char *text = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
    size_t size = (size_t)json_object_get_string_len(value);
    if (!text)
        error_format(error, ERROR_INVALID, "%s must be given, as a string", parameter->name);
    else if (size > parameter->most)
        error_format(error, ERROR_LIMIT, "%s can have at most %" G_GUINT64_FORMAT " bytes", parameter->name,
                     parameter->most);
    else if (parameter->kind == PARAMETER_DATA)
        return value_blob((Bytes){(const guint8 *)text, size});
    else if (size == 0 || strlen(text) != size)
        error_format(error, ERROR_INVALID, "%s cannot be empty or hold a NUL", parameter->name);
    else
        return value_bytes(text);
    return NULL;
}

static bool names_check(const Tool *tool, json_object *given, GError **error) {
    g_autoptr(GPtrArray) known = list_new();
    for (const Parameter *parameter = tool->parameters; parameter->name; parameter++)
        list_add(known, parameter->name);
    if (!json_object_is_type(given, json_type_object))
        return error_set(error, ERROR_INVALID, "the arguments must be an object");
    json_object_object_foreach(given, name, unused) {
        if (list_has(known, name))
            continue;
        g_autofree char *shown = text_quote(name);
        g_autofree char *all = g_strjoinv(", ", (char **)list_strv(known));
        return error_set(error, ERROR_INVALID, "%s has no argument %s; it takes %s", tool->name, shown, all);
    }
    return true;
}

GVariant *tool_arguments(const Tool *tool, json_object *given, GError **error) {
    g_auto(GVariantDict) arguments = G_VARIANT_DICT_INIT(NULL);
    if (given && !names_check(tool, given, error))
        return NULL;
    for (const Parameter *parameter = tool->parameters; parameter->name; parameter++) {
        json_object *value = json_object_object_get(given, parameter->name);
        if (!value && !parameter->required)
            continue;
        GVariant *read = (parameter->kind == PARAMETER_NUMBER ? number_read : text_read)(parameter, value, error);
        if (!read)
            return NULL;
        g_variant_dict_insert_value(&arguments, parameter->name, read);
    }
    return g_variant_ref_sink(g_variant_dict_end(&arguments));
}
