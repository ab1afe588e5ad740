/* The verbs that list things: list and templates. */
#include "cli/verbs/verbs.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#include <pwd.h>

static GVariant *changes_show(GVariant *sandbox) {
    guint64 commits = dict_number(sandbox, "new-commits");
    if (!dict_has(sandbox, "verified"))
        return value_text("-");
    if (!dict_has(sandbox, "changes"))
        return value_text("?");
    return g_variant_new_take_string(
        g_strdup_printf("%" G_GUINT64_FORMAT "%s", dict_number(sandbox, "changes"), commits > 0 ? "+commits" : ""));
}

/* In one word, as the other cells are. */
static GVariant *verified_show(GVariant *sandbox) {
    const char *verified = dict_string(sandbox, "verified");
    bool passed = dict_flag(sandbox, "last-passed");
    if (str_equal(verified, "earlier"))
        return value_text(passed ? "passed-earlier" : "failed-earlier");
    if (str_equal(verified, "unknown"))
        return value_text(passed ? "passed?" : "failed?");
    return value_text(!verified || str_equal(verified, "never") ? "-" : verified);
}

static GVariant *owner_show(GVariant *sandbox) {
    const struct passwd *account = getpwuid((uid_t)dict_number(sandbox, "owner-uid"));
    g_autofree char *number = value_show(sandbox, "owner-uid");
    return value_text(account ? account->pw_name : number);
}

static GVariant *row_show(GVariant *sandbox) {
    const char *parent = dict_string(sandbox, "parent");
    const char *workspace = dict_string(sandbox, "workspace");
    return dict_with(sandbox, "workspace", workspace && *workspace ? NULL : value_text("-"), "mode",
                     value_text(dict_string(sandbox, "workspace-mode")), "parent", value_text(parent ? parent : "-"),
                     "changes", changes_show(sandbox), "verified", verified_show(sandbox), NULL);
}

/* With every detail of each. */
static GVariant *list_whole(GVariant *options, GError **error) {
    g_autoptr(GVariant) packed = manager_call("ListPacked", NULL, options, NULL, error);
    g_autoptr(GBytes) bytes = packed ? g_variant_get_data_as_bytes(packed) : NULL;
    return bytes ? g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE("aa{sv}"), bytes, true)) : NULL;
}

int verb_list(const Arguments *arguments, GError **error) {
    bool all = arguments_flag(arguments, OPTION_ALL);
    bool json = arguments_flag(arguments, OPTION_JSON);
    const char *const *keys = STRV("owner-uid", "name", "state", "template", "workspace-mode", "parent", "workspace");
    GVariant *options =
        dict_new("all", value_flag(all), "summarize", value_flag(true), "keys", json ? NULL : value_texts(keys + !all),
                 "label", value_texts(arguments_values(arguments, OPTION_WITH_LABEL)), NULL);
    g_autoptr(GVariant) list = json ? list_whole(options, error) : manager_call("List", NULL, options, NULL, error);
    if (!list)
        return STATUS_FAILURE;
    g_autoptr(GPtrArray) sandboxes = dicts_unpack(list);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < sandboxes->len; i++) {
        GVariant *sandbox = sandboxes->pdata[i];
        g_autoptr(GVariant) owned =
            all ? g_variant_ref_sink(dict_with(sandbox, "owner", owner_show(sandbox), NULL)) : g_variant_ref(sandbox);
        g_ptr_array_add(rows, json ? g_steal_pointer(&owned) : g_variant_ref_sink(row_show(owned)));
    }
    g_autoptr(GVariant) shown = g_variant_ref_sink(dicts_pack(rows));
    print_list(shown, json,
               STRV("owner", "name", "state", "template", "mode", "parent", "changes", "verified", "workspace") + !all);
    return EXIT_SUCCESS;
}

int verb_templates(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) list =
        manager_call("ListTemplates", NULL, dict_new("caller-env", value_environment(), NULL), NULL, error);
    g_autoptr(GPtrArray) templates = dicts_unpack(list);
    bool json = arguments_flag(arguments, OPTION_JSON);
    print_list(list, json, STRV("name", "description"));
    for (unsigned i = 0; !json && i < templates->len; i++)
        if (dict_has(templates->pdata[i], "error"))
            print_message("%s", dict_string(templates->pdata[i], "error"));
    return EXIT_SUCCESS;
}
