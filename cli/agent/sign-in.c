/* An address comes from inside, so it is hostile: it is checked, shown whole, and acted on only with consent. */
#include "cli/agent/sign-in.h"

#include "cli/agent/access.h"
#include "cli/agent/callback.h"
#include "cli/agent/host.h"
#include "cli/session.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"
#include "common/rules/rule.h"

#include <poll.h>
#include <sys/socket.h>

#define DEFAULT_TIME "5min"
#define PATIENCE (30 * SECONDS)
/* Or a sandbox could keep asking until the user gives in. */
#define REFUSALS_LIMIT 3

struct SignIn {
    SessionAside aside; /* on the stdout of the listener inside */
    const Agent *agent;
    GVariant *sandbox;
    GPtrArray *untrusted;
    Fds fds;
    int control;
    GString *heard;
    unsigned refusals;
    Callback callback;
};

GUri *sign_in_parse_url(const char *url) {
    if (!g_str_has_prefix(url, "https://") ||
        url[strspn(url, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._~:/?#[]@!$&()*+,;=%")])
        return NULL;
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    const char *authority = url + strlen("https://");
    bool plain = strcspn(authority, "@%") >= strcspn(authority, "/?#");
    g_autofree char *host = uri && g_uri_get_host(uri) ? host_normalize(g_uri_get_host(uri)) : NULL;
    return plain && host ? g_steal_pointer(&uri) : NULL;
}

/* The port of the loopback address that the browser is to return to; 0 if there is none. */
static guint16 callback_port(GUri *uri) {
    const char *query = g_uri_get_query(uri);
    g_autoptr(GHashTable) fields = query ? g_uri_parse_params(query, -1, "&", G_URI_PARAMS_WWW_FORM, NULL) : NULL;
    const char *target = fields ? g_hash_table_lookup(fields, "redirect_uri") : NULL;
    g_autoptr(GUri) back = target ? g_uri_parse(target, G_URI_FLAGS_ENCODED, NULL) : NULL;
    bool loopback = back && str_equal(g_uri_get_scheme(back), "http") && g_uri_get_host(back) &&
                    g_strv_contains(STRV("localhost", "127.0.0.1", "::1"), g_uri_get_host(back));
    return loopback && g_uri_get_port(back) >= 1024 ? (guint16)g_uri_get_port(back) : 0;
}

static void browser_open(const char *url, GPtrArray *untrusted) {
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH_FROM_ENVP | G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL;
    g_auto(GStrv) env = host_environment(untrusted);
    if (g_spawn_async("/", (char **)STRV("xdg-open", url), env, flags, host_child_detach, NULL, NULL, NULL))
        print_message("if no browser appears, open the address yourself");
    else
        print_message("there is no xdg-open here, so open the address yourself");
}

static void secret_warn(const SignIn *sign_in) {
    g_autoptr(GVariant) current = sandbox_call(sign_in->sandbox, "Describe", NULL, NULL, NULL, NULL);
    g_autofree char *secret = access_secret(sign_in->agent, current);
    if (secret)
        print_message("the sandbox has your secret %s, so its hosts refuse a token from a sign-in: to sign in to %s, "
                      "start again with --sign-in",
                      secret, agent_title(sign_in->agent));
}

static bool url_offer(SignIn *sign_in, const char *url, bool can_ask) {
    const char *name = dict_string(sign_in->sandbox, "name");
    const char *span = agent_word(sign_in->agent, AGENT_SIGN_IN_TIME);
    g_autoptr(GUri) uri = sign_in_parse_url(url);
    if (!uri) {
        g_autofree char *shown = text_quote(url);
        print_message("the sandbox '%s' asked to open %s, which is not a plain https address", name, shown);
        return false;
    }
    guint16 port = callback_port(uri);
    span = span ? span : DEFAULT_TIME;
    print_message("the sandbox '%s' asks to open %s", name, url);
    secret_warn(sign_in);
    if (port)
        print_message("a token from this sign-in can be read inside the sandbox");
    if (port && !can_ask)
        print_message("to sign in, run `sandboxctl publish %s %u:%u` first, and `sandboxctl unpublish %s %u` after",
                      name, port, port, name, port);
    g_autofree char *forwarding = port ? g_strdup_printf(", and forward port %u for %s", port, span) : g_strdup("");
    g_autofree char *question = g_strdup_printf("Open this page of %s%s?", g_uri_get_host(uri), forwarding);
    g_autoptr(GError) error = NULL;
    guint64 usec = 0;
    if (!can_ask || !session_confirm(question))
        return false;
    if (!port || (timespan_parse(span, &usec, &error) &&
                  callback_forward(&sign_in->callback, sign_in->sandbox, port, (gint64)usec, &error)))
        browser_open(url, sign_in->untrusted);
    else
        print_message("not opened: %s", error->message);
    return true;
}

static bool sign_in_attend(SessionAside *aside) {
    SignIn *sign_in = (SignIn *)aside;
    GString *heard = sign_in->heard;
    char chunk[BROWSER_URL_LIMIT];
    ssize_t size = read(aside->fd, chunk, sizeof chunk);
    g_string_append_len(heard, chunk, MAX(size, 0));
    for (char *end; sign_in->refusals < REFUSALS_LIMIT && (end = memchr(heard->str, '\n', heard->len));) {
        *end = '\0';
        sign_in->refusals += !url_offer(sign_in, heard->str, session_interrupt());
        if (sign_in->refusals == REFUSALS_LIMIT)
            print_message("no further address is offered until you start the agent again");
        daemon_disconnect();
        session_continue();
        g_string_erase(heard, 0, end + 1 - heard->str);
    }
    return size > 0 && heard->len <= BROWSER_URL_LIMIT && sign_in->refusals < REFUSALS_LIMIT;
}

SignIn *sign_in_start(const Agent *agent, GVariant *sandbox, GPtrArray *untrusted, GPtrArray *env, GError **error) {
    g_autoptr(SignIn) sign_in = g_new(SignIn, 1);
    g_autofree char *name = g_uuid_string_random();
    *sign_in = (SignIn){
        {-1, sign_in_attend}, agent, g_variant_ref(sandbox), untrusted, .control = -1, .heard = g_string_new(NULL),
        .callback.lease = -1};
    g_autoptr(GVariant) listener = sandbox_call(sandbox, "Exec", value_bytes_list(STRV(FILES_INSIDE, "browser", name)),
                                                NULL, &sign_in->fds, error);
    if (!listener)
        return NULL;
    sign_in->aside.fd = fds_take(&sign_in->fds, listener, "stdout");
    sign_in->control = fds_take(&sign_in->fds, listener, "control");
    if (poll(&(struct pollfd){.fd = sign_in->aside.fd, .events = POLLIN}, 1, PATIENCE / MSEC) <= 0 ||
        read(sign_in->aside.fd, &(char){0}, 1) != 1) {
        print_message("no browser can be opened from '%s' until it is stopped and started",
                      dict_string(sandbox, "name"));
        return g_steal_pointer(&sign_in);
    }
    g_ptr_array_add(env, g_strconcat("SANDBOX_BROWSER=", name, NULL));
    assignments_set(env, "BROWSER=" BROWSER_INSIDE);
    session_aside = &sign_in->aside;
    return g_steal_pointer(&sign_in);
}

void sign_in_end(SignIn *sign_in) {
    session_aside = NULL;
    callback_end(&sign_in->callback);
    fd_close(&sign_in->aside.fd);
    fds_clear(&sign_in->fds);
    /* We wait for the listener's end, or a `sandboxctl rm` that follows would find the sandbox busy. */
    if (send(sign_in->control, "signal 9\n", strlen("signal 9\n"), MSG_NOSIGNAL) > 0)
        poll(&(struct pollfd){.fd = sign_in->control, .events = POLLRDHUP}, 1, 2 * SECONDS / MSEC);
    fd_close(&sign_in->control);
    g_string_free(sign_in->heard, true);
    g_variant_unref(sign_in->sandbox);
    g_free(sign_in);
}
