#include "cli/acp/display.h"

#define REMEMBERED_LIMIT 1024
#define TITLE_LIMIT 1024

void display_init(Display *display) {
    *display = (Display){.open_ends = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                         .titles = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
}

void display_clear(Display *display) {
    g_hash_table_unref(display->open_ends);
    g_hash_table_unref(display->titles);
}

/* A space, and nothing invisible: code such as vec![] still works when it is copied. */
json_object *display_text(const char *text, size_t size, bool may_be_joined) {
    g_autoptr(GString) shown = g_string_sized_new(size);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '[' && shown->len > 0 && shown->str[shown->len - 1] == '!')
            g_string_append_c(shown, ' ');
        if (text[i])
            g_string_append_c(shown, text[i]);
    }
    if (may_be_joined && g_str_has_suffix(shown->str, "!"))
        g_string_append_c(shown, ' ');
    return json_object_new_string(shown->str);
}

static void member_prefix(json_object *object, const char *key, const char *prefix) {
    g_autofree char *text = g_strconcat(prefix, member_string(object, key), NULL);
    member_set_string(object, key, text);
}

/* A digest, since the agent chooses how long its IDs are. */
static char *key_of(json_object *first, json_object *second, json_object *third) {
    g_autofree char *all = g_strjoin(" ", json_object_to_json_string(first), json_object_to_json_string(second),
                                     json_object_to_json_string(third), NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, all, -1);
}

/* Returns whether the stream had an open end. Takes over its key. */
static bool stream_continue(Display *display, char *stream, bool ends_open) {
    bool was_open = g_hash_table_remove(display->open_ends, stream) || display->has_lost_track;
    if (g_hash_table_size(display->open_ends) >= REMEMBERED_LIMIT)
        display->has_lost_track = true;
    if (ends_open && !display->has_lost_track)
        g_hash_table_add(display->open_ends, stream);
    else
        g_free(stream);
    return was_open;
}

/* Editors differ in whether they join chunks by their kind alone, or by their message too. */
static bool chunk_follow(Display *display, json_object *session, json_object *update) {
    json_object *content = json_object_object_get(update, "content");
    json_object *kind = json_object_object_get(update, "sessionUpdate");
    json_object *message =
        json_object_object_get(update, member_exists(update, "compactionId") ? "compactionId" : "messageId");
    const char *text = member_string(content, "text");
    if (!json_object_is_type(content, json_type_object) || str_equal(text, ""))
        return false;
    bool ends_open = text && g_str_has_suffix(text, "!");
    bool by_kind = stream_continue(display, key_of(session, kind, NULL), ends_open);
    bool by_message = message && stream_continue(display, key_of(session, kind, message), ends_open);
    if ((by_kind || by_message) && text && *text == '[')
        member_prefix(content, "text", " ");
    return (by_kind || by_message) && !text;
}

static char *call_key(json_object *call) {
    return key_of(json_object_object_get(call, "toolCallId"), NULL, NULL);
}

static void title_note(Display *display, json_object *update) {
    const char *title = member_string(update, "title");
    if (!title || !member_exists(update, "toolCallId"))
        return;
    if (g_hash_table_size(display->titles) >= REMEMBERED_LIMIT)
        g_hash_table_remove_all(display->titles);
    g_hash_table_insert(display->titles, call_key(update),
                        g_utf8_make_valid(title, (gssize)strnlen(title, TITLE_LIMIT)));
}

json_object *display_follow(Display *display, json_object *params) {
    json_object *update = json_object_object_get(params, "update");
    title_note(display, update);
    json_object *gap = NULL;
    if (!chunk_follow(display, json_object_object_get(params, "sessionId"), update) ||
        json_object_deep_copy(params, &gap, NULL) < 0)
        return NULL;
    json_object_object_add(
        json_object_object_get(gap, "update"), "content",
        object_new("type", json_object_new_string("text"), "text", json_object_new_string(" "), NULL));
    return gap;
}

void display_mark(json_object *object, const char *key) {
    member_prefix(object, key, MARK_AGENT);
}

void display_mark_tool_call(const Display *display, json_object *call) {
    g_autofree char *key = call_key(call);
    const char *earlier = g_hash_table_lookup(display->titles, key);
    if (!member_string(call, "title"))
        member_set_string(call, "title", earlier ? earlier : "a tool call");
    display_mark(call, "title");
}
