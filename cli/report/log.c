#include "cli/report/log.h"

#include "cli/report/gaps.h"
#include "cli/report/timeline.h"

#define DENIALS_LIMIT 1000

typedef struct {
    GVariant *sandbox;
    gint64 since;
    GPtrArray *denials;
    GHashTable *places; /* of each kind of denial in that list */
    guint64 denials_cut;
    guint64 lost;
    guint64 verifications;
    bool from_creation;
} Findings;

/* Floating, or NULL if the entry lacks it. */
static GVariant *entry_value(json_object *entry, const char *key) {
    return json_object_is_type(json_object_object_get(entry, key), json_type_int)
               ? value_number(entry_number(entry, key))
               : value_text(entry_text(entry, key));
}

static void row_replace(GPtrArray *rows, unsigned place, GVariant *row) {
    g_variant_unref(rows->pdata[place]);
    rows->pdata[place] = g_variant_ref_sink(row);
}

static void denial_count(Findings *findings, json_object *entry) {
    guint64 count = MAX(entry_number(entry, "count"), 1);
    g_autoptr(GVariant) kind = g_variant_ref_sink(dict_new(
        "event", entry_value(entry, "event"), "host", entry_value(entry, "host"), "port", entry_value(entry, "port"),
        "protocol", entry_value(entry, "protocol"), "request", entry_value(entry, "request"), "reason",
        entry_value(entry, "reason"), "detail", entry_value(entry, "detail"), NULL));
    g_autofree char *key = g_variant_print(kind, false);
    void *place = NULL;
    if (g_hash_table_lookup_extended(findings->places, key, NULL, &place)) {
        GVariant *denial = findings->denials->pdata[GPOINTER_TO_UINT(place)];
        row_replace(findings->denials, GPOINTER_TO_UINT(place),
                    dict_with(denial, "count", value_number(dict_number(denial, "count") + count), NULL));
    } else if (findings->denials->len < DENIALS_LIMIT) {
        g_hash_table_insert(findings->places, g_steal_pointer(&key), GUINT_TO_POINTER(findings->denials->len));
        dicts_add(findings->denials, dict_with(kind, "count", value_number(count), "first",
                                               value_number((guint64)(entry_time(entry, "time") / SECONDS)), NULL));
    } else {
        findings->denials_cut += count;
    }
}

/* The owner's own mistakes are no part of what the sandbox did. */
static bool entry_is_denial(const Findings *findings, json_object *entry) {
    const char *event = entry_text(entry, "event");
    if (str_equal(event, "refused"))
        return entry_number(entry, "caller_uid") != dict_number(findings->sandbox, "owner-uid");
    return str_equal(event, "egress-deny");
}

static void entry_take(json_object *entry, void *data) {
    Findings *findings = data;
    const char *event = entry_text(entry, "event");
    if (str_equal(event, "create"))
        findings->from_creation = true;
    else if (str_equal(event, "verify"))
        findings->verifications++;
    else if (entry_time(entry, "time") < findings->since)
        return;
    else if (str_equal(event, "lost") && !entry_has(entry, "reason"))
        findings->lost += entry_number(entry, "count");
    else if (entry_is_denial(findings, entry))
        denial_count(findings, entry);
}

static void commands_list(const Trail *trail, GPtrArray *commands, GPtrArray *gaps) {
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (unsigned i = 0; i < trail->commands->len; i++) {
        Command *command = trail->commands->pdata[i];
        if (command->line && !command->is_helper && command_is_covered(command, trail))
            g_ptr_array_add(chosen, command);
    }
    unsigned cut = chosen->len - MIN(chosen->len, COMMANDS_LIMIT);
    if (cut > 0)
        gaps_add(gaps, "commands", "the earliest %u are left out", cut);
    for (unsigned i = cut; i < chosen->len; i++) {
        const Command *command = chosen->pdata[i];
        dicts_add(commands,
                  span_describe(dict_new("id", value_number(command->id), "command", value_text(command->line), "cwd",
                                         value_text(command->cwd), "reason", value_text(command->reason), NULL),
                                &command->span));
    }
}

GVariant *report_log_read(GVariant *sandbox, gint64 since, GPtrArray *commands, GPtrArray *denials, GPtrArray *gaps) {
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) kept = dict_children(sandbox, "verifications");
    g_autoptr(Trail) trail = trail_new();
    g_autoptr(GError) error = NULL;
    Findings findings = {sandbox, since, denials, places};
    TrailQuery query = {dict_string(sandbox, "name"),
                        sandbox,
                        since,
                        STRV("create", "verify", "lost", "refused"),
                        entry_take,
                        &findings};
    bool read = trail_read(trail, &query, &error);
    for (const char *const *part = STRV("commands", "denials"); *part && !(read && findings.from_creation); part++)
        gaps_add(gaps, *part, "%s", read ? "the journal doesn't go back to the sandbox's creation" : error->message);
    if (!read)
        gaps_add(gaps, "timeline", "%s", error->message);
    commands_list(trail, commands, gaps);
    if (findings.denials_cut > 0)
        gaps_add(gaps, "denials", "%" G_GUINT64_FORMAT " more are left out", findings.denials_cut);
    if (findings.lost > 0)
        gaps_add(gaps, "denials", "the log lost %" G_GUINT64_FORMAT " events that came too fast", findings.lost);
    if (findings.verifications > kept->len)
        gaps_add(gaps, "verifications", "the earliest %" G_GUINT64_FORMAT " are only in the log",
                 findings.verifications - kept->len);
    return timeline_build(trail, gaps);
}
