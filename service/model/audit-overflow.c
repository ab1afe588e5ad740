#include "service/model/audit-overflow.h"

#include "service/model/audit.h"

#include <sys/stat.h>

#define PART_LIMIT ((size_t)16 << 20)
/* In memory, while the disk is behind. */
#define QUEUE_LIMIT (PART_LIMIT / 2)
#define WRITE_PATIENCE (10 * SECONDS)
#define NOTICE_DELAY (1 * SECONDS)
#define NOTICE_INTERVAL (600 * SECONDS)
/* No value can hold this, since its quotes would be escaped. */
#define ID_KEY "\"SANDBOX_ID\":\""

/* One class of one user. */
typedef struct {
    uid_t user;
    AuditClass class;
    GString *queue;
    guint64 added;
    guint64 handled; /* of those, written or given up */
    bool writing;
    FiberCond progressed;

    guint64 written; /* since the last notice, like the next */
    guint64 unwritten;
    gint64 quiet_until;
    unsigned notice_timer;
} Overflow;

static GQueue overflows;

/* Work for a thread. */
typedef struct {
    uid_t user;
    AuditClass class;
    GString *lines;
    bool written;
    GHashTable *dropped; /* for each sandbox's ID, how many of its entries went with the older part */
} Batch;

static void part_count(const char *path, GHashTable *counts) {
    FILE *part = fopen(path, "re");
    g_autofree char *line = NULL;
    size_t room = 0;
    if (!part)
        return;
    while (getline(&line, &room, part) > 0) {
        const char *key = strstr(line, ID_KEY);
        if (!key)
            continue;
        const char *value = key + strlen(ID_KEY);
        char *id = g_strndup(value, strcspn(value, "\""));
        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, id));
        g_hash_table_insert(counts, id, GUINT_TO_POINTER(count + 1));
    }
    (void)fclose(part);
}

static bool parts_rotate(const Batch *batch, const char *path) {
    g_autofree char *old = overflow_path(batch->user, batch->class, OVERFLOW_OLD_PART);
    part_count(old, batch->dropped);
    if (rename(path, old) == 0)
        return true;
    g_hash_table_remove_all(batch->dropped);
    return false;
}

static bool part_append(const char *path, const GString *lines) {
    auto_fd int part = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return part >= 0 && fd_seek_new_line(part) && fd_write_all(part, lines->str, lines->len);
}

static void batch_write(void *data) {
    Batch *batch = data;
    g_autofree char *path = overflow_path(batch->user, batch->class, OVERFLOW_PART);
    g_autofree char *folder = g_path_get_dirname(path);
    struct stat st;
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return;
    bool full = stat(path, &st) == 0 && (size_t)st.st_size + batch->lines->len > PART_LIMIT;
    if (full && !parts_rotate(batch, path))
        return;
    batch->written = part_append(path, batch->lines);
}

static void notice_send(Overflow *overflow) {
    g_autofree char *path = overflow_path(overflow->user, overflow->class, OVERFLOW_PART);
    g_autofree char *failures =
        overflow->unwritten ? g_strdup_printf("; %" G_GUINT64_FORMAT " more could not be written", overflow->unwritten)
                            : g_strdup("");
    g_clear_handle_id(&overflow->notice_timer, g_source_remove);
    audit_user(overflow->user, EVENT_OVERFLOW,
               dict_new("class", value_text(AUDIT_CLASS_NAMES[overflow->class]), "count",
                        value_number(overflow->written), "unwritten", value_number(overflow->unwritten), "path",
                        value_text(path), NULL),
               "user %u is past UserAuditMax=, so %" G_GUINT64_FORMAT
               " entries went to %s, which root can read as JSON lines%s",
               overflow->user, overflow->written, path, failures);
    overflow->written = overflow->unwritten = 0;
    overflow->quiet_until = deadline_in(NOTICE_INTERVAL);
}

static gboolean notice_due(void *data) {
    Overflow *overflow = data;
    overflow->notice_timer = 0;
    notice_send(overflow);
    return G_SOURCE_REMOVE;
}

