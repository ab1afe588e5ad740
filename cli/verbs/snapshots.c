/* The verbs that keep and copy sandboxes: snapshot, snapshots, restore, fork and template. */
#include "cli/job.h"
#include "cli/verbs/verbs.h"
#include "common/base/ini.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/isolation.h"
#include "common/protocol/layout.h"
#include "common/rules/rule-kinds.h"
#include "common/rules/verdict.h"

int verb_snapshot(const Arguments *arguments, GError **error) {
    const char *doomed = arguments_value(arguments, OPTION_DELETE);
    const char *label = arguments->names->len > 1 ? arguments->names->pdata[1] : NULL;
    bool memory = arguments_flag(arguments, OPTION_WITH_MEMORY);
    if (doomed && (label || memory))
        return error_set(error, ERROR_INVALID, "give %s or --delete, not both", label ? "a label" : "--memory");
    g_autoptr(GVariant) sandbox = sandbox_find(arguments_name(arguments), error);
    if (!sandbox || (!doomed && !job_restore(sandbox, error)))
        return STATUS_FAILURE;
    g_autoptr(GVariant) reply =
        doomed ? sandbox_call(sandbox, "RemoveSnapshot", value_text(doomed), NULL, NULL, error)
               : sandbox_call(sandbox, "Snapshot", NULL,
                              dict_new("label", value_text(label), "memory", value_flag(memory), NULL), NULL, error);
    if (!reply || doomed)
        return EXIT_SUCCESS;
    print_notices(reply);
    puts(dict_string(reply, "label"));
    return EXIT_SUCCESS;
}

int verb_snapshots(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(arguments_name(arguments), error);
    g_autoptr(GVariant) list = sandbox ? sandbox_call(sandbox, "ListSnapshots", NULL, NULL, NULL, error) : NULL;
    g_autoptr(GPtrArray) snapshots = dicts_unpack(list);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < snapshots->len; i++)
        dicts_add(rows,
                  dict_with(snapshots->pdata[i], "created",
                            g_variant_new_take_string(time_show(dict_number(snapshots->pdata[i], "created"))), NULL));
    if (list && arguments_flag(arguments, OPTION_JSON))
        print_json(list);
    else if (list)
        print_table(rows, STRV("label", "created", "workspace", "memory"));
    return EXIT_SUCCESS;
}

int verb_restore(const Arguments *arguments, GError **error) {
    const char *name = NULL;
    const char *label = NULL;
    g_autoptr(GVariant) sandbox =
        arguments_name_and(arguments, "a snapshot's label", &name, &label, error) ? sandbox_find(name, error) : NULL;
    if (!sandbox || !job_restore(sandbox, error))
        return STATUS_FAILURE;
    GVariant *options = dict_new("cold", value_flag(arguments_flag(arguments, OPTION_COLD)), NULL);
    g_autoptr(GVariant) kept = sandbox_call(sandbox, "RestoreSnapshot", value_text(label), options, NULL, error);
    if (!kept)
        return STATUS_FAILURE;
    g_autofree char *earlier = dict_has(kept, "earlier") ? g_strdup_printf(", and the one that had that label is '%s'",
                                                                           dict_string(kept, "earlier"))
                                                         : g_strdup("");
    print_message("what it had until now is the snapshot '%s'%s%s", dict_string(kept, "label"), earlier,
                  dict_flag(kept, "workspace") ? "" : "; the workspace is shared directly, so it did not go back");
    return EXIT_SUCCESS;
}

int verb_fork(const Arguments *arguments, GError **error) {
    const char *count = arguments_value(arguments, OPTION_COUNT);
    g_auto(GStrv) source = g_strsplit(arguments_name(arguments) ? arguments_name(arguments) : "", "@", 2);
    guint64 number = 0;
    if (!source[0] || !*source[0] || (count && !text_to_number(count, G_MAXUINT32, &number)))
        return error_set(error, ERROR_INVALID,
                         "the usage is `sandboxctl fork NAME[@LABEL] NEW`, or with --count and a number");
    g_autoptr(GVariant) sandbox = sandbox_find(source[0], error);
    if (!sandbox || (!source[1] && !job_restore(sandbox, error)))
        return STATUS_FAILURE;
    GVariant *options =
        dict_new("label", value_text(source[1]), "name", value_text(list_strv(arguments->names)[1]), "count",
                 count ? value_number(number) : NULL, "cold", value_flag(arguments_flag(arguments, OPTION_COLD)), NULL);
    g_autoptr(GVariant) reply = sandbox_call(sandbox, "Fork", NULL, options, NULL, error);
    g_autoptr(GVariant) list = reply ? g_variant_lookup_value(reply, "forks", NULL) : NULL;
    g_autoptr(GPtrArray) forks = dicts_unpack(list);
    print_notices(reply);
    if (list && arguments_flag(arguments, OPTION_JSON))
        print_json(list);
    for (unsigned i = 0; !arguments_flag(arguments, OPTION_JSON) && i < forks->len; i++)
        puts(dict_string(forks->pdata[i], "name"));
    return EXIT_SUCCESS;
}

