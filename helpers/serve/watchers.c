#include "helpers/serve/watchers.h"

#include "helpers/serve/command.h"
#include "helpers/serve/key.h"

#define RECORD_LIMIT 16384
#define ID_DIGITS 16
#define READS_PER_TURN 16

/* Between two polls, events wait in the pipe and in the kernel. */
typedef struct {
    Command command;
    char *folder;
    GString *unread;
    bool is_ready;
} Watcher;

static void watcher_free(Watcher *watcher) {
    command_clear(&watcher->command);
    g_free(watcher->folder);
    g_string_free(watcher->unread, true);
    g_free(watcher);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Watcher, watcher_free)

static bool record_take(Watcher *watcher, const char *record, json_object *events, GError **error) {
    static const char *const types[][2] = {{"create ", "EVENT_TYPE_CREATE"},
                                           {"modify ", "EVENT_TYPE_WRITE"},
                                           {"delete ", "EVENT_TYPE_REMOVE"},
                                           {"rename ", "EVENT_TYPE_RENAME"},
                                           {"attribute ", "EVENT_TYPE_CHMOD"}};
    if (g_str_has_prefix(record, "overflow "))
        return failure_set(error, 429, "changes came faster than they were read, and some are lost");
    watcher->is_ready = true;
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (!g_str_has_prefix(record, types[i][0]) || !g_str_has_prefix(record + strlen(types[i][0]), watcher->folder))
            continue;
        const char *name = record + strlen(types[i][0]) + strlen(watcher->folder);
        name += strspn(name, "/");
        json_object_array_add(
            events, object_new("name", string_new(*name ? name : "."), "type", string_new(types[i][1]), NULL));
    }
    return true;
}

/* Adds the events that have come, without waiting. */
static bool watcher_read(Watcher *watcher, json_object *events, GError **error) {
    GString *unread = watcher->unread;
    for (int turn = 0; turn < READS_PER_TURN; turn++) {
        char chunk[CHUNK_SIZE];
        ssize_t size = read(watcher->command.out, chunk, sizeof chunk);
        if ((size < 0 && errno == EAGAIN) || (size <= 0 && turn > 0))
            break;
        if (size <= 0 || unread->len > RECORD_LIMIT)
            return failure_set(error, 404, "the watch has ended: its folder or its sandbox is gone");
        g_string_append_len(unread, chunk, size);
        size_t used = 0;
        for (; used + strlen(unread->str + used) < unread->len; used += strlen(unread->str + used) + 1)
            if (!record_take(watcher, unread->str + used, events, error))
                return false;
        g_string_erase(unread, 0, (gssize)used);
    }
    return true;
}

static Watcher *watcher_start(const Call *call, GError **error) {
    g_autoptr(Watcher) watcher = g_new0(Watcher, 1);
    *watcher = (Watcher){COMMAND_NONE, path_resolve(member_text(call->request, "path")), g_string_new(NULL)};
    const char *reach = member_flag(call->request, "recursive", false) ? "tree" : "folder";
    int client = call->exchange->client;
    if (!job_start(&watcher->command, call->box, call->user, STRV("events", watcher->folder, reach), client, error))
        return NULL;
    g_autoptr(json_object) early = json_object_new_array();
    while (!watcher->is_ready) {
        if (fd_await(watcher->command.out, POLLIN, client, DEADLINE_NEVER) && watcher_read(watcher, early, NULL))
            continue;
        if (command_finish(&watcher->command, NULL, error))
            failure_format(error, 404, "the folder is gone");
        return NULL;
    }
    watcher->command.client = -1;
    return g_steal_pointer(&watcher);
}

static bool watch_stream(const Call *call, GError **error) {
    g_autoptr(Watcher) watcher = watcher_start(call, error);
    if (!watcher)
        return false;
    Exchange *exchange = call->exchange;
    g_autoptr(GError) failure = NULL;
    bool is_heard = rpc_send(exchange, object_new("start", object_new(NULL), NULL));
    while (is_heard && !failure) {
        g_autoptr(json_object) events = json_object_new_array();
        if (fd_await(watcher->command.out, POLLIN, exchange->client, deadline_in(KEEPALIVE_PERIOD)))
            watcher_read(watcher, events, &failure);
        else
            is_heard = rpc_send(exchange, object_new("keepalive", object_new(NULL), NULL));
        for (size_t i = 0; is_heard && i < json_object_array_length(events); i++)
            is_heard = rpc_send(exchange,
                                object_new("filesystem", json_object_get(json_object_array_get_idx(events, i)), NULL));
    }
    if (is_heard)
        rpc_end(exchange, failure);
    return true;
}

static GHashTable *watchers_of(Box *box) {
    if (!box->watchers)
        box->watchers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)watcher_free);
    return box->watchers;
}

static json_object *create_answer(const Call *call, GError **error) {
    Watcher *watcher = watcher_start(call, error);
    if (!watcher)
        return NULL;
    char *id = token_draw(ID_DIGITS);
    g_hash_table_insert(watchers_of(call->box), id, watcher);
    return object_new("watcherId", string_new(id), NULL);
}

static Watcher *watcher_select(const Call *call, GError **error) {
    const char *id = member_text(call->request, "watcherId");
    Watcher *watcher = id ? g_hash_table_lookup(watchers_of(call->box), id) : NULL;
    if (!watcher)
        failure_format(error, 404, "there is no such watcher");
    return watcher;
}

static json_object *events_answer(const Call *call, GError **error) {
    Watcher *watcher = watcher_select(call, error);
    g_autoptr(json_object) events = json_object_new_array();
    if (!watcher || !watcher_read(watcher, events, error))
        return NULL;
    return object_new("events", g_steal_pointer(&events), NULL);
}

static json_object *remove_answer(const Call *call, GError **error) {
    if (!watcher_select(call, error))
        return NULL;
    g_hash_table_remove(watchers_of(call->box), member_text(call->request, "watcherId"));
    return object_new(NULL);
}

const Method watcher_methods[] = {
    {"/filesystem.Filesystem/WatchDir", .stream = watch_stream},
    {"/filesystem.Filesystem/CreateWatcher", .answer = create_answer},
    {"/filesystem.Filesystem/GetWatcherEvents", .answer = events_answer},
    {"/filesystem.Filesystem/RemoveWatcher", .answer = remove_answer},
    {NULL},
};
