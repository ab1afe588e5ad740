#include "helpers/serve/listing.h"

#include "common/base/quantity.h"
#include "common/base/text.h"
#include "helpers/serve/key.h"
#include "helpers/serve/snapshots.h"

/* The SDKs switch features on by this. Later versions have metadata on files, and entries in events. */
#define ENVD_VERSION "0.5.7"
#define PAGE_SIZE 100

/* With the port that the client dialled, which over ssh need not be ours. */
static json_object *domain_describe(const Exchange *exchange) {
    int port = g_uri_get_port(exchange->uri);
    g_autofree char *domain = port < 0 ? g_strdup("localhost") : g_strdup_printf("localhost:%d", port);
    return string_new(domain);
}

static json_object *basics_describe(const Exchange *exchange, GVariant *sandbox) {
    return object_new("sandboxID", string_new(dict_string(sandbox, "name")), "templateID",
                      string_new(label_get(sandbox, LABEL_TEMPLATE)), "clientID", string_new("sandboxd"), "envdVersion",
                      string_new(ENVD_VERSION), "domain", domain_describe(exchange), NULL);
}

json_object *access_describe(const Exchange *exchange, GVariant *sandbox) {
    json_object *access = basics_describe(exchange, sandbox);
    g_autofree char *token = token_derive(TOKEN_ACCESS, dict_string(sandbox, "name"));
    g_autofree char *traffic_token = token_derive(TOKEN_TRAFFIC, dict_string(sandbox, "name"));
    json_object_object_add(access, "envdAccessToken", string_new(token));
    json_object_object_add(access, "trafficAccessToken", string_new(traffic_token));
    return access;
}

static json_object *metadata_describe(GVariant *sandbox) {
    g_autoptr(GVariant) labels = dict_child(sandbox, "labels");
    json_object *metadata = json_object_new_object();
    GVariantIter iter;
    g_variant_iter_init(&iter, labels);
    for (const char *key; g_variant_iter_next(&iter, "{&sv}", &key, NULL);)
        if (!g_str_has_prefix(key, LABEL_PREFIX))
            json_object_object_add(metadata, key, string_new(dict_string(labels, key)));
    return metadata;
}

/* In units, rounded up. */
static json_object *limit_describe(GVariant *sandbox, const char *key, guint64 unit, guint64 unlimited) {
    g_autoptr(GVariant) limits = dict_child(sandbox, "limits");
    guint64 limit = dict_number(limits, key);
    return json_object_new_uint64(limit == 0 || limit == QUANTITY_NONE ? unlimited : (limit + unit - 1) / unit);
}

json_object *info_describe(const Exchange *exchange, GVariant *sandbox) {
    guint64 machine_memory = (guint64)sysconf(_SC_PHYS_PAGES) * (guint64)sysconf(_SC_PAGESIZE) >> 20;
    json_object *lifecycle =
        object_new("onTimeout", string_new(label_is(sandbox, LABEL_ON_TIMEOUT, "kill") ? "kill" : "pause"),
                   "autoResume", json_object_new_boolean(label_is(sandbox, LABEL_AUTO_RESUME, "yes")), NULL);
    g_autoptr(json_object) more = object_new(
        "startedAt", time_new((gint64)dict_number(sandbox, "created"), 0), "endAt",
        time_new((gint64)label_number(sandbox, LABEL_ENDS), 0), "state", string_new(label_get(sandbox, LABEL_STATE)),
        "cpuCount", limit_describe(sandbox, "cpu-percent", 100, g_get_num_processors()), "memoryMB",
        limit_describe(sandbox, "memory", 1 << 20, machine_memory), "diskSizeMB",
        limit_describe(sandbox, "disk", 1 << 20, 0), "metadata", metadata_describe(sandbox), "lifecycle", lifecycle,
        "allowInternetAccess", json_object_new_boolean(!str_equal(dict_string(sandbox, "network"), "none")), NULL);
    json_object *info = basics_describe(exchange, sandbox);
    json_object_object_foreach(more, key, value) json_object_object_add(info, key, json_object_get(value));
    return info;
}

/* The query's "metadata" is a query itself, whose keys and values the SDKs have encoded once more. */
static bool metadata_matches(const char *query, GVariant *sandbox) {
    g_autoptr(GHashTable) wanted = soup_form_decode(query ? query : "");
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, wanted);
    for (void *encoded_key, *encoded_value; g_hash_table_iter_next(&iter, &encoded_key, &encoded_value);) {
        g_autofree char *key = g_uri_unescape_string(encoded_key, NULL);
        g_autofree char *value = g_uri_unescape_string(encoded_value, NULL);
        if (!label_is(sandbox, key ? key : encoded_key, value ? value : encoded_value))
            return false;
    }
    return true;
}

