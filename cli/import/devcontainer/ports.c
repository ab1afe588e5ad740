/* appPort and forwardPorts of a devcontainer.json. */
#include "cli/import/devcontainer/devcontainer.h"

#include "common/base/text.h"
#include "common/rules/rule.h"

#define PORTS_LIMIT 64 /* what the daemon publishes for one sandbox */
#define FIRST_UNPRIVILEGED 1024

typedef struct {
    Container *container;
    Draft *draft;
    unsigned count;
    guint16 inside[PORTS_LIMIT];
    guint16 outside[PORTS_LIMIT]; /* 0 for any */
} Ports;

static void port_publish(Ports *ports, const char *place, guint16 outside, guint16 inside) {
    bool taken = false;
    for (unsigned i = 0; i < ports->count; i++) {
        if (ports->inside[i] == inside) {
            if (outside && outside != ports->outside[i])
                draft_note(ports->draft, NOTE_OMITTED, place, "port %u can be published only once", inside);
            return;
        }
        taken = taken || ports->outside[i] == outside;
    }
    if (ports->count == PORTS_LIMIT) {
        draft_note(ports->draft, NOTE_OMITTED, place, "a sandbox can publish %d ports", PORTS_LIMIT);
        return;
    }
    if (outside && (taken || outside < FIRST_UNPRIVILEGED)) {
        draft_note(ports->draft, NOTE_PLAIN, place, "the host's port %u is %s, so `sandboxctl ports` will show another",
                   outside, taken ? "used above" : "privileged");
        outside = 0;
    }
    ports->inside[ports->count] = inside;
    ports->outside[ports->count++] = outside;
    g_autofree char *word = outside ? g_strdup_printf("%u:%u", outside, inside) : g_strdup_printf("%u", inside);
    draft_set(ports->draft, "Publish", word);
}

/* [HOST:]PORT */
static void forward_read(Ports *ports, const char *place, const char *text) {
    const char *colon = strrchr(text, ':');
    g_autofree char *host = colon ? g_strndup(text, (size_t)(colon - text)) : g_strdup("localhost");
    guint16 port = 0;
    bool is_own = g_strv_contains(STRV("localhost", "127.0.0.1"), host);
    unsigned before = ports->count;
    if (!port_parse(colon ? colon + 1 : text, &port, NULL))
        draft_note(ports->draft, NOTE_OMITTED, place, "it is not one port from 1 to 65535");
    else if (!is_own && (!ports->container->compose_files || !text_is_name(host)))
        draft_note(ports->draft, NOTE_OMITTED, place, "it is a port of another container");
    else
        port_publish(ports, place, 0, port);
    if (ports->container->compose_files && ports->count > before)
        g_ptr_array_add(ports->container->forwards,
                        g_strdup_printf("devcontainer forward %u%s%s &", port, is_own ? "" : " ", is_own ? "" : host));
}

/* [[ADDRESS:]HOSTPORT:]PORT[/tcp], as a container engine takes it. */
static void mapping_read(Ports *ports, const char *place, const char *text) {
    g_autoptr(GRegex) form = g_regex_new("^(?:(?:(.+):)?([0-9]*):)?([0-9]+)(?:/tcp)?\\z", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_auto(GStrv) parts = g_regex_match(form, text, 0, &match) ? g_match_info_fetch_all(match) : NULL;
    guint16 outside = 0;
    guint16 inside = 0;
    if (!parts || (*parts[2] && !port_parse(parts[2], &outside, NULL)) || !port_parse(parts[3], &inside, NULL)) {
        draft_note(ports->draft, NOTE_OMITTED, place, "it is not one TCP port, as in 3000 or \"8080:3000\"");
        return;
    }
    if (!g_strv_contains(STRV("", "127.0.0.1", "[::1]"), parts[1]))
        draft_note(ports->draft, NOTE_PLAIN, place, "a port is published on loopback only");
    port_publish(ports, place, outside, inside);
}

/* One port may stand without a list around it. */
static bool list_read(Ports *ports, json_object *entry, const char *name,
                      void (*read)(Ports *, const char *, const char *), GError **error) {
    json_object *value = json_object_object_get(entry, name);
    g_autofree char *key = entry_place(ports->container, entry, name);
    bool listed = json_object_is_type(value, json_type_array);
    size_t count = listed ? json_object_array_length(value) : value != NULL;
    if (count > RULES_LIMIT)
        return error_set(error, ERROR_LIMIT, "%s: a list can have %d entries; shorten it", key, RULES_LIMIT);
    for (size_t i = 0; i < count; i++) {
        json_object *item = listed ? json_object_array_get_idx(value, i) : value;
        g_autofree char *place = listed ? g_strdup_printf("%s[%zu]", key, i) : g_strdup(key);
        if (!json_object_is_type(item, json_type_int) && !json_object_is_type(item, json_type_string))
            return error_set(error, ERROR_INVALID, "%s must be a port: a whole number, or text in quotes", place);
        g_autofree char *text = g_strdup(json_object_get_string(item));
        read(ports, place, g_strstrip(text));
    }
    return true;
}

bool container_read_ports(Container *container, GError **error) {
    Ports ports = {.container = container, .draft = container->draft};
    /* appPort goes first, since it can choose the host's port. */
    if (!list_read(&ports, container->root, "appPort", mapping_read, error))
        return false;
    for (size_t i = 0; i < json_object_array_length(container->entries); i++)
        if (!list_read(&ports, json_object_array_get_idx(container->entries, i), "forwardPorts", forward_read, error))
            return false;
    return true;
}
