#include "cli/image/store.h"

#include "cli/image/pull.h"
#include "cli/image/scratch.h"
#include "cli/job.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/image.h"

bool store_check(const char *name, GError **error) {
    g_autoptr(GVariant) reply =
        manager_call("ImportImage", value_text(name), dict_new("dry-run", value_flag(true), NULL), NULL, error);
    daemon_disconnect();
    return reply != NULL;
}

static void import_draw(void) {
    g_autoptr(GVariant) list = manager_call("ListImports", NULL, NULL, NULL, NULL);
    g_autoptr(GPtrArray) imports = dicts_unpack(list);
    if (imports->len > 0)
        progress_draw(imports->pdata[0]);
}

/* Ctrl-C needs no handling here: the daemon cancels when our connection closes. */
GVariant *store_import(const char *name, const char *source, GError **error) {
    daemon_meanwhile = isatty(STDERR_FILENO) ? import_draw : NULL;
    GVariant *image =
        manager_call("ImportImage", value_text(name), dict_new("source", value_bytes(source), NULL), NULL, error);
    if (isatty(STDERR_FILENO))
        (void)fputs("\r\033[K", stderr);
    print_notices(image);
    return image;
}

GVariant *store_pull(const char *reference, GError **error) {
    g_autofree char *folder = store_check(reference, error) ? pull_fetch(reference, error) : NULL;
    if (!folder)
        return NULL;
    GVariant *image = store_import(reference, folder, error);
    scratch_remove_part(folder);
    return image;
}

GVariant *store_find(const char *reference) {
    g_autoptr(GVariant) list = manager_call("ListImages", NULL, NULL, NULL, NULL);
    g_autoptr(GPtrArray) images = dicts_unpack(list);
    g_autofree char *other = g_str_has_suffix(reference, ":latest") ? reference_repository(reference)
                                                                    : g_strconcat(reference, ":latest", NULL);
    const char *digest = image_name_digest(reference);
    GVariant *found = NULL;
    for (unsigned i = 0; i < images->len; i++) {
        GVariant *image = images->pdata[i];
        g_auto(GStrv) digests = dict_strings(image, "digests");
        if (str_equal(dict_string(image, "name"), reference))
            return g_variant_ref(image);
        if (digest ? g_strv_contains((const char *const *)digests, digest)
                   : str_equal(dict_string(image, "name"), other))
            found = image;
    }
    return found ? g_variant_ref(found) : NULL;
}

GVariant *store_obtain(const char *reference, GError **error) {
    GVariant *image = store_find(reference);
    if (image)
        return image;
    print_message("pulling %s", reference);
    return store_pull(reference, error);
}
