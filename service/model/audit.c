#include "service/model/audit.h"

#include "common/base/text.h"
#include "service/model/audit-budget.h"
#include "service/model/audit-overflow.h"
#include "service/model/operation.h"
#include "service/model/workers.h"

#include <syslog.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#define VALUE_LIMIT 8192
#define READERS_PER_USER 16
#define REFUSAL_BURST 100
#define REFUSALS_PER_SECOND 10

static const struct {
    const char *name;
    const char *id;
    int priority;
    AuditClass class; /* AUDIT_ACTIVITY is for what code inside can cause at will, other than programs */
} events[] = {
    [EVENT_CREATE] = {"create", "def5deacd0c540e2bf45a34e9187631d", LOG_INFO, AUDIT_CHANGES},
    [EVENT_START] = {"start", "0de0a95bd0c84fa7a364a1cd4e6d37ee", LOG_INFO, AUDIT_CHANGES},
    [EVENT_EXEC] = {"exec", "96d50fa0cf48409e891de6f9c5f52ebc", LOG_INFO, AUDIT_COMMANDS},
    [EVENT_EXIT] = {"exit", "3d0adc310c5746a9b4720014744ba172", LOG_INFO, AUDIT_COMMANDS},
    [EVENT_EGRESS_ALLOW] = {"egress-allow", "d23cc5e0622c4cdaabfb77c222b7fe8b", LOG_INFO, AUDIT_ACTIVITY},
    [EVENT_EGRESS_DENY] = {"egress-deny", "0a0142eda5ed4d81ac08dde35c2fec18", LOG_NOTICE, AUDIT_ACTIVITY},
    [EVENT_EGRESS_FAIL] = {"egress-fail", "921a972747dd45dd8eeaeee714599d21", LOG_INFO, AUDIT_ACTIVITY},
    [EVENT_STOP] = {"stop", "4f5b0787734d4fb68bacb10b72ee2f81", LOG_INFO, AUDIT_CHANGES},
    [EVENT_REMOVE] = {"remove", "1fc036ad2cec4e78a96fb38dd0b8961e", LOG_INFO, AUDIT_CHANGES},
    [EVENT_REFUSED] = {"refused", "02e08351bb884765b72ff6c4f8823eb9", LOG_NOTICE, AUDIT_CHANGES},
    [EVENT_LOST] = {"lost", "82633d47f8504668a6952c568c0af707", LOG_WARNING, AUDIT_ACTIVITY},
    [EVENT_OVERFLOW] = {"overflow", "5b0e7c1d93a44f0f8a6d2e47c9b1f386", LOG_WARNING, AUDIT_CHANGES},
    [EVENT_PAUSE] = {"pause", "8f5c32781653427bbb7a0b63b42ed3a3", LOG_INFO, AUDIT_CHANGES},
    [EVENT_SUSPEND] = {"suspend", "b7c1f0e45a3d4c6e9d28417fa60c53b9", LOG_INFO, AUDIT_CHANGES},
    [EVENT_RESUME] = {"resume", "6dc2e339fbd24a95a5fdb608880001f2", LOG_INFO, AUDIT_CHANGES},
    [EVENT_ARCHIVE] = {"archive", "e82913fcc9da48e9b4493f023da13b17", LOG_INFO, AUDIT_CHANGES},
    [EVENT_RESTORE] = {"restore", "192c6acf7e5d447ebfb6e615993dc4eb", LOG_INFO, AUDIT_CHANGES},
    [EVENT_SET] = {"set", "3f04a20653cd48f1a7b977e7e572b101", LOG_INFO, AUDIT_CHANGES},
    [EVENT_MOUNT] = {"mount", "6d4a84ab543c4cb88775915c073e85ee", LOG_INFO, AUDIT_CHANGES},
    [EVENT_UNMOUNT] = {"unmount", "d60854f9487f4b1b9d839a0509d552dd", LOG_INFO, AUDIT_CHANGES},
    [EVENT_LIMIT] = {"limit", "dcf58dcd244e4282a35eae32c0f977f5", LOG_WARNING, AUDIT_ACTIVITY},
    [EVENT_KILL] = {"kill", "28460022585c4916b0214583761eabb8", LOG_INFO, AUDIT_COMMANDS},
    [EVENT_FAILED] = {"failed", "71ee16c6f4ce4883b7989307cacac37a", LOG_WARNING, AUDIT_ACTIVITY},
    [EVENT_RULES] = {"rules", "48c48b47f532481eb588b5bbaac9600c", LOG_INFO, AUDIT_CHANGES},
    [EVENT_REQUEST] = {"request", "9d0f0e1bf1274f6db84c86bf2ec634d7", LOG_NOTICE, AUDIT_ACTIVITY},
    [EVENT_ANSWER] = {"answer", "819c32c5f301431bb78e7f9fddf285e1", LOG_INFO, AUDIT_ACTIVITY},
    [EVENT_TRUST] = {"trust", "54a9a4bb565d428b862d2b280b722b00", LOG_NOTICE, AUDIT_CHANGES},
    [EVENT_POLICY] = {"policy", "7e9a53f144584c77a33ed144b8a0abcd", LOG_NOTICE, AUDIT_CHANGES},
    [EVENT_APPLY] = {"apply", "a9820d02a58c4b39b196181b86dd650a", LOG_INFO, AUDIT_CHANGES},
    [EVENT_DISCARD] = {"discard", "f0f22c21dbb249a093bcacc2bbc66316", LOG_INFO, AUDIT_CHANGES},
    [EVENT_SYNC] = {"sync", "d4c75a89e14d41239b12955c58b3b1df", LOG_INFO, AUDIT_CHANGES},
    [EVENT_SNAPSHOT] = {"snapshot", "66c4ed02682345af9b6b6a309fec9174", LOG_INFO, AUDIT_CHANGES},
    [EVENT_VERIFY] = {"verify", "d3d5bb8f462b4cb0a937df96a6cde471", LOG_INFO, AUDIT_CHANGES},
    [EVENT_RISKY] = {"risky", "596a3a5189214dfe8cd16b6b99cf652e", LOG_WARNING, AUDIT_ACTIVITY},
    [EVENT_SECRET] = {"secret", "6231548eedc041448ac194a5bc54770b", LOG_NOTICE, AUDIT_CHANGES},
    [EVENT_USE] = {"use", "76bdf39eda4d4da4a42ce1b4144ac8bc", LOG_INFO, AUDIT_ACTIVITY},
    [EVENT_SIGN] = {"sign", "f13521367a1243e78cc5313736e934bd", LOG_INFO, AUDIT_ACTIVITY},
    [EVENT_IMAGE] = {"image", "d4f0316e733f4879bde43643f411f3e0", LOG_INFO, AUDIT_CHANGES},
    [EVENT_CHECKPOINT] = {"checkpoint", "ecfef02bc7914a7cba68ff7c2b9a72b8", LOG_NOTICE, AUDIT_CHANGES},
    [EVENT_UNDO] = {"undo", "4570100c45cc43ac927ba0c353a1668b", LOG_INFO, AUDIT_CHANGES},
    [EVENT_TRASH] = {"trash", "ee895ba9c83c4c71a22f6d822ca77694", LOG_INFO, AUDIT_CHANGES},
    [EVENT_PROGRAM] = {"program", "5b0f6c1d2a7e4f39b8c4d6e1a9370c52", LOG_INFO, AUDIT_PROGRAMS},
    [EVENT_PROGRAM_EXIT] = {"program-exit", "c83e27a4f16b4d058e9a71b2d4f60a3e", LOG_INFO, AUDIT_PROGRAMS},
};

