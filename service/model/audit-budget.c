#include "service/model/audit-budget.h"

#include "common/base/fiber.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define DAY ((gint64)24 * 3600 * SECONDS)
/* What journald stores for an entry besides our fields: its own fields, the objects' headers, and their indexes. */
#define ENTRY_OVERHEAD 1024
/* A restart of the daemon gives back at most this much of a day's share. */
#define UNSAVED_LIMIT (DAY / 32)

#define FILE_NAME "budget"
#define FILE_HEADER "sandboxd audit-budget 1\n"
#define FILE_LIMIT 4096

typedef struct {
    uid_t user;
    guint64 bytes_per_day;         /* under which the rest was counted */
    gint64 full_at[AUDIT_CLASSES]; /* by the wall clock */
    gint64 unsaved;
    bool saving;
} Spending;

static guint64 bytes_per_day = AUDIT_BYTES_PER_DAY;

static Spending *spending_of(uid_t user) {
    static GHashTable *all;
    return user_table_ensure(&all, user, &(Spending){.user = user}, sizeof(Spending));
}

static void spending_load(uid_t user) {
    g_autofree char *path = g_strdup_printf(AUDIT_FOLDER "/%u/" FILE_NAME, user);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, FILE_LIMIT);
    if (!text || !g_str_has_prefix(text->str, FILE_HEADER))
        return;
    g_auto(GStrv) words = g_strsplit(g_strchomp(text->str + strlen(FILE_HEADER)), " ", -1);
    Spending *spending = spending_of(user);
    if (g_strv_length(words) != 1 + AUDIT_CLASSES || !text_to_number(words[0], G_MAXUINT64, &spending->bytes_per_day))
        return;
    for (AuditClass i = 0; i < AUDIT_CLASSES; i++) {
        guint64 time = 0;
        if (text_to_number(words[1 + i], G_MAXINT64, &time))
            spending->full_at[i] = (gint64)time;
    }
}

void audit_budgets_load(void) {
    g_autoptr(GDir) users = g_dir_open(AUDIT_FOLDER, 0, NULL);
    guint64 user = 0;
    for (const char *name; users && (name = g_dir_read_name(users));)
        if (text_to_number(name, G_MAXUINT32, &user))
            spending_load((uid_t)user);
}

/* On a thread. If it fails, the budget still holds for as long as this daemon runs. */
static void spending_write(void *data) {
    const Spending *spending = data;
    g_autofree char *folder = g_strdup_printf(AUDIT_FOLDER "/%u", spending->user);
    g_autoptr(GString) text = g_string_new(FILE_HEADER);
    g_string_append_printf(text, "%" G_GUINT64_FORMAT, spending->bytes_per_day);
    for (AuditClass i = 0; i < AUDIT_CLASSES; i++)
        g_string_append_printf(text, " %" G_GINT64_FORMAT, spending->full_at[i]);
    g_string_append_c(text, '\n');
    if (g_mkdir_with_parents(folder, 0700) == 0)
        file_replace(folder, FILE_NAME, text->str, text->len, NULL);
}

static void save_main(void *data) {
    Spending *spending = data;
    fiber_work_for(spending->user);
    while (spending->unsaved >= UNSAVED_LIMIT) {
        Spending copy = *spending;
        spending->unsaved = 0;
        fiber_offload(spending_write, &copy);
    }
    spending->saving = false;
}

void audit_budgets_set(guint64 bytes) {
    bytes_per_day = bytes;
}

bool audit_budget_take(uid_t user, AuditClass class, size_t size) {
    if (bytes_per_day == QUANTITY_NONE)
        return true;
    Spending *spending = spending_of(user);
    if (spending->bytes_per_day != bytes_per_day)
        memset(spending->full_at, 0, sizeof spending->full_at);
    spending->bytes_per_day = bytes_per_day;

    guint64 share = bytes_per_day / AUDIT_CLASSES;
    guint64 bytes = size + ENTRY_OVERHEAD;
    if (bytes > share)
        return false;
    gint64 cost = (gint64)(bytes * DAY / share);
    gint64 now = g_get_real_time();
    /* The clock may have been set back. */
    spending->full_at[class] = CLAMP(spending->full_at[class], now, now + DAY);
    if (spending->full_at[class] + cost > now + DAY)
        return false;
    spending->full_at[class] += cost;
    spending->unsaved += cost;
    if (spending->unsaved >= UNSAVED_LIMIT && !spending->saving) {
        spending->saving = true;
        fiber_spawn(save_main, spending);
    }
    return true;
}
