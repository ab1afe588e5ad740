#include "cli/verbs/project.h"

#include "cli/verbs/verbs.h"
#include "common/base/ini.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"
#include "common/rules/rule.h"

#include <sys/stat.h>

static GVariant *project_call(const char *method, const char *workspace, const char *hash, bool revoke,
                              GError **error) {
    GVariant *options =
        dict_new("workspace", value_bytes(workspace), "directory", value_directory(), "caller-env", value_environment(),
                 "hash", value_text(hash), "revoke", revoke ? value_flag(true) : NULL, NULL);
    return manager_call(method, NULL, options, NULL, error);
}

static void project_print(GVariant *project) {
    g_auto(GStrv) lines = dict_strings(project, "lines");
    g_auto(GStrv) widens = dict_strings(project, "widens");
    g_autofree char *path = value_show(project, "path");
    printf("%s\n\n", path);
    for (unsigned i = 0; lines[i] && (*lines[i] || lines[i + 1]); i++) {
        g_autofree char *shown = text_escape(g_strdelimit(lines[i], "\t", ' '));
        g_autofree char *suffix = g_strdup_printf(" line %u", i + 1);
        bool marked = false;
        for (char **entry = widens; *entry; entry++)
            marked = marked || g_str_has_suffix(*entry, suffix);
        printf("%c %3u  %s\n", marked ? '!' : ' ', i + 1, shown);
    }
    g_auto(GStrv) earlier = dict_strings(project, "trusted-lines");
    g_auto(GStrv) present = dict_strings(project, "lines");
    for (char **line = earlier; *line; line++) {
        g_autofree char *shown = text_escape(*line);
        if (**line && !g_strv_contains((const char *const *)present, *line))
            printf("- gone  %s\n", shown);
    }
    /* Blank lines and comments could have pushed them off the screen. */
    g_autofree char *summary = value_show(project, "widens");
    printf("\n%s%s\n",
           widens[0] ? "The lines marked ! need your trust: "
                     : "Trusting it lets its values replace those of your template, and of any earlier version.",
           summary);
}

int verb_trust(const Arguments *arguments, GError **error) {
    const char *given = arguments_name(arguments);
    bool revoke = arguments_flag(arguments, OPTION_REVOKE);
    g_autofree char *workspace = !given                                  ? NULL
                                 : g_str_has_suffix(given, PROJECT_FILE) ? g_path_get_dirname(given)
                                                                         : g_strdup(given);
    g_autoptr(GVariant) project =
        project_call(revoke ? "TrustProject" : "ReviewProject", workspace, NULL, revoke, error);
    if (!project || revoke)
        return EXIT_SUCCESS;
    project_print(project);
    if (dict_flag(project, "trusted")) {
        puts("You trust it already.");
        return EXIT_SUCCESS;
    }
    if (isatty(STDIN_FILENO) && !arguments_flag(arguments, OPTION_YES) && !person_agrees("Trust it?"))
        return EXIT_FAILURE;
    g_autoptr(GVariant) reply = project_call("TrustProject", workspace, dict_string(project, "hash"), false, error);
    if (reply)
        puts("Trusted. It takes effect with the next `sandboxctl start`.");
    return EXIT_SUCCESS;
}

static bool text_has_word(GPtrArray *entries, const char *key, const char *word) {
    bool found = false;
    for (unsigned i = 0; i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        g_autoptr(GPtrArray) words = str_equal(entry->key, key) ? ini_words(entry->value, NULL) : NULL;
        found = words ? words->len > 0 && (found || list_has(words, word)) : found;
    }
    return found;
}

/* What to append, in the file's own line ends. */
static GString *addition_build(const GString *text, const char *path, const char *key, const char *const *rules,
                               GError **error) {
    g_auto(GStrv) lines = ini_split_lines(text, path, error);
    g_autoptr(GPtrArray) entries = lines ? ini_parse(lines, path, error) : NULL;
    g_autofree char *kind = g_ascii_strdown(key, -1);
    const char *end = strstr(text->str, "\r\n") ? "\r\n" : "\n";
    if (!entries ||
        (strlen(text->str) < text->len && !error_set(error, ERROR_INVALID, "save " PROJECT_FILE " as UTF-8 first")))
        return NULL;
    GString *addition = g_string_new(NULL);
    for (; *rules; rules++) {
        g_autofree char *rule = rule_settle(kind, *rules, NULL);
        g_autofree char *line = rule && !text_has_word(entries, key, rule) ? rule_as_line(kind, rule) : NULL;
        if (line)
            g_string_append_printf(addition, "%s%s", line, end);
    }
    g_autofree char *trimmed = g_strchomp(g_strdup(text->str));
    if (addition->len > 0 && entries->len == 0)
        g_string_prepend(g_string_prepend(addition, end), "[Sandbox]");
    /* An empty line ends one that is continued. */
    if (addition->len > 0 && g_str_has_suffix(trimmed, "\\"))
        g_string_prepend(addition, end);
    if (addition->len > 0 && text->len > 0 && !g_str_has_suffix(text->str, "\n"))
        g_string_prepend(addition, end);
    return addition;
}

/* The sandbox can change the file at any time, so what is trusted is the hash of what we read and added. */
bool project_save(GVariant *sandbox, const char *key, const char *const *rules, GError **error) {
    const char *workspace = dict_string(sandbox, "workspace");
    g_autofree char *path = g_build_filename(workspace, PROJECT_FILE, NULL);
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    struct stat st;
    if (fd < 0 ? errno == ELOOP : fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return error_set(error, ERROR_INVALID, "%s is a link, or not a regular file: add the rule by hand", path);
    g_autoptr(GString) text = fd < 0 ? NULL : fd_read_all(fd, INI_LIMIT);
    if (!text)
        return error_errno(error, "cannot open %s", path);
    g_autofree char *old_hash = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)text->str, text->len);
    /* A file that the sandbox has emptied or deleted is not a new one: trusting it would lift its restrictions. */
    g_autoptr(GVariant) before = project_call("ReviewProject", workspace, NULL, false, NULL);
    bool is_new = text->len == 0 && before && !dict_has(before, "trusted-hash") && !dict_has(sandbox, "project");
    bool vouched = is_new || str_equal(old_hash, dict_string(before, "trusted-hash"));
    g_autoptr(GString) addition = addition_build(text, path, key, rules, error);
    if (!addition || (!fd_write_all(fd, addition->str, addition->len) && !error_errno(error, "cannot write %s", path)))
        return false;
    g_string_append(text, addition->str);
    g_autofree char *hash = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)text->str, text->len);
    g_autoptr(GVariant) reply = vouched ? project_call("TrustProject", workspace, hash, false, NULL) : NULL;
    if (!reply)
        print_message("saved, but " PROJECT_FILE
                      " has other changes that you have not trusted: review it with `sandboxctl trust`");
    return true;
}
