#include "helpers/notify/notices.h"

#include "common/base/text.h"
#include "common/client/daemon.h"

#define SHOWN_LIMIT 3
/* A server that has room for three drops the one that lasts longest. There is no "default", which is what a click on
 * the body would invoke. */
#define ACTIONS STRV("once", "Allow once", "run", "Allow until it stops", "reject", "Reject", "always", "Always allow")

typedef struct {
    GVariant *request;
    sd_bus_slot *call; /* until the server has answered */
    guint32 id;        /* while it is shown */
    bool waiting;      /* the daemon listed it last time */
    bool dismissed;
    bool refused; /* by this server */
    bool summoned;
} Notice;

static GQueue notices;

static gint64 notice_remaining(const Notice *notice) {
    return (gint64)dict_number(notice->request, "expires") * SECONDS - g_get_real_time();
}

static bool notice_is_up(const Notice *notice) {
    return notice->call || notice->id;
}

static Notice *notice_for_request(const char *id) {
    for (GList *link = notices.head; link; link = link->next)
        if (str_equal(dict_string(((Notice *)link->data)->request, "id"), id))
            return link->data;
    return NULL;
}

static Notice *notice_for_notification(guint32 id) {
    for (GList *link = notices.head; link; link = link->next)
        if (((Notice *)link->data)->id == id)
            return link->data;
    return NULL;
}

static void notice_close(Notice *notice) {
    if (notice->id)
        desktop_close(notice->id);
    notice->id = 0;
}

static int on_shown(sd_bus_message *reply, void *data, sd_bus_error *unused) {
    Notice *notice = data;
    const sd_bus_error *failure = sd_bus_message_get_error(reply);
    notice->refused = failure || sd_bus_message_read(reply, "u", &notice->id) <= 0 || notice->id == 0;
    if (notice->refused)
        g_printerr("sandbox-notify: the desktop did not show request %s (%s)\n", dict_string(notice->request, "id"),
                   failure ? failure->name : "it gave no ID");
    notice->call = sd_bus_slot_unref(notice->call);
    return 0;
}

/* A server may shorten the summary, and the end of a host name is what matters, so the body has it again. The program
 * comes last, since it chooses its own name. */
static void notice_show(Notice *notice) {
    GVariant *request = notice->request;
    bool buttons = desktop_can("actions");
    const char *target = dict_string(request, "target");
    g_autofree char *program = text_quote(dict_string(request, "program"));
    g_autofree char *command = g_strdup_printf("To allow it: sandboxctl approve %s\n", dict_string(request, "id"));
    g_autofree char *summary = g_strdup_printf("Sandbox %s asks for %s", dict_string(request, "sandbox"), target);
    g_autofree char *body = g_strdup_printf("%s: %s\n%sProgram: %s", dict_has(request, "method") ? "Request" : "Host",
                                            target, buttons ? "" : command, program);
    /* With a time limit, it goes away even if this service is killed. */
    Notification notification = {summary, body, buttons ? ACTIONS : NULL,
                                 (gint32)CLAMP(notice_remaining(notice) / MSEC, 1000, G_MAXINT32)};
    notice->refused = !desktop_show(&notification, &notice->call, on_shown, notice);
}

static bool action_is_offered(const char *action) {
    for (const char *const *key = ACTIONS; *key; key += 2)
        if (str_equal(*key, action))
            return true;
    return false;
}

static void on_pressed(guint32 id, const char *action) {
    Notice *notice = notice_for_notification(id);
    g_autoptr(GError) error = NULL;
    if (!notice || !action_is_offered(action))
        return;
    g_autoptr(GVariant) reply = manager_call("AnswerRequest", value_text(dict_string(notice->request, "id")),
                                             dict_new("answer", value_text(action), NULL), NULL, &error);
    /* If the answer was lost, the next list has the request, and it is shown again. */
    notice_close(notice);
    notice->waiting = false;
    if (reply || error_is(error, ERROR_NOT_FOUND))
        return;
    g_autofree char *why = text_escape(error->message);
    g_printerr("sandbox-notify: %s\n", why);
    desktop_show(&(Notification){"Your answer did not take full effect", why, NULL, -1}, NULL, NULL, NULL);
}

static void on_closed(guint32 id) {
    Notice *notice = notice_for_notification(id);
    if (!notice)
        return;
    notice->id = 0;
    notice->dismissed = true;
}

void notices_withdraw(void) {
    for (GList *link = notices.head; link; link = link->next) {
        Notice *notice = link->data;
        notice_close(notice);
        notice->call = sd_bus_slot_unref(notice->call);
        notice->refused = false;
    }
}

const DesktopEvents notices_events = {notices_withdraw, on_pressed, on_closed};

static void notices_match(GVariant *list) {
    g_autoptr(GPtrArray) requests = dicts_unpack(list);
    for (GList *link = notices.head; link; link = link->next)
        ((Notice *)link->data)->waiting = false;
    for (unsigned i = 0; i < requests->len; i++) {
        Notice *notice = notice_for_request(dict_string(requests->pdata[i], "id"));
        if (!notice) {
            notice = g_new0(Notice, 1);
            notice->request = g_variant_ref(requests->pdata[i]);
            g_queue_push_tail(&notices, notice);
        }
        notice->waiting = true;
    }
}

/* A restarted daemon lists a request again only after a moment, so a dismissal is remembered until it runs out. */
static void notices_prune(void) {
    g_autoptr(GList) all = g_list_copy(notices.head);
    for (GList *link = all; link; link = link->next) {
        Notice *notice = link->data;
        if (notice->waiting || notice->call || (notice->dismissed && notice_remaining(notice) > 0))
            continue;
        notice_close(notice);
        g_queue_remove(&notices, notice);
        g_variant_unref(notice->request);
        g_free(notice);
    }
}

static unsigned notices_count_up(void) {
    unsigned count = 0;
    for (GList *link = notices.head; link; link = link->next)
        count += notice_is_up(link->data);
    return count;
}

static void notices_fill(void) {
    unsigned up = notices_count_up();
    bool summon = false;
    for (GList *link = notices.head; link && up < SHOWN_LIMIT; link = link->next) {
        Notice *notice = link->data;
        if (!notice->waiting || notice->dismissed || notice->refused || notice_is_up(notice))
            continue;
        if (desktop_is_ready()) {
            desktop_listen(true);
            notice_show(notice);
            up += notice_is_up(notice);
        } else {
            /* Once for each request, or a server that crashes on it would be started for ever. */
            summon = summon || !notice->summoned;
            notice->summoned = true;
        }
    }
    if (summon)
        desktop_summon();
    /* Each wake-up asks the daemon, which would start one that an administrator has stopped. */
    desktop_listen(up > 0);
}

void notices_update(void) {
    g_autoptr(GVariant) list = manager_call("ListRequests", NULL, NULL, NULL, NULL);
    /* Otherwise the daemon is away, and its return will be announced. */
    if (list)
        notices_match(list);
    notices_prune();
    notices_fill();
}
