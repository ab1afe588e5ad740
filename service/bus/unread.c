#include "service/bus/unread.h"

#include "common/base/fiber.h"
#include "units/systemd.h"

/* For all users. The rest of the bus's 127 MiB is for its padding, and for the allowances of its 2,048 connections,
 * each of which one more small message can overstep. */
#define TOTAL_BYTES ((size_t)48 << 20)
#define TOTAL_DESCRIPTORS 60
/* A user gets this part of what the others leave. */
#define SHARE_DIVISOR 4
#define SMALL_MESSAGE ((size_t)8 << 10)
#define HEADER_SIZE 256
/* For small messages to one connection: whatever the others have left unread, and at most. */
#define ALLOWANCE ((size_t)4 << 10)
#define BYTES_PER_CONNECTION ((size_t)256 << 10)
/* We ask the bus soon after sending, and less and less often while something stays unread. */
#define FIRST_DELAY (20 * MSEC)
#define LAST_DELAY (1 * SECONDS)
#define UNCOUNTED_LIMIT ((size_t)64 << 10)

typedef struct {
    size_t bytes;
    size_t descriptors;
} Amount;

typedef struct {
    Amount counted; /* as the bus last said */
    Amount added;   /* since then */
} Backlog;

typedef struct {
    uid_t uid;
    GHashTable *backlogs; /* by connection; only recount_main() removes one */
    Backlog unread;       /* their sum */
    gint64 counted_since; /* when the last whole round of counts began */
    unsigned waiters;
    bool recounting;
    bool hurried;
    FiberCond hurry;
    FiberCond recounted;
} Account;

typedef struct {
    Amount connection;
    Amount user;
    Amount all;
} Usage;

static Backlog total;