void (*audit_before)(Sandbox *sandbox);
void (*audit_listener)(uid_t owner, const char *event, GVariant *fields);

bool audit_check_events(const char *const *names, GError **error) {
    g_autoptr(GPtrArray) known = list_new();
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        list_add(known, events[i].name);
    for (; *names; names++) {
        g_autofree char *shown = text_quote(*names);
        if (!list_has(known, *names))
            return error_set(error, ERROR_INVALID,
                             "there is no event %s; the nearest is '%s', and sandboxd(8) lists them all", shown,
                             text_nearest(*names, list_strv(known)));
    }
    return true;
}

typedef struct {
    Budget refusals;
    guint64 unlogged;
    unsigned readers;
    char removed[NAME_LIMIT + 1]; /* the latest, so that reading its log can wait for the last entry */
    gint64 removed_at;
    uid_t uid;
} Account;

static Account *account_of(uid_t uid) {
    static GHashTable *accounts;
    return user_table_ensure(&accounts, uid, &(Account){.uid = uid}, sizeof(Account));
}

static void field_add(GPtrArray *fields, const char *name, const char *value) {
    g_autofree char *start = g_strndup(value, VALUE_LIMIT);
    g_autofree char *shown = text_escape(start);
    g_ptr_array_add(fields, g_strconcat(name, "=", shown, strlen(value) > VALUE_LIMIT ? "... (cut)" : "", NULL));
}

