#include "service/audit/entries.h"

#include "service/model/audit.h"

#define HOLD_TIME (500 * MSEC)
#define HELD_LIMIT 128
#define FOLD_INTERVAL (5 * SECONDS)
#define FOLDED_TEXT_LIMIT 256
#define GROUPS_LIMIT 256
/* For each group, and for each run of identical programs in one. */
#define GROUP_BURST 200
#define REPEAT_BURST 20
#define GROUP_PER_SECOND 2
/* For the sandbox. Each entry costs the daemon time, so there is a bound even where nothing is folded. */
#define FOLDING_BURST 3000
#define FOLDING_PER_SECOND 20
#define UNFOLDED_BURST 100000
#define UNFOLDED_PER_SECOND 200

/* The programs that have the same file, and whose parents have the same file. */
typedef struct {
    Budget all;
    Budget repeats;
    unsigned last_hash;
    ProgramStart *first; /* of those that are folded */
    guint64 folded;
} Group;

typedef struct {
    ProgramStart *start;
    gint64 due_at;
    bool ended;
    unsigned status;
} Held;

struct ProgramEntries {
    Sandbox *sandbox;
    GQueue held;
    GHashTable *groups;
    Budget folding;
    Budget unfolded;
    guint64 ungrouped; /* folded, with no room for their group */
    guint64 unreported;
    guint64 stopped;
    gint64 fold_at; /* DEADLINE_NEVER if nothing is folded */
};

static void group_free(Group *group) {
    g_free(group->first);
    g_free(group);
}

static void held_free(Held *held) {
    g_free(held->start);
    g_free(held);
}

ProgramEntries *entries_new(Sandbox *sandbox) {
    ProgramEntries entries = {.sandbox = sandbox,
                              .groups =
                                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)group_free),
                              .fold_at = DEADLINE_NEVER};
    return g_memdup2(&entries, sizeof entries);
}

void entries_free(ProgramEntries *entries) {
    g_queue_clear_full(&entries->held, (GDestroyNotify)held_free);
    g_hash_table_unref(entries->groups);
    g_free(entries);
}

/* status and count may be NULL. */
static void start_write(Sandbox *sandbox, const ProgramStart *start, GVariant *status, GVariant *count,
                        const char *remark) {
    g_autofree char *command = program_command(start);
    audit(sandbox, EVENT_PROGRAM,
          dict_new("program-id", value_number(start->id), "parent-id", value_number(start->parent), "process",
                   value_number(start->process), "program", value_bytes(start->file), "command", value_text(command),
                   "cwd", value_bytes(start->cwd), "source", value_text(start->guest ? "guest" : "kernel"),
                   "exit-status", status, "count", count, NULL),
          "program %" G_GUINT64_FORMAT "%s%s: %s", start->id, remark, start->guest ? ", by the guest's word" : "",
          command);
}

static void held_write_first(ProgramEntries *entries) {
    Held *held = g_queue_pop_head(&entries->held);
    g_autofree char *remark = held->ended ? g_strdup_printf(", exit status %u", held->status) : g_strdup("");
    start_write(entries->sandbox, held->start, held->ended ? value_number(held->status) : NULL, NULL, remark);
    held_free(held);
}

static void fold_begin(ProgramEntries *entries) {
    entries->fold_at = MIN(entries->fold_at, deadline_in(FOLD_INTERVAL));
}

/* What is refused is charged too. So a group that stays busy is folded whole, and leaves the sandbox's budget to the
 * others, such as an agent's shell commands. */
static bool group_admits(Group *group, const ProgramStart *start) {
    g_autoptr(GBytes) arguments = g_bytes_new_static(start->arguments, start->size);
    unsigned hash = g_bytes_hash(arguments) ^ g_str_hash(start->cwd);
    if (hash != group->last_hash)
        group->repeats = (Budget){0};
    group->last_hash = hash;
    return budget_charge(&group->repeats, REPEAT_BURST, GROUP_PER_SECOND) &&
           budget_charge(&group->all, GROUP_BURST, GROUP_PER_SECOND);
}

static gboolean group_is_rested(void *key, void *data, void *unused) {
    const Group *group = data;
    return group->folded == 0 && deadline_passed(group->all.spent_until) && deadline_passed(group->repeats.spent_until);
}

