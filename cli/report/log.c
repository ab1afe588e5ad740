#include "cli/report/log.h"

#include "cli/report/gaps.h"
#include "common/base/quantity.h"
#include "common/client/daemon.h"

#include <json.h>

#define COMMANDS_LIMIT 2000
#define DENIALS_LIMIT 1000

typedef struct {
    GPtrArray *commands;
    GPtrArray *denials;
    GHashTable *places; /* of each kind of denial in that list */
    guint64 commands_cut;
    guint64 denials_cut;
    guint64 lost;
    guint64 verifications;
    bool from_creation;
} Trail;

static const char *entry_text(json_object *entry, const char *key) {
    return json_object_get_string(json_object_object_get(entry, key));
}

static guint64 entry_number(json_object *entry, const char *key) {
    return json_object_get_uint64(json_object_object_get(entry, key));
}

/* Floating, or NULL if the entry lacks it. */
static GVariant *entry_value(json_object *entry, const char *key) {
    return json_object_is_type(json_object_object_get(entry, key), json_type_int)
               ? value_number(entry_number(entry, key))
               : value_text(entry_text(entry, key));
}

static GVariant *entry_time(json_object *entry) {
    const char *time = entry_text(entry, "time");
    g_autoptr(GDateTime) utc = time ? g_date_time_new_from_iso8601(time, NULL) : NULL;
    return value_number(utc ? (guint64)g_date_time_to_unix(utc) : 0);
}

static void row_replace(GPtrArray *rows, unsigned place, GVariant *row) {
    g_variant_unref(rows->pdata[place]);
    rows->pdata[place] = g_variant_ref_sink(row);
}

static void command_begin(Trail *trail, json_object *entry) {
    dicts_add(trail->commands, dict_new("id", entry_value(entry, "process"), "command", entry_value(entry, "command"),
                                        "cwd", entry_value(entry, "cwd"), "started", entry_time(entry), "exit-status",
                                        value_number(QUANTITY_NONE), NULL));
    if (trail->commands->len > COMMANDS_LIMIT) {
        g_ptr_array_remove_index(trail->commands, 0);
        trail->commands_cut++;
    }
}

static void command_end(Trail *trail, json_object *entry) {
    for (unsigned i = trail->commands->len; i-- > 0;) {
        GVariant *command = trail->commands->pdata[i];
        if (dict_number(command, "id") != entry_number(entry, "process"))
            continue;
        row_replace(trail->commands, i,
                    dict_with(command, "exit-status", entry_value(entry, "exit_status"), "reason",
                              entry_value(entry, "reason"), "ended", entry_time(entry), NULL));
        return;
    }
}

static void denial_count(Trail *trail, json_object *entry) {
    guint64 count = MAX(entry_number(entry, "count"), 1);
    g_autoptr(GVariant) kind = g_variant_ref_sink(dict_new(
        "event", entry_value(entry, "event"), "host", entry_value(entry, "host"), "port", entry_value(entry, "port"),
        "protocol", entry_value(entry, "protocol"), "request", entry_value(entry, "request"), "reason",
        entry_value(entry, "reason"), "detail", entry_value(entry, "detail"), NULL));
    g_autofree char *key = g_variant_print(kind, false);
    void *place = NULL;
    if (g_hash_table_lookup_extended(trail->places, key, NULL, &place)) {
        GVariant *denial = trail->denials->pdata[GPOINTER_TO_UINT(place)];
        row_replace(trail->denials, GPOINTER_TO_UINT(place),
                    dict_with(denial, "count", value_number(dict_number(denial, "count") + count), NULL));
    } else if (trail->denials->len < DENIALS_LIMIT) {
        g_hash_table_insert(trail->places, g_steal_pointer(&key), GUINT_TO_POINTER(trail->denials->len));
        dicts_add(trail->denials, dict_with(kind, "count", value_number(count), "first", entry_time(entry), NULL));
    } else {
        trail->denials_cut += count;
    }
}

static void entry_take(Trail *trail, json_object *entry) {
    const char *event = entry_text(entry, "event");
    if (str_equal(event, "create"))
        trail->from_creation = true;
    else if (str_equal(event, "exec"))
        command_begin(trail, entry);
    else if (str_equal(event, "exit"))
        command_end(trail, entry);
    else if (str_equal(event, "verify"))
        trail->verifications++;
    else if (str_equal(event, "lost"))
        trail->lost += entry_number(entry, "count");
    else
        denial_count(trail, entry);
}

static bool trail_read(Trail *trail, GVariant *sandbox, GError **error) {
    g_auto(Fds) fds = {0};
    GVariant *events = value_texts(STRV("create", "exec", "exit", "verify", "lost", "egress-deny", "refused"));
    g_autoptr(GVariant) handle = manager_call("ReadLog", value_text(dict_string(sandbox, "name")),
                                              dict_new("events", events, NULL), &fds, error);
    FILE *entries = handle && fds.count == 1 ? fdopen(fd_steal(&fds.fd[0]), "r") : NULL;
    if (!entries) {
        if (!handle)
            return false;
        return error_errno(error, "cannot read the log");
    }
    g_autofree char *line = NULL;
    size_t room = 0;
    bool whole = true;
    while (whole && getline(&line, &room, entries) > 0) {
        json_object *entry = json_tokener_parse(line);
        whole = entry != NULL;
        /* A removed sandbox may have had the same name. */
        if (str_equal(entry_text(entry, "id"), dict_string(sandbox, "id")))
            entry_take(trail, entry);
        json_object_put(entry);
    }
    whole = whole && !ferror(entries);
    (void)fclose(entries);
    if (!whole)
        return error_set(error, ERROR_FAILED, "the log broke off");
    return true;
}

void report_log_read(GVariant *sandbox, GPtrArray *commands, GPtrArray *denials, GPtrArray *gaps) {
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) kept = dict_children(sandbox, "verifications");
    g_autoptr(GError) error = NULL;
    Trail trail = {commands, denials, places};
    bool read = trail_read(&trail, sandbox, &error);
    for (const char *const *part = STRV("commands", "denials"); *part && !(read && trail.from_creation); part++)
        gaps_add(gaps, *part, "%s", read ? "the journal doesn't go back to the sandbox's creation" : error->message);
    if (trail.commands_cut > 0)
        gaps_add(gaps, "commands", "the earliest %" G_GUINT64_FORMAT " are left out", trail.commands_cut);
    if (trail.denials_cut > 0)
        gaps_add(gaps, "denials", "%" G_GUINT64_FORMAT " more are left out", trail.denials_cut);
    if (trail.lost > 0)
        gaps_add(gaps, "denials", "the log lost %" G_GUINT64_FORMAT " events that came too fast", trail.lost);
    if (trail.verifications > kept->len)
        gaps_add(gaps, "verifications", "the earliest %" G_GUINT64_FORMAT " are only in the log",
                 trail.verifications - kept->len);
}
