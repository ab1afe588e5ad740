#include "common/guest/etc.h"

#include "common/base/text.h"
#include "common/protocol/guest.h"
#include "common/protocol/layout.h"

#include <sys/utsname.h>

#define FILE_LIMIT ((size_t)4 << 20)
#define SUDO_LINK "/usr/local/bin/sudo"

static void file_put(const char *path, const char *text) {
    g_autoptr(GString) present = file_read(AT_FDCWD, path, FILE_LIMIT);
    g_autofree char *folder = g_path_get_dirname(path);
    if ((!present || !str_equal(present->str, text)) && g_mkdir_with_parents(folder, 0755) == 0)
        file_publish(path, text, strlen(text), NULL);
}

/* The line goes before any other with that ID, so that it gives the name. An image's own account of that name goes. */
static void account_add(const char *path, const char *name, guint64 id, const char *rest) {
    g_autoptr(GString) present = file_read(AT_FDCWD, path, FILE_LIMIT);
    g_auto(GStrv) lines = g_strsplit(present ? present->str : "", "\n", -1);
    g_autofree char *number = g_strdup_printf("%" G_GUINT64_FORMAT, id);
    g_autofree char *own = g_strdup_printf("%s:*:%s:%s\n", name, number, rest);
    g_autoptr(GString) text = g_string_new(NULL);
    bool added = false;
    if (!present && errno != ENOENT)
        return;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 4);
        bool named = str_equal(fields[0], name);
        bool numbered = g_strv_length(fields) == 4 && str_equal(fields[2], number);
        if (named && numbered && !added)
            return;
        if (numbered && !added)
            g_string_append(text, own);
        added |= numbered;
        if (**line && !named)
            g_string_append_printf(text, "%s\n", *line);
    }
    file_put(path, g_string_append(text, added ? "" : own)->str);
}

/* Packages and the user have their own versions of most of these. */
static void planned_put(const char *path, const char *text) {
    g_autoptr(GString) present = file_read(AT_FDCWD, path, FILE_LIMIT);
    if (str_equal(path, "/etc/ssh/ssh_config"))
        file_put("/etc/ssh/ssh_config.d/sandboxd.conf", text);
    else if (!present || strstr(path, "sandboxd") ||
             g_strv_contains(STRV("/etc/hosts", "/etc/resolv.conf", "/etc/machine-id", GIT_IGNORE_INSIDE,
                                  "/etc/gitattributes", GIT_SANDBOX_CONFIG),
                             path))
        file_put(path, text);
    else if (g_strv_contains(STRV("/etc/gitconfig", BASH_SETTINGS), path) && !strstr(present->str, text))
        file_put(path, g_string_append(g_string_append_c(present, '\n'), text)->str);
}

void etc_adapt(GVariant *plan, GVariant *user) {
    g_autoptr(GPtrArray) files = dict_children(plan, "files");
    g_auto(GStrv) env = dict_strings(plan, "plain-env");
    const char *shell = g_environ_getenv(env, "SHELL");
    g_autofree char *account = g_strdup_printf("%u::%s:%s", (unsigned)dict_number(user, "gid"),
                                               dict_string(user, "home"), shell ? shell : "/bin/sh");
    struct utsname system = {0};
    uname(&system);
    g_autofree char *hostname = g_strconcat(system.nodename, "\n", NULL);
    account_add("/etc/passwd", dict_string(user, "name"), dict_number(user, "uid"), account);
    account_add("/etc/group", dict_string(user, "name"), dict_number(user, "gid"), "");
    file_put("/etc/hostname", hostname);
    for (unsigned i = 0; i < files->len; i++)
        planned_put(dict_string(files->pdata[i], "path"), dict_string(files->pdata[i], "text"));
    /* It comes before the image's own on every PATH, and no package manager looks there. */
    g_autofree char *linked = g_file_read_link(SUDO_LINK, NULL);
    if (!str_equal(linked, GUEST_SUDO) && g_mkdir_with_parents("/usr/local/bin", 0755) == 0)
        (void)!symlink(GUEST_SUDO, SUDO_LINK);
}
