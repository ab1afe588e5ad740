/* The part of a plan that comes from an image. */
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "helpers/planner/registry.h"

/* The template's variables and ours win, and these belong to the user. */
#define PERSONAL STRV("HOME", "USER", "LOGNAME", "SHELL", "PATH")

void registry_add_apt(Planner *planner) {
    g_auto(GStrv) rules = dict_strings(planner->image, "apt");
    if (!rules[0])
        planner_notice(planner, "@apt allows nothing, since the sandbox has no image with apt sources");
    for (char **rule = rules; *rule; rule++)
        planner_add_rule(planner, "allow", *rule);
}

void image_add(Planner *planner) {
    g_auto(GStrv) env = dict_strings(planner->image, "env");
    const char *search = g_environ_getenv(env, "PATH");
    g_auto(GStrv) folders = g_strsplit(search ? search : "", ":", -1);
    g_auto(GStrv) defaults = g_strsplit(DEFAULT_PATH, ":", -1);
    for (char **assignment = env; *assignment; assignment++) {
        g_autofree char *name = g_strndup(*assignment, strcspn(*assignment, "="));
        if (!g_strv_contains(PERSONAL, name))
            registry_setenv(planner, name, g_environ_getenv(env, name));
    }
    for (char ***list = (char **[]){folders, defaults, NULL}; *list; list++)
        for (char **folder = *list; *folder; folder++)
            if (**folder == '/')
                list_add_unique(planner->search_path, *folder);
    g_autofree char *path = g_strjoinv(":", (char **)list_strv(planner->search_path));
    g_autofree char *quoted = g_shell_quote(path);
    /* An image's /etc/profile resets PATH in a login shell, which is how many agents run their commands. */
    g_autofree char *profile = g_strdup_printf("[ \"$HOME\" = /root ] || export PATH=%s\n", quoted);
    planner_add_file(planner, "/etc/profile.d/00-sandboxd.sh", profile);
    planner_add_file(planner, "/etc/apt/apt.conf.d/00sandboxd",
                     "Acquire::https::CAInfo \"" BUNDLE_INSIDE "\";\nAcquire::EnableSrvRecords \"false\";\n");
}