static Account *account_of(uid_t uid) {
    static GHashTable *accounts;
    if (!accounts)
        accounts = g_hash_table_new(NULL, NULL);
    Account *account = g_hash_table_lookup(accounts, GUINT_TO_POINTER(uid));
    if (!account) {
        account = g_new(Account, 1);
        *account = (Account){uid, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
        g_hash_table_insert(accounts, GUINT_TO_POINTER(uid), account);
    }
    return account;
}

static Amount amount_sum(Amount a, Amount b) {
    return (Amount){a.bytes + b.bytes, a.descriptors + b.descriptors};
}

static Amount amount_less(Amount a, Amount b) {
    return (Amount){a.bytes - b.bytes, a.descriptors - b.descriptors};
}

static Amount backlog_whole(Backlog backlog) {
    return amount_sum(backlog.counted, backlog.added);
}

static void backlog_replace(Backlog *sum, Backlog old, Backlog new) {
    sum->counted = amount_sum(amount_less(sum->counted, old.counted), new.counted);
    sum->added = amount_sum(amount_less(sum->added, old.added), new.added);
}

static void backlog_set(Account *account, Backlog *backlog, Backlog new) {
    backlog_replace(&account->unread, *backlog, new);
    backlog_replace(&total, *backlog, new);
    *backlog = new;
}

/* Nothing is unread if the connection has gone, or the bus keeps no such figures. False if the bus doesn't answer. */
static bool bus_count(const char *name, Amount *amount) {
    static const BusPeer driver = {"org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus.Debug.Stats",
                                   LANE_IDENTITY};
    g_auto(sd_bus_error) remote = SD_BUS_ERROR_NULL;
    g_autoptr(GVariant) reply = bus_call(&driver, "GetConnectionStats", g_variant_new("(s)", name), &remote, NULL);
    guint32 bytes = 0;
    guint32 descriptors = 0;
    if (!reply && (!sd_bus_error_is_set(&remote) || sd_bus_error_has_name(&remote, SD_BUS_ERROR_NO_REPLY)))
        return false;
    if (reply && g_variant_is_of_type(reply, G_VARIANT_TYPE("(a{sv})"))) {
        g_autoptr(GVariant) stats = g_variant_get_child_value(reply, 0);
        g_variant_lookup(stats, "OutgoingBytes", "u", &bytes);
        g_variant_lookup(stats, "OutgoingFDs", "u", &descriptors);
    }
    *amount = (Amount){bytes, descriptors};
    return true;
}

static void backlog_recount(Account *account, const char *name) {
    Backlog *backlog = g_hash_table_lookup(account->backlogs, name);
    /* The bus takes our messages in order, so its answer covers these, but not those that we send meanwhile. */
    Amount covered = backlog->added;
    Amount counted;
    if (!bus_count(name, &counted))
        return;
    /* It also counts what others sent, by which a user could seem to take up everybody's room. */
    Amount ours = amount_sum(backlog->counted, covered);
    counted = (Amount){MIN(counted.bytes, ours.bytes), MIN(counted.descriptors, ours.descriptors)};
    backlog_set(account, backlog, (Backlog){counted, amount_less(backlog->added, covered)});
    /* By the end of the round, newer replies would have taken the room from those that wait. */
    if (counted.descriptors < ours.descriptors)
        fiber_cond_broadcast(&account->recounted);
    if (counted.bytes == 0 && counted.descriptors == 0 && backlog->added.bytes == 0)
        g_hash_table_remove(account->backlogs, name);
}

static void recount_main(void *data) {
    Account *account = data;
    fiber_work_for(account->uid);
    for (gint64 delay = FIRST_DELAY; g_hash_table_size(account->backlogs) > 0 || account->waiters > 0;) {
        if (!account->hurried)
            fiber_cond_wait(&account->hurry, deadline_in(delay));
        delay = account->hurried ? FIRST_DELAY : MIN(2 * delay, LAST_DELAY);
        account->hurried = false;
        gint64 began = deadline_in(0);
        g_autoptr(GList) names = g_hash_table_get_keys(account->backlogs);
        for (GList *link = names; link; link = link->next)
            backlog_recount(account, link->data);
        account->counted_since = began;
        fiber_cond_broadcast(&account->recounted);
    }
    account->recounting = false;
}

static void recount_request(Account *account, bool at_once) {
    if (!account->recounting)
        fiber_spawn(recount_main, account);
    account->recounting = true;
    account->hurried = account->hurried || at_once;
    if (at_once)
        fiber_cond_broadcast(&account->hurry);
}

static bool share_fits(size_t more, size_t own, size_t all, size_t most) {
    return (own + more) * SHARE_DIVISOR + (all - own) <= most;
}

static bool small_fits(Usage usage) {
    return usage.connection.bytes < ALLOWANCE || (usage.connection.bytes < BYTES_PER_CONNECTION &&
                                                  share_fits(0, usage.user.bytes, usage.all.bytes, TOTAL_BYTES));
}

/* In both, a user who reads gets one message at a time however small the share has become. */
static bool large_fits(Usage usage, size_t size) {
    return share_fits(size, usage.user.bytes, usage.all.bytes, TOTAL_BYTES) ||
           (usage.user.bytes < BYTES_PER_CONNECTION && usage.all.bytes + size <= TOTAL_BYTES);
}

static bool descriptors_fit(Usage usage, size_t count) {
    return count == 0 || share_fits(count, usage.user.descriptors, usage.all.descriptors, TOTAL_DESCRIPTORS) ||
           (usage.user.descriptors == 0 && usage.all.descriptors + count <= TOTAL_DESCRIPTORS);
}

static bool message_fits(Usage usage, size_t size, unsigned descriptors) {
    return descriptors_fit(usage, descriptors) && (size <= SMALL_MESSAGE ? small_fits(usage) : large_fits(usage, size));
}

static Backlog backlog_of(Receiver receiver) {
    const Backlog *backlog = g_hash_table_lookup(account_of(receiver.uid)->backlogs, receiver.name);
    return backlog ? *backlog : (Backlog){0};
}

/* What the bus has said is unread. */
static Usage usage_counted(Receiver receiver) {
    return (Usage){backlog_of(receiver).counted, account_of(receiver.uid)->unread.counted, total.counted};
}

/* That, and all that we have sent since. */
static Usage usage_at_most(Receiver receiver) {
    return (Usage){backlog_whole(backlog_of(receiver)), backlog_whole(account_of(receiver.uid)->unread),
                   backlog_whole(total)};
}

bool unread_has_room(Receiver receiver, size_t size, unsigned descriptors) {
    return message_fits(usage_at_most(receiver), size, descriptors);
}

bool unread_await_room(Receiver receiver, size_t size, unsigned descriptors, gint64 deadline) {
    Account *account = account_of(receiver.uid);
    if (unread_has_room(receiver, size, descriptors))
        return true;
    bool room = false;
    account->waiters++;
    recount_request(account, true);
    /* On a busy machine our counts are late, which is no fault of the receiver's. */
    while (!room && (account->counted_since < deadline || message_fits(usage_counted(receiver), size, descriptors))) {
        fiber_cond_wait(&account->recounted, DEADLINE_NEVER);
        room = unread_has_room(receiver, size, descriptors);
    }
    account->waiters--;
    return room;
}

void unread_add(Receiver receiver, size_t size, unsigned descriptors) {
    Account *account = account_of(receiver.uid);
    Backlog *backlog = g_hash_table_lookup(account->backlogs, receiver.name);
    Amount amount = {size + HEADER_SIZE, descriptors};
    if (!backlog) {
        backlog = g_new0(Backlog, 1);
        g_hash_table_insert(account->backlogs, g_strdup(receiver.name), backlog);
    }
    backlog_set(account, backlog, (Backlog){backlog->counted, amount_sum(backlog->added, amount)});
    recount_request(account, account->waiters > 0 || backlog->added.bytes >= UNCOUNTED_LIMIT);
}

bool unread_refuse(uid_t uid, GError **error) {
    Amount unread = backlog_whole(account_of(uid)->unread);
    if (unread.bytes < ALLOWANCE && unread.descriptors == 0)
        return error_set(error, ERROR_LIMIT, "the bus is full of answers that other users' programs do not read");
    return error_set(error, ERROR_LIMIT, "one of your programs does not read its answers from the bus: end it");
}

bool unread_is_behind(Receiver receiver) {
    Usage usage = usage_at_most(receiver);
    /* Past the user's share we don't wait for a count, since a user decides how many connections a round takes. */
    if (share_fits(0, usage.user.bytes, usage.all.bytes, TOTAL_BYTES))
        usage.connection = backlog_of(receiver).counted;
    return !small_fits(usage);
}
