/* `sandboxctl trash`: lists, restores and deletes what rm, discard and `run --review` have thrown away. */
#include "cli/verbs/trash.h"

#include "cli/verbs/verbs.h"
#include "common/base/quantity.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

GVariant *trash_entry_of(GVariant *sandbox) {
    GVariant *options = dict_new("id", value_text(dict_string(sandbox, "id")), NULL);
    g_autoptr(GVariant) list = manager_call("ListTrash", NULL, options, NULL, NULL);
    g_autoptr(GPtrArray) entries = dicts_unpack(list);
    return entries->len > 0 ? g_variant_ref(entries->pdata[0]) : NULL;
}

void trash_tell(const char *deed, GVariant *entry) {
    if (!dict_has(entry, "name")) {
        print_message("%s, for good: the trash is turned off, or space is short", deed);
        return;
    }
    guint64 expires = dict_number(entry, "expires");
    g_autofree char *until = expires == QUANTITY_NONE ? NULL : time_show(expires);
    print_message("%s; `sandboxctl trash restore %s` brings that back%s%s", deed, dict_string(entry, "name"),
                  until ? " until " : "", until ? until : "");
}

static int entries_print(bool json, GError **error) {
    g_autoptr(GVariant) list = manager_call("ListTrash", NULL, NULL, NULL, error);
    if (!list)
        return STATUS_FAILURE;
    if (json) {
        print_json(list);
        return EXIT_SUCCESS;
    }
    g_autoptr(GPtrArray) entries = dicts_unpack(list);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < entries->len; i++) {
        GVariant *entry = entries->pdata[i];
        g_autofree char *time = time_show(dict_number(entry, "time"));
        g_autofree char *size = size_format(dict_number(entry, "size"));
        dicts_add(rows, dict_with(entry, "time", value_text(time), "size", value_text(size), NULL));
    }
    print_table(rows, STRV("name", "id", "time", "size", "kind", "holds"));
    return EXIT_SUCCESS;
}

static int entry_restore(const char *name, const char *new_name, bool json, GError **error) {
    GVariant *options = dict_new("name", value_text(new_name), NULL);
    g_autoptr(GVariant) sandbox = manager_call("RestoreTrash", value_text(name), options, NULL, error);
    if (!sandbox)
        return STATUS_FAILURE;
    print_notices(sandbox);
    if (json)
        print_json(sandbox);
    else
        puts(dict_string(sandbox, "name"));
    return EXIT_SUCCESS;
}

static int entries_delete(const char *name, GError **error) {
    g_autoptr(GVariant) reply = manager_call("EmptyTrash", value_text(name ? name : ""), NULL, NULL, error);
    return reply ? EXIT_SUCCESS : STATUS_FAILURE;
}

int verb_trash(const Arguments *arguments, GError **error) {
    const char *const *words = list_strv(arguments->names);
    unsigned count = arguments->names->len;
    bool json = arguments_flag(arguments, OPTION_JSON);
    if (count == 0 || (count == 1 && str_equal(words[0], "list")))
        return entries_print(json, error);
    if (str_equal(words[0], "restore") && count >= 2)
        return entry_restore(words[1], words[2], json, error);
    if (str_equal(words[0], "empty") && count <= 2)
        return entries_delete(words[1], error);
    error_format(error, ERROR_INVALID,
                 "the usage is `sandboxctl trash`, `trash restore NAME [NEW]` or `trash empty [NAME]`");
    return STATUS_FAILURE;
}