static void notice_schedule(Overflow *overflow) {
    gint64 delay = MAX(overflow->quiet_until - g_get_monotonic_time(), NOTICE_DELAY);
    if (overflow->notice_timer == 0)
        overflow->notice_timer = g_timeout_add((unsigned)(delay / MSEC), notice_due, overflow);
}

/* So that a sandbox's log shows that it has a gap. */
static void dropped_report(const Batch *batch) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(batch->user);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = sandboxes->pdata[i];
        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(batch->dropped, sandbox->id));
        if (count > 0)
            audit(sandbox, EVENT_LOST, dict_new("count", value_number(count), "reason", value_text("overflow"), NULL),
                  "%u earlier entries were dropped from the full overflow file for %s", count,
                  AUDIT_CLASS_NAMES[batch->class]);
    }
}

static void queue_write(Overflow *overflow) {
    g_autoptr(GString) lines = g_steal_pointer(&overflow->queue);
    g_autoptr(GHashTable) dropped = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    guint64 count = overflow->added - overflow->handled;
    Batch batch = {overflow->user, overflow->class, lines, .dropped = dropped};
    fiber_offload(batch_write, &batch);
    overflow->handled += count;
    if (batch.written)
        overflow->written += count;
    else
        overflow->unwritten += count;
    notice_schedule(overflow);
    if (g_hash_table_size(dropped) > 0)
        dropped_report(&batch);
    fiber_cond_broadcast(&overflow->progressed);
}

static void writer_main(void *data) {
    Overflow *overflow = data;
    fiber_work_for(overflow->user);
    while (overflow->queue)
        queue_write(overflow);
    overflow->writing = false;
}

static Overflow *overflow_of(uid_t user, AuditClass class) {
    for (GList *link = overflows.head; link; link = link->next) {
        Overflow *overflow = link->data;
        if (overflow->user == user && overflow->class == class)
            return overflow;
    }
    g_queue_push_tail(&overflows, g_memdup2(&(Overflow){user, class}, sizeof(Overflow)));
    return overflows.tail->data;
}

/* As `journalctl -o json` would print it. */
static void line_append(GString *lines, gint64 time, GPtrArray *fields) {
    g_string_append_printf(lines, "{\"" OVERFLOW_TIME_FIELD "\":\"%" G_GINT64_FORMAT "\"", time);
    for (unsigned i = 0; i < fields->len; i++) {
        const char *field = fields->pdata[i];
        const char *equals = strchr(field, '=');
        g_string_append_printf(lines, ",\"%.*s\":\"", (int)(equals - field), field);
        for (const char *c = equals + 1; *c; c++) {
            if (*c == '"' || *c == '\\')
                g_string_append_c(lines, '\\');
            g_string_append_c(lines, *c);
        }
        g_string_append_c(lines, '"');
    }
    g_string_append(lines, "}\n");
}

void overflow_add(uid_t user, AuditClass class, gint64 time, GPtrArray *fields) {
    Overflow *overflow = overflow_of(user, class);
    if (!overflow->queue)
        overflow->queue = g_string_new(NULL);
    if (overflow->queue->len >= QUEUE_LIMIT) {
        overflow->unwritten++;
        notice_schedule(overflow);
        return;
    }
    line_append(overflow->queue, time, fields);
    overflow->added++;
    if (!overflow->writing)
        fiber_spawn(writer_main, overflow);
    overflow->writing = true;
}

static void queue_await(Overflow *overflow, gint64 deadline) {
    guint64 wanted = overflow->added;
    while (overflow->handled < wanted && fiber_cond_wait(&overflow->progressed, deadline))
        continue;
}

void overflow_await(uid_t user) {
    gint64 deadline = deadline_in(WRITE_PATIENCE);
    for (GList *link = overflows.head; link; link = link->next)
        if (((Overflow *)link->data)->user == user)
            queue_await(link->data, deadline);
}

void overflow_flush(void) {
    gint64 deadline = deadline_in(WRITE_PATIENCE);
    for (GList *link = overflows.head; link; link = link->next) {
        Overflow *overflow = link->data;
        queue_await(overflow, deadline);
        if (overflow->notice_timer)
            notice_send(overflow);
    }
}
