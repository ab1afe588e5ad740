#include "helpers/init/vm/backlog.h"

#include "common/base/bytes.h"
#include "common/protocol/programs.h"

/* An event's weight stands for our memory and the daemon's work. It is its bytes, and these. */
#define EVENT_WEIGHT 256
#define ARGUMENT_WEIGHT 32
#define BACKLOG_WEIGHT ((size_t)8 << 20)
#define BATCH_WEIGHT ((size_t)128 * 1024)
#define WEIGHT_PER_SECOND ((gint64)8 << 20)
/* After a message that left nothing behind. */
#define REST (50 * MSEC)
/* Programs whose start has been passed on, but no end. */
#define RUNNING_LIMIT 65536
#define NUMBER_LIMIT ((guint64)1 << 53)
#define LOST_LIMIT ((guint64)G_MAXINT32)
#define STATUS_LIMIT 255

typedef struct {
    GVariant *body;
    size_t weight;
} Event;

static GQueue backlog;
static size_t backlog_weight;
static guint64 lost;
static gint64 rest_until;
static guint64 first_id;
static guint64 last_id;
/* The guest's ID of each program that runs, and the ID for its end. An end is taken even if the backlog is full. */
static GHashTable *running;

static void event_free(void *data) {
    Event *event = data;
    backlog_weight -= event->weight;
    g_variant_unref(event->body);
    g_free(event);
}

void backlog_begin(void) {
    g_queue_clear_full(&backlog, event_free);
    g_clear_pointer(&running, g_hash_table_unref);
    running = g_hash_table_new(NULL, NULL);
    lost = 0;
    first_id = 0;
    last_id = 0;
}

static void event_add(GVariant *body, size_t arguments) {
    Event *event = g_new(Event, 1);
    event->body = g_variant_ref_sink(body);
    /* This makes it one piece of memory. */
    g_variant_get_data(body);
    event->weight = g_variant_get_size(body) + EVENT_WEIGHT + arguments * ARGUMENT_WEIGHT;
    backlog_weight += event->weight;
    g_queue_push_tail(&backlog, event);
}

/* Returns the ID for its end; 0 if the daemon doesn't know of it. */
static guint64 running_remove(guint64 id) {
    void *known = NULL;
    g_hash_table_steal_extended(running, GSIZE_TO_POINTER(id), NULL, &known);
    return GPOINTER_TO_SIZE(known);
}

static bool end_take(GVariant *end) {
    guint64 status = dict_number(end, "status");
    if (status > STATUS_LIMIT)
        return false;
    guint64 id = running_remove(dict_number(end, "id"));
    if (id != 0)
        event_add(dict_new("id", value_number(id), "status", value_number(status), NULL), 0);
    return true;
}

static bool path_is_valid(const char *path) {
    return path && strlen(path) < PROGRAM_PATH_LIMIT;
}

static bool start_is_valid(GVariant *start) {
    guint64 id = dict_number(start, "id");
    Bytes arguments = dict_blob(start, "arguments");
    if (id <= last_id || id > NUMBER_LIMIT || dict_number(start, "parent") >= id ||
        dict_number(start, "process") > NUMBER_LIMIT)
        return false;
    if (arguments.left > PROGRAM_ARGUMENTS_LIMIT || (arguments.left > 0 && arguments.at[arguments.left - 1] != '\0'))
        return false;
    return path_is_valid(dict_string(start, "program")) && path_is_valid(dict_string(start, "cwd"));
}

/* On the channel, the arguments are one run of bytes, with a NUL after each. */
static void start_add(GVariant *start) {
    g_autoptr(GPtrArray) arguments = list_new();
    /* A saved guest has older programs. The daemon may have given their IDs to others since. */
    guint64 parent = dict_number(start, "parent") >= first_id ? dict_number(start, "parent") : 0;
    Bytes packed = dict_blob(start, "arguments");
    for (size_t at = 0; at < packed.left; at += strlen((const char *)packed.at + at) + 1)
        list_add(arguments, (const char *)packed.at + at);
    event_add(dict_new("id", value_number(dict_number(start, "id")), "parent", value_number(parent), "process",
                       value_number(dict_number(start, "process")), "replaces",
                       value_flag(parent != 0 && dict_flag(start, "replaces")), "program",
                       value_bytes(dict_string(start, "program")), "cwd", value_bytes(dict_string(start, "cwd")),
                       "arguments", value_bytes_list(list_strv(arguments)), "cut", value_flag(dict_flag(start, "cut")),
                       NULL),
              arguments->len);
}

static void lost_add(guint64 count) {
    lost += MIN(count, LOST_LIMIT - lost);
}

static bool start_take(GVariant *start) {
    if (!start_is_valid(start))
        return false;
    last_id = dict_number(start, "id");
    if (first_id == 0)
        first_id = last_id;
    /* If this one is lost, its end is still that of the one that it replaces. */
    guint64 known = dict_flag(start, "replaces") ? running_remove(dict_number(start, "parent")) : 0;
    if (backlog_weight < BACKLOG_WEIGHT && g_hash_table_size(running) < RUNNING_LIMIT) {
        start_add(start);
        known = last_id;
    } else {
        lost_add(1);
    }
    if (known != 0)
        g_hash_table_insert(running, GSIZE_TO_POINTER(last_id), GSIZE_TO_POINTER(known));
    return true;
}

bool backlog_take(GVariant *message) {
    g_autoptr(GVariant) list = dict_lookup(message, "events", "aa{sv}");
    if (!list || g_variant_n_children(list) > PROGRAMS_BATCH)
        return false;
    g_autoptr(GPtrArray) events = dicts_unpack(list);
    lost_add(dict_number(message, "lost"));
    for (unsigned i = 0; i < events->len; i++)
        if (dict_has(events->pdata[i], "status") ? !end_take(events->pdata[i]) : !start_take(events->pdata[i]))
            return false;
    return true;
}

gint64 backlog_due(void) {
    return backlog.length > 0 || lost > 0 ? rest_until : DEADLINE_NEVER;
}

static unsigned batch_count(void) {
    unsigned count = 0;
    size_t weight = 0;
    for (GList *link = backlog.head; link && count < PROGRAMS_BATCH && weight < BATCH_WEIGHT; link = link->next) {
        weight += ((const Event *)link->data)->weight;
        count++;
    }
    return count;
}

GVariant *backlog_peek(void) {
    g_autoptr(GPtrArray) events = dicts_new();
    unsigned count = batch_count();
    for (GList *link = backlog.head; events->len < count; link = link->next)
        dicts_add(events, ((const Event *)link->data)->body);
    return dict_new("events", dicts_pack(events), "lost", value_number(lost), NULL);
}

void backlog_sent(void) {
    size_t before = backlog_weight;
    for (unsigned count = batch_count(); count > 0; count--)
        event_free(g_queue_pop_head(&backlog));
    gint64 work = (gint64)(before - backlog_weight) * SECONDS / WEIGHT_PER_SECOND;
    rest_until = deadline_in(backlog.length > 0 ? work : MAX(work, REST));
    lost = 0;
}
