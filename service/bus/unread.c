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
    Amount unread;
    unsigned waiters;
    bool recounting;
    bool hurried;
    FiberCond hurry;
    FiberCond recounted;
} Account;

static Amount total;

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
    account->unread = amount_less(account->unread, amount_less(ours, counted));
    total = amount_less(total, amount_less(ours, counted));
    *backlog = (Backlog){counted, amount_less(backlog->added, covered)};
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
        g_autoptr(GList) names = g_hash_table_get_keys(account->backlogs);
        for (GList *link = names; link; link = link->next)
            backlog_recount(account, link->data);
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

static bool small_fits(const Account *account, size_t unread) {
    return unread < ALLOWANCE ||
           (unread < BYTES_PER_CONNECTION && share_fits(0, account->unread.bytes, total.bytes, TOTAL_BYTES));
}

/* In both, a user who reads gets one message at a time however small the share has become. */
static bool large_fits(const Account *account, size_t size) {
    return share_fits(size, account->unread.bytes, total.bytes, TOTAL_BYTES) ||
           (account->unread.bytes < BYTES_PER_CONNECTION && total.bytes + size <= TOTAL_BYTES);
}

static bool descriptors_fit(const Account *account, size_t count) {
    return count == 0 || share_fits(count, account->unread.descriptors, total.descriptors, TOTAL_DESCRIPTORS) ||
           (account->unread.descriptors == 0 && total.descriptors + count <= TOTAL_DESCRIPTORS);
}

bool unread_has_room(Receiver receiver, size_t size, unsigned descriptors) {
    const Account *account = account_of(receiver.uid);
    const Backlog *backlog = g_hash_table_lookup(account->backlogs, receiver.name);
    size_t unread = backlog ? backlog->counted.bytes + backlog->added.bytes : 0;
    return descriptors_fit(account, descriptors) &&
           (size <= SMALL_MESSAGE ? small_fits(account, unread) : large_fits(account, size));
}

bool unread_await_room(Receiver receiver, size_t size, unsigned descriptors, gint64 deadline) {
    Account *account = account_of(receiver.uid);
    if (unread_has_room(receiver, size, descriptors))
        return true;
    bool room = false;
    account->waiters++;
    recount_request(account, true);
    while (!room && fiber_cond_wait(&account->recounted, deadline))
        room = unread_has_room(receiver, size, descriptors);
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
    backlog->added = amount_sum(backlog->added, amount);
    account->unread = amount_sum(account->unread, amount);
    total = amount_sum(total, amount);
    recount_request(account, account->waiters > 0 || backlog->added.bytes >= UNCOUNTED_LIMIT);
}

bool unread_refuse(uid_t uid, GError **error) {
    const Account *account = account_of(uid);
    if (account->unread.bytes < ALLOWANCE && account->unread.descriptors == 0)
        return error_set(error, ERROR_LIMIT, "the bus is full of answers that other users' programs do not read");
    return error_set(error, ERROR_LIMIT, "one of your programs does not read its answers from the bus: end it");
}

bool unread_is_behind(Receiver receiver) {
    const Account *account = account_of(receiver.uid);
    const Backlog *backlog = g_hash_table_lookup(account->backlogs, receiver.name);
    if (!backlog)
        return false;
    /* The next count may be far off, since a user decides how many connections a round takes. */
    bool spent = !share_fits(0, account->unread.bytes, total.bytes, TOTAL_BYTES);
    return !small_fits(account, backlog->counted.bytes + (spent ? backlog->added.bytes : 0));
}
