#include "cli/trail/entries.h"

#include "common/client/daemon.h"

FILE *entries_open(const char *name, GVariant *options, GError **error) {
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) given = g_variant_ref_sink(options);
    g_autoptr(GVariant) handle = manager_call("ReadLog", value_text(name ? name : ""),
                                              dict_with(given, "directory", value_directory(), NULL), &fds, error);
    if (!handle)
        return NULL;
    FILE *entries = fds.count == 1 ? fdopen(fd_steal(&fds.fd[0]), "r") : NULL;
    if (!entries)
        error_format_errno(error, "cannot read the log");
    return entries;
}

bool entries_read(const char *name, GVariant *options, EntryVisit *visit, void *data, GError **error) {
    FILE *entries = entries_open(name, options, error);
    if (!entries)
        return false;
    g_autofree char *line = NULL;
    size_t room = 0;
    bool whole = true;
    while (whole && getline(&line, &room, entries) > 0) {
        json_object *entry = json_tokener_parse(line);
        whole = entry != NULL;
        if (entry)
            visit(entry, data);
        json_object_put(entry);
    }
    whole = whole && !ferror(entries);
    (void)fclose(entries);
    if (!whole)
        return error_set(error, ERROR_FAILED, "the log broke off");
    return true;
}

bool entries_exist(const char *name) {
    FILE *entries = name ? entries_open(name, dict_new(NULL), NULL) : NULL;
    bool exists = entries && fgetc(entries) != EOF;
    if (entries)
        (void)fclose(entries);
    return exists;
}

const char *entry_text(json_object *entry, const char *key) {
    return json_object_get_string(json_object_object_get(entry, key));
}

guint64 entry_number(json_object *entry, const char *key) {
    return json_object_get_uint64(json_object_object_get(entry, key));
}

gint64 entry_time(json_object *entry, const char *key) {
    const char *text = entry_text(entry, key);
    g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    return time ? g_date_time_to_unix(time) * SECONDS + g_date_time_get_microsecond(time) : 0;
}

bool entry_has(json_object *entry, const char *key) {
    return json_object_object_get(entry, key) != NULL;
}