/* True if it went to the journal. */
static bool entry_store(uid_t payer, Event event, GPtrArray *fields) {
    g_autofree struct iovec *vector = g_new(struct iovec, fields->len);
    AuditClass class = events[event].class;
    size_t size = 0;
    for (unsigned i = 0; i < fields->len; i++) {
        vector[i] = (struct iovec){fields->pdata[i], strlen(fields->pdata[i])};
        size += vector[i].iov_len;
    }
    /* The notices of an overflow have a limit of their own. */
    if (event != EVENT_OVERFLOW && !audit_budget_take(payer, class, size)) {
        overflow_add(payer, class, g_get_real_time(), fields);
        return false;
    }
    if (sd_journal_sendv(vector, (int)fields->len) >= 0)
        return true;
    g_message("the journal did not take: %s", (const char *)fields->pdata[0]);
    return false;
}

/* The entry is charged to payer. True if it went to the journal. */
static bool entry_send(uid_t payer, uid_t owner, const char *name, const char *id, Event event, GVariant *extra,
                       const char *text) {
    g_autoptr(GVariant) dict = g_variant_ref_sink(extra ? extra : dict_new(NULL));
    g_autoptr(GPtrArray) fields = list_new();
    g_autofree char *message = g_strconcat(name, *name ? ": " : "", text, NULL);
    field_add(fields, "MESSAGE", message);
    field_add(fields, "MESSAGE_ID", events[event].id);
    field_add(fields, "SYSLOG_IDENTIFIER", "sandboxd");
    field_add(fields, "SANDBOX_EVENT", events[event].name);
    field_add(fields, "SANDBOX_NAME", name);
    field_add(fields, "SANDBOX_ID", id);
    g_ptr_array_add(fields, g_strdup_printf("SANDBOX_OWNER_UID=%u", owner));
    g_ptr_array_add(fields, g_strdup_printf("PRIORITY=%d", events[event].priority));
    for (size_t i = 0; i < g_variant_n_children(dict); i++) {
        g_autofree char *key = NULL;
        g_variant_get_child(dict, i, "{sv}", &key, NULL);
        g_autofree char *upper = g_strdelimit(g_ascii_strup(key, -1), "-", '_');
        g_autofree char *field = g_strconcat("SANDBOX_", upper, NULL);
        g_autofree char *number = g_strdup_printf("%" G_GUINT64_FORMAT, dict_number(dict, key));
        field_add(fields, field, dict_string(dict, key) ? dict_string(dict, key) : number);
    }
    bool journaled = entry_store(payer, event, fields);
    g_autoptr(GVariant) all =
        g_variant_ref_sink(dict_with(dict, "name", value_text(name), "id", value_text(id), "message",
                                     value_text((const char *)fields->pdata[0] + strlen("MESSAGE=")), NULL));
    if (audit_listener)
        audit_listener(owner, events[event].name, all);
    return journaled;
}

static void sandbox_entry_send(uid_t payer, Sandbox *sandbox, Event event, GVariant *fields, const char *text) {
    gint64 now = g_get_real_time();
    if (entry_send(payer, sandbox->owner, sandbox->name, sandbox->id, event, fields, text))
        sandbox->last_audit = now;
    if (event == EVENT_REMOVE) {
        Account *account = account_of(sandbox->owner);
        g_strlcpy(account->removed, sandbox->name, sizeof account->removed);
        account->removed_at = sandbox->last_audit;
    }
}

void audit_user(uid_t user, Event event, GVariant *fields, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    entry_send(user, user, "", "", event, fields, text);
}