/* NULL if there are too many. */
static Group *group_find(ProgramEntries *entries, const ProgramStart *start, const char *parent) {
    g_autofree char *key = g_strdup_printf("%zu %s%s", strlen(parent), parent, start->file);
    Group *group = g_hash_table_lookup(entries->groups, key);
    if (!group && g_hash_table_size(entries->groups) >= GROUPS_LIMIT)
        g_hash_table_foreach_remove(entries->groups, group_is_rested, NULL);
    if (!group && g_hash_table_size(entries->groups) < GROUPS_LIMIT) {
        group = g_new0(Group, 1);
        g_hash_table_insert(entries->groups, g_steal_pointer(&key), group);
    }
    return group;
}

static bool start_is_admitted(ProgramEntries *entries, Group *group, const ProgramStart *start, bool folds) {
    if (!folds)
        return budget_take(&entries->unfolded, UNFOLDED_BURST, UNFOLDED_PER_SECOND);
    if (group && !group_admits(group, start))
        return false;
    return budget_take(&entries->folding, FOLDING_BURST, FOLDING_PER_SECOND);
}

bool entries_add_start(ProgramEntries *entries, const ProgramStart *start, const char *parent, bool folds) {
    Group *group = group_find(entries, start, parent);
    if (start_is_admitted(entries, group, start, folds)) {
        Held held = {program_copy(start, G_MAXSIZE), deadline_in(HOLD_TIME)};
        g_queue_push_tail(&entries->held, g_memdup2(&held, sizeof held));
        if (entries->held.length > HELD_LIMIT)
            held_write_first(entries);
        return true;
    }
    fold_begin(entries);
    if (!group)
        entries->ungrouped++;
    else if (group->folded++ == 0)
        group->first = program_copy(start, FOLDED_TEXT_LIMIT);
    return false;
}

void entries_add_end(ProgramEntries *entries, guint64 id, const char *file, unsigned status) {
    for (GList *link = entries->held.tail; link; link = link->prev) {
        Held *held = link->data;
        if (held->start->id == id) {
            held->ended = true;
            held->status = status;
            return;
        }
    }
    /* Its children come first. */
    entries_write(entries, ENTRIES_SINGLE);
    audit(entries->sandbox, EVENT_PROGRAM_EXIT,
          dict_new("program-id", value_number(id), "program", value_bytes(file), "exit-status", value_number(status),
                   NULL),
          "program %" G_GUINT64_FORMAT " ended with exit status %u%s%s", id, status, file ? ": " : "",
          file ? file : "");
}

void entries_add_loss(ProgramEntries *entries, guint64 count, const char *reason) {
    *(str_equal(reason, "stopped") ? &entries->stopped : &entries->unreported) += count;
    fold_begin(entries);
}

static void loss_write(Sandbox *sandbox, guint64 *count, const char *reason, const char *text) {
    guint64 lost = *count;
    *count = 0;
    if (lost > 0)
        audit(sandbox, EVENT_LOST, dict_new("count", value_number(lost), "reason", value_text(reason), NULL),
              "%" G_GUINT64_FORMAT " programs %s", lost, text);
}

static void folded_write(ProgramEntries *entries) {
    g_autoptr(GList) groups = g_hash_table_get_values(entries->groups);
    entries->fold_at = DEADLINE_NEVER;
    for (GList *link = groups; link; link = link->next) {
        Group *group = link->data;
        if (group->folded == 0)
            continue;
        g_autofree ProgramStart *first = g_steal_pointer(&group->first);
        g_autofree char *remark = g_strdup_printf(" and %" G_GUINT64_FORMAT " more like it", group->folded - 1);
        start_write(entries->sandbox, first, NULL, value_number(group->folded), group->folded > 1 ? remark : "");
        group->folded = 0;
    }
    loss_write(entries->sandbox, &entries->ungrouped, "folded",
               "came too fast for the journal; `sandboxctl log --tree` has them");
    loss_write(entries->sandbox, &entries->unreported, "unreported", "came too fast for the guest to report");
    loss_write(entries->sandbox, &entries->stopped, "stopped", "were killed, since they could not be recorded");
}

bool entries_write(ProgramEntries *entries, EntriesWanted wanted) {
    for (const Held *held; (held = g_queue_peek_head(&entries->held));) {
        if (wanted == ENTRIES_DUE && !held->ended && !deadline_passed(held->due_at))
            break;
        held_write_first(entries);
    }
    if (entries->fold_at != DEADLINE_NEVER && (wanted == ENTRIES_ALL || deadline_passed(entries->fold_at)))
        folded_write(entries);
    return entries->held.length > 0 || entries->fold_at != DEADLINE_NEVER;
}
