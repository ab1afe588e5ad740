#include "common/system/account.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"

#include <grp.h>
#include <pwd.h>

#define GROUPS_LIMIT 4096
#define NOBODY 65534

static GArray *groups_of(GVariant *request, const struct passwd *account) {
    GArray *groups = g_array_new(false, true, sizeof(gid_t));
    g_autoptr(GVariant) given = g_variant_lookup_value(request, "groups", G_VARIANT_TYPE("au"));
    if (given) {
        gsize count = 0;
        const gid_t *ids = g_variant_get_fixed_array(given, &count, sizeof(gid_t));
        return g_array_append_vals(groups, ids, (guint)count);
    }
    int count = GROUPS_LIMIT;
    g_array_set_size(groups, GROUPS_LIMIT);
    getgrouplist(account->pw_name, account->pw_gid, &g_array_index(groups, gid_t, 0), &count);
    return g_array_set_size(groups, (guint)MIN(count, GROUPS_LIMIT));
}

/* A service account's home is often / or a system folder, where the private home can't be mounted. */
static char *home_of(const struct passwd *account) {
    g_autofree char *real = realpath(account->pw_dir, NULL);
    const char *home = real ? real : account->pw_dir;
    if (path_is_clean(home) && !str_equal(home, "/") && !path_within_any(home, LAYOUT_KERNEL) &&
        (real ? !g_strv_contains(LAYOUT_SYSTEM, home) && !str_equal(home, "/usr/bin") && !str_equal(home, "/usr/sbin")
              : !path_within_any(home, LAYOUT_SYSTEM)))
        return g_strdup(home);
    return g_strdup_printf("/home/%u", account->pw_uid);
}

GVariant *account_lookup(GVariant *request, GError **error) {
    g_autoptr(GVariant) number = dict_lookup(request, "uid", "t");
    if (!number) {
        error_format(error, ERROR_DENIED, "the request names no user");
        return NULL;
    }
    uid_t uid = (uid_t)g_variant_get_uint64(number);
    const struct passwd *account = getpwuid(uid);
    g_autoptr(GArray) groups = account ? groups_of(request, account) : NULL;
    if (!groups || groups->len == 0) {
        error_format(error, ERROR_DENIED, "user %u is not in the user database", uid);
        return NULL;
    }
    /* The bus doesn't say which group is the primary one, and a caller must not gain one that it lacks. */
    gid_t gid = g_array_index(groups, gid_t, 0);
    for (unsigned i = 0; i < groups->len; i++)
        if (g_array_index(groups, gid_t, i) == account->pw_gid)
            gid = account->pw_gid;
    g_autofree char *home = home_of(account);
    return g_variant_ref_sink(dict_new(
        "uid", value_number(uid), "gid", value_number(gid), "groups",
        g_variant_new_fixed_array(G_VARIANT_TYPE_UINT32, groups->data, groups->len, sizeof(gid_t)), "name",
        value_text(account->pw_name), "home", value_bytes(home), "shell", value_bytes(account->pw_shell), NULL));
}

GVariant *account_given(GVariant *request, GError **error) {
    GVariant *user = dict_lookup(request, "user", "a{sv}");
    if (!user)
        error_format(error, ERROR_DENIED, "the request names no user");
    return user;
}

GVariant *account_refresh(GVariant *request, GError **error) {
    g_autoptr(GVariant) given = account_given(request, error);
    if (!given)
        return NULL;
    g_autoptr(GVariant) now = account_lookup(request, error);
    if (!now)
        return NULL;
    g_autoptr(GVariant) groups = dict_lookup(now, "groups", "au");
    return g_variant_ref_sink(dict_with(given, "groups", groups, "gid", value_number(dict_number(now, "gid")), NULL));
}

char *account_passwd(GVariant *user) {
    unsigned uid = (unsigned)dict_number(user, "uid");
    return g_strdup_printf("%s%s:x:%u:%u::%s:%s\n%s", uid == 0 ? "" : "root:x:0:0::/root:/bin/sh\n",
                           dict_string(user, "name"), uid, (unsigned)dict_number(user, "gid"),
                           dict_string(user, "home"), dict_string(user, "shell"),
                           uid == NOBODY ? "" : "nobody:x:65534:65534::/:/bin/false\n");
}

char *account_group(GVariant *user) {
    g_autoptr(GVariant) list = g_variant_lookup_value(user, "groups", G_VARIANT_TYPE("au"));
    gsize count = 0;
    const gid_t *groups = g_variant_get_fixed_array(list, &count, sizeof(gid_t));
    GString *text = g_string_new("root:x:0:\nnogroup:x:65534:\n");
    for (gsize i = 0; i < count; i++) {
        const struct group *group = groups[i] == 0 || groups[i] == NOBODY ? NULL : getgrgid(groups[i]);
        if (group)
            g_string_append_printf(text, "%s:x:%u:%s\n", group->gr_name, groups[i], dict_string(user, "name"));
    }
    return g_string_free(text, false);
}
