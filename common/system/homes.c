#include "common/system/homes.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "common/system/credentials.h"
#include "common/system/mount-table.h"

#include <pwd.h>

#define FIRST_PERSON 1000
#define NOBODY 65534

static void aliases_add(GPtrArray *found, GPtrArray *table, const char *path, GPtrArray *parts) {
    g_autofree char *real = realpath(path, NULL);
    g_autoptr(GPtrArray) aliases = mount_table_aliases(table, real ? real : path, parts);
    for (const char *const *alias = list_strv(aliases); *alias; alias++)
        list_add_unique(found, *alias);
}

/* A service's home is often where it is installed. */
static bool account_is_persons(const struct passwd *account) {
    return account->pw_uid >= FIRST_PERSON && account->pw_uid != NOBODY && path_is_clean(account->pw_dir) &&
           !str_equal(account->pw_dir, "/") && !g_strv_contains(LAYOUT_SYSTEM, account->pw_dir) &&
           !g_str_has_suffix(account->pw_shell, "nologin") && !g_str_has_suffix(account->pw_shell, "false");
}

/* Only the local file, since listing a company's directory can take minutes. */
static void people_add(GPtrArray *found, GPtrArray *table) {
    FILE *accounts = fopen("/etc/passwd", "re");
    for (const struct passwd *account; accounts && (account = fgetpwent(accounts));)
        if (account_is_persons(account) && !path_within(account->pw_dir, "/home"))
            aliases_add(found, table, account->pw_dir, NULL);
    if (accounts)
        (void)fclose(accounts);
}

Homes homes_find(GPtrArray *table, const char *home) {
    Homes homes = {list_new(), list_new()};
    for (const char *const *path = STRV(home, "/home", "/root"); *path; path++)
        aliases_add(homes.homes, table, *path, NULL);
    people_add(homes.homes, table);
    for (const char *const *place = credential_places(); *place; place++) {
        g_autofree char *path = g_build_filename(home, *place, NULL);
        aliases_add(homes.places, table, path, homes.places);
    }
    return homes;
}

void homes_clear(Homes *homes) {
    g_ptr_array_unref(homes->homes);
    g_ptr_array_unref(homes->places);
}

const char *homes_exposed(const Homes *homes, const char *path) {
    for (const char *const *home = list_strv(homes->homes); *home; home++)
        if (path_within(*home, path))
            return *home;
    for (const char *const *place = list_strv(homes->places); *place; place++)
        if (path_within(*place, path) || path_within(path, *place))
            return *place;
    return NULL;
}