static bool parameter_matches(const Exchange *exchange, const char *name, GVariant *sandbox, const char *label) {
    const char *wanted = exchange_parameter(exchange, name);
    return !wanted || label_is(sandbox, label, wanted);
}

static bool sandbox_matches(const Exchange *exchange, GVariant *sandbox, gint64 after) {
    const char *states = exchange_parameter(exchange, "state");
    const char *state = label_get(sandbox, LABEL_STATE);
    return state && (!states || !*states || strstr(states, state)) &&
           (gint64)dict_number(sandbox, "created") >= after &&
           parameter_matches(exchange, "template", sandbox, LABEL_TEMPLATE) &&
           metadata_matches(exchange_parameter(exchange, "metadata"), sandbox);
}

/* Sorts by age. As a page's token, it stays good when a client kills what it has listed. */
static char *position_of(GVariant *sandbox) {
    return g_strdup_printf("%012" G_GUINT64_FORMAT ".%s", dict_number(sandbox, "created"),
                           dict_string(sandbox, "name"));
}

static int positions_compare(const char *first, const char *second, int direction) {
    return direction > 0 ? strcmp(first, second) : strcmp(second, first);
}

static int age_compare(const void *a, const void *b, void *direction) {
    g_autofree char *first = position_of(*(GVariant *const *)a);
    g_autofree char *second = position_of(*(GVariant *const *)b);
    return positions_compare(first, second, GPOINTER_TO_INT(direction));
}

/* Leaves only the page that the query asks for. */
static bool page_cut(Exchange *exchange, GPtrArray *sandboxes, GError **error) {
    const char *limit_text = exchange_parameter(exchange, "limit");
    const char *token = exchange_parameter(exchange, "nextToken");
    int direction = str_equal(exchange_parameter(exchange, "order"), "asc") ? 1 : -1;
    guint64 limit = PAGE_SIZE;
    if (limit_text && (!text_to_number(limit_text, G_MAXINT32, &limit) || limit == 0))
        return error_set(error, ERROR_INVALID, "the limit must be a number above 0");
    for (unsigned i = sandboxes->len; token && *token && i-- > 0;) {
        g_autofree char *position = position_of(sandboxes->pdata[i]);
        if (positions_compare(position, token, direction) < 0)
            g_ptr_array_remove_index(sandboxes, i);
    }
    g_ptr_array_sort_with_data(sandboxes, age_compare, GINT_TO_POINTER(direction));
    if (sandboxes->len <= limit)
        return true;
    g_autofree char *next = position_of(sandboxes->pdata[limit]);
    exchange_set_header(exchange, "X-Next-Token", next);
    g_ptr_array_set_size(sandboxes, (int)limit);
    return true;
}

bool sandboxes_list(Exchange *exchange, GError **error) {
    const char *after_text = exchange_parameter(exchange, "startedAfter");
    g_autoptr(GDateTime) after = after_text ? g_date_time_new_from_iso8601(after_text, NULL) : NULL;
    if (after_text && !after)
        return error_set(error, ERROR_INVALID, "startedAfter must be a time such as 2027-01-31T14:00:00Z");
    g_autoptr(GPtrArray) sandboxes = boxes_list(LABEL_SANDBOX, true, error);
    if (!sandboxes)
        return false;
    for (unsigned i = sandboxes->len; i-- > 0;)
        if (!sandbox_matches(exchange, sandboxes->pdata[i], after ? g_date_time_to_unix(after) : 0))
            g_ptr_array_remove_index(sandboxes, i);
    if (!page_cut(exchange, sandboxes, error))
        return false;
    json_object *list = json_object_new_array();
    for (unsigned i = 0; i < sandboxes->len; i++)
        json_object_array_add(list, info_describe(exchange, sandboxes->pdata[i]));
    return exchange_reply_json(exchange, 200, list);
}

bool snapshots_list(Exchange *exchange, GError **error) {
    g_autoptr(GPtrArray) snapshots = boxes_list(LABEL_SNAPSHOT, false, error);
    if (!snapshots)
        return false;
    for (unsigned i = snapshots->len; i-- > 0;)
        if (!parameter_matches(exchange, "sandboxID", snapshots->pdata[i], LABEL_SOURCE) ||
            !parameter_matches(exchange, "name", snapshots->pdata[i], LABEL_ALIAS))
            g_ptr_array_remove_index(snapshots, i);
    if (!page_cut(exchange, snapshots, error))
        return false;
    json_object *list = json_object_new_array();
    for (unsigned i = 0; i < snapshots->len; i++)
        json_object_array_add(list, snapshot_describe(snapshots->pdata[i]));
    return exchange_reply_json(exchange, 200, list);
}