static char *template_path(const char *name) {
    return g_strdup_printf("%s/sandboxd/templates/%s.conf", g_get_user_config_dir(), name);
}

/* Whether that file is one that `template save` wrote. */
static bool template_is_saved(const char *path, const char *name) {
    g_autoptr(GPtrArray) entries = ini_read(path, NULL);
    for (unsigned i = 0; entries && i < entries->len; i++)
        if (str_equal(((IniEntry *)entries->pdata[i])->key, "Home") &&
            str_equal(((IniEntry *)entries->pdata[i])->value, name))
            return true;
    return false;
}

/* The sandbox's template, with the rules that its owner added. The home has been set up already. */
static char *template_build(GVariant *sandbox, const char *name, GVariant *policy) {
    g_autoptr(GPtrArray) rules = dicts_unpack(policy);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "[Sandbox]\nDescription=Saved from the sandbox %s\nExtends=%s\nHome=%s\nImage=\nSetup=\n",
                    dict_string(sandbox, "name"), dict_string(sandbox, "template"), name);
    for (unsigned i = 0; i < rules->len; i++) {
        const char *kind = dict_string(rules->pdata[i], "kind");
        const char *origin = dict_string(rules->pdata[i], "origin");
        const char *note = dict_string(rules->pdata[i], "note");
        const char *value = note ? note : dict_string(rules->pdata[i], "value");
        /* Whoever chose them: what a VM has left in its home must not start on a weaker wall. */
        if (str_equal(kind, "isolation") && !str_equal(value, ISOLATION_NAMES[ISOLATION_NAMESPACES]))
            g_string_append_printf(text, "Isolation=%s\n", value);
        if (str_equal(kind, "containers"))
            g_string_append(text, "Containers=yes\n");
        g_autofree char *line =
            str_equal(kind, "network") ? g_strconcat("Network=", value, NULL) : rule_as_line(kind, value);
        /* As a template's rule, an approved request would narrow what a secret allows. */
        bool own = str_equal(origin, ORIGIN_COMMAND) || (str_equal(origin, ORIGIN_APPROVAL) && !strchr(value, ' '));
        if (line && own && !g_strv_contains(STRV("publish", "host-port"), kind) && (!note || note[0] == '@'))
            g_string_append_printf(text, "%s\n", line);
    }
    return g_string_free(text, false);
}

static bool template_save(const char *from, const char *name, GError **error) {
    g_autofree char *path = template_path(name);
    g_autofree char *folder = g_path_get_dirname(path);
    bool exists = access(path, F_OK) == 0;
    if (exists && !template_is_saved(path, name))
        return error_set(error, ERROR_CONFLICT, "%s exists, and was not made by `template save`: choose another name",
                         path);
    g_autoptr(GVariant) sandbox = sandbox_find(from, error);
    g_autoptr(GVariant) policy =
        sandbox && job_restore(sandbox, error) ? sandbox_call(sandbox, "ListPolicy", NULL, NULL, NULL, error) : NULL;
    g_autoptr(GVariant) saved = policy ? sandbox_call(sandbox, "SaveHome", value_text(name), NULL, NULL, error) : NULL;
    g_autofree char *text = saved ? template_build(sandbox, name, policy) : NULL;
    if (!saved ||
        (!exists && g_mkdir_with_parents(folder, 0755) < 0 && !error_errno(error, "cannot make %s", folder)) ||
        (!exists && !g_file_set_contents(path, text, -1, error)))
        return false;
    print_message(exists ? "saved the home again; %s is unchanged" : "saved the home, and wrote %s", path);
    return true;
}

static bool template_remove(const char *name, GError **error) {
    g_autofree char *path = template_path(name);
    g_autoptr(GVariant) reply = manager_call("RemoveHome", value_text(name), NULL, NULL, error);
    if (!reply)
        return false;
    if (!template_is_saved(path, name) || unlink(path) == 0)
        return true;
    return error_errno(error, "cannot delete %s", path);
}

int verb_template(const Arguments *arguments, GError **error) {
    const char *const *words = list_strv(arguments->names);
    unsigned count = arguments->names->len;
    bool saves = str_equal(words[0], "save") && count >= 2;
    if (!saves && !(str_equal(words[0], "rm") && count == 2))
        error_format(error, ERROR_INVALID,
                     "the usage is `sandboxctl template save [NAME] TEMPLATE` or `template rm TEMPLATE`; `templates` "
                     "lists them");
    else if (name_check("template", words[count - 1], error))
        (void)(saves ? template_save(count == 3 ? words[1] : NULL, words[count - 1], error)
                     : template_remove(words[1], error));
    return EXIT_SUCCESS;
}