void audit(Sandbox *sandbox, Event event, GVariant *fields, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    if (audit_before && events[event].class != AUDIT_PROGRAMS)
        audit_before(sandbox);
    sandbox_entry_send(sandbox->owner, sandbox, event, fields, text);
}

void audit_state(const Sandbox *sandbox) {
    if (!audit_listener)
        return;
    const char *state = state_name(sandbox->state);
    g_autofree char *path = sandbox_bus_path(sandbox);
    g_autofree char *message = g_strconcat(sandbox->name, ": ", state, NULL);
    g_autoptr(GVariant) fields = g_variant_ref_sink(dict_new(
        "name", value_text(sandbox->name), "id", value_text(sandbox->id), "message", value_text(message), "path",
        g_variant_new_object_path(path), "state", value_text(state), "ephemeral",
        value_flag(sandbox_is_ephemeral(sandbox)), "operation", value_text(operation_under_way(sandbox)), NULL));
    audit_listener(sandbox->owner, STATE_EVENT, fields);
}

static void unlogged_report(void *data) {
    Account *account = data;
    fiber_sleep(5 * SECONDS);
    audit_user(account->uid, EVENT_LOST, dict_new("count", value_number(account->unlogged), NULL),
               "%" G_GUINT64_FORMAT " more requests of user %u were refused", account->unlogged, account->uid);
    account->unlogged = 0;
}

void audit_refusal(Sandbox *sandbox, const char *name, uid_t caller, const char *request, const GError *error) {
    Account *account = account_of(caller);
    if (!budget_take(&account->refusals, REFUSAL_BURST, REFUSALS_PER_SECOND)) {
        if (account->unlogged++ == 0)
            fiber_spawn(unlogged_report, account);
        return;
    }
    g_autofree char *text = g_strdup_printf("refused %s from user %u: %s", request, caller, error->message);
    GVariant *fields = dict_new("caller-uid", value_number(caller), "request", value_text(request), "reason",
                                value_text(error->message), NULL);
    sandbox = sandbox || !name ? sandbox : sandboxes_find_name(caller, name);
    /* The caller pays, or anybody could spend the budget of a sandbox's owner. */
    if (sandbox)
        sandbox_entry_send(caller, sandbox, EVENT_REFUSED, fields, text);
    else
        entry_send(caller, caller, name && text_is_name(name) ? name : "", "", EVENT_REFUSED, fields, text);
}

typedef struct {
    Account *account;
    GVariant *request;
    Fds fds;
} Reader;

static void reader_main(void *data) {
    g_autofree Reader *reader = data;
    g_autoptr(GError) error = NULL;
    overflow_await(reader->account->uid);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){.name = "log", .user = reader->account->uid, .request = reader->request, .fds = &reader->fds}, &error);
    if (!reply)
        g_message("%s", error->message);
    fds_clear(&reader->fds);
    reader->account->readers--;
}

int audit_read(uid_t owner, const char *name, GVariant *options, GError **error) {
    g_auto(GStrv) chosen = dict_strings(options, "events");
    Account *account = account_of(owner);
    const Sandbox *sandbox = sandboxes_find_name(owner, name);
    int ends[2];
    if (!audit_check_events((const char *const *)chosen, error))
        return -1;
    if (account->readers >= READERS_PER_USER) {
        error_format(error, ERROR_LIMIT, "you are reading %d logs already", READERS_PER_USER);
        return -1;
    }
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_format_errno(error, "cannot open a pipe");
        return -1;
    }
    g_autofree char *whose = g_strdup_printf("SANDBOX_OWNER_UID=%u", owner);
    g_autofree char *which =
        sandbox ? g_strconcat("SANDBOX_ID=", sandbox->id, NULL) : g_strconcat("SANDBOX_NAME=", name, NULL);
    gint64 until = sandbox ? sandbox->last_audit : str_equal(account->removed, name) ? account->removed_at : 0;
    Reader *reader = g_new0(Reader, 1);
    reader->account = account;
    reader->request = dict_with(options, "matches", value_texts(STRV(whose, which)), "owner", value_number(owner),
                                "until", value_number((guint64)until), "out", fds_give(&reader->fds, &ends[1]), NULL);
    account->readers++;
    fiber_spawn(reader_main, reader);
    return ends[0];
}
