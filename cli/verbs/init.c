/* The verb init: proposes a defaults.conf from the user's shell, editor and agents. */
#include "cli/agent/host.h"
#include "cli/agent/program.h"
#include "cli/verbs/verbs.h"
#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"
#include "common/system/credentials.h"

#include <pwd.h>

#define PROPOSED_LIMIT 64
/* A line that reads another file of the home, also after a test for it. */
#define SOURCING "(?:^|[\\s;&])(?:source|\\.)\\s+[\"']?(?:~|\\$HOME|\\$\\{HOME\\})[\"']?(/[\\w./+-]+)"

static char *program_name(const char *command) {
    g_autofree char *first = g_strndup(command ? command : "", command ? strcspn(command, " ") : 0);
    return g_path_get_basename(first);
}

static void path_propose(GPtrArray *paths, const char *given) {
    g_autofree char *path = host_expand(given);
    if (access(path, F_OK) == 0 && paths->len < PROPOSED_LIMIT && !path_within_any(given, list_strv(paths)))
        list_add(paths, given);
}

/* Those that agent-hints.conf has for that program. */
static void known_propose(GPtrArray *paths, const char *program) {
    g_autoptr(GPtrArray) hints = host_hints("Dotfiles");
    for (const char *const *pair = list_strv(hints); *pair; pair += 2)
        if (str_equal(pair[0], program))
            path_propose(paths, pair[1]);
}

/* The list grows as it is read, so what those files read is found too. */
static void sourced_propose(GPtrArray *paths) {
    g_autoptr(GRegex) sourcing = g_regex_new(SOURCING, G_REGEX_RAW, 0, NULL);
    for (unsigned i = 0; i < paths->len; i++) {
        g_autofree char *path = host_expand(paths->pdata[i]);
        g_auto(GStrv) lines = ini_read_lines(path, NULL);
        for (char **line = lines; line && *line; line++) {
            g_autoptr(GMatchInfo) match = NULL;
            if (*g_strchug(*line) == '#' || !g_regex_match(sourcing, *line, 0, &match))
                continue;
            g_autofree char *rest = g_match_info_fetch(match, 1);
            g_autofree char *sourced = g_strconcat("~", rest, NULL);
            if (path_is_clean(rest) && !name_suggests_credential(rest))
                path_propose(paths, sourced);
        }
    }
}

static void lines_add(GPtrArray *lines, const char *title, GPtrArray *paths) {
    for (const char *const *path = list_strv(paths); *path; path++)
        g_ptr_array_add(lines, g_strconcat("Copy=", *path, NULL));
    if (paths->len > 0)
        print_message("found the settings of %s", title);
}

static void shell_propose(GPtrArray *lines) {
    const struct passwd *account = getpwuid(getuid());
    g_autofree char *shell = program_name(account ? account->pw_shell : getenv("SHELL"));
    g_autoptr(GPtrArray) paths = list_new();
    g_autoptr(GPtrArray) tools = list_new();
    known_propose(paths, shell);
    /* An image has bash, whatever the user's shell is. */
    known_propose(paths, "bash");
    sourced_propose(paths);
    lines_add(lines, "your shell", paths);
    known_propose(tools, "any");
    lines_add(lines, "your terminal's tools", tools);
}

/* One with a window can't open in a sandbox, and has no entry. */
static void editor_propose(GPtrArray *lines) {
    g_autoptr(GPtrArray) hints = host_hints("Dotfiles");
    g_autoptr(GPtrArray) paths = list_new();
    for (const char *const *variable = STRV("VISUAL", "EDITOR"); *variable; variable++) {
        g_autofree char *editor = program_name(getenv(*variable));
        if (!list_has(hints, editor) || !text_is_name(editor))
            continue;
        g_ptr_array_add(lines, g_strconcat("Environment=EDITOR=", editor, NULL));
        known_propose(paths, editor);
        lines_add(lines, editor, paths);
        return;
    }
    for (const char *const *editor = STRV("vim", "nvim", "nano"); *editor; editor++)
        known_propose(paths, *editor);
    lines_add(lines, "an editor", paths);
}

static void agents_tell(void) {
    g_autoptr(GPtrArray) names = agents_list();
    g_autoptr(GPtrArray) none = list_new();
    for (const char *const *name = list_strv(names); *name; name++) {
        g_auto(Agent) agent = {0};
        if (agent_load(&agent, *name, none, NULL) && program_is_installed(&agent))
            print_message("found %s, which needs no line: `sandboxctl agent %s` brings its settings and MCP servers",
                          agent_title(&agent), *name);
    }
}

/* Takes the lines out that the file has already. */
static bool present_remove(GPtrArray *lines, const GString *text, const char *path, GError **error) {
    g_auto(GStrv) present = ini_split_lines(text, path, error);
    g_autoptr(GPtrArray) entries = present ? ini_parse(present, path, error) : NULL;
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        g_autoptr(GPtrArray) words = entry->key ? ini_words(entry->value, NULL) : NULL;
        for (unsigned j = 0; words && j < words->len; j++) {
            g_autofree char *line = g_strconcat(entry->key, "=", words->pdata[j], NULL);
            bool is_editor = g_str_has_prefix(line, "Environment=EDITOR=");
            for (unsigned k = lines->len; k-- > 0;)
                if (str_equal(lines->pdata[k], line) ||
                    (is_editor && g_str_has_prefix(lines->pdata[k], "Environment=")))
                    g_ptr_array_remove_index(lines, k);
        }
    }
    if (entries && strlen(text->str) < text->len)
        return error_set(error, ERROR_INVALID, "save %s as UTF-8 first", path);
    return entries != NULL;
}

/* It may be a link into the user's dotfiles. */
static bool text_append(const char *path, const char *text, GError **error) {
    g_autofree char *folder = g_path_get_dirname(path);
    auto_fd int file =
        g_mkdir_with_parents(folder, 0700) < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0 || !fd_write_all(file, text, strlen(text)))
        return error_errno(error, "cannot write %s", path);
    return true;
}

int verb_init(const Arguments *arguments, GError **error) {
    g_autofree char *path = host_settings_path(DEFAULTS_FILE);
    bool exists = access(path, F_OK) == 0;
    g_autoptr(GString) present = exists ? ini_read_bytes(path, error) : g_string_new(NULL);
    g_autoptr(GPtrArray) lines = list_new();
    shell_propose(lines);
    editor_propose(lines);
    agents_tell();
    if (!present || !present_remove(lines, present, path, error))
        return STATUS_FAILURE;
    if (lines->len == 0) {
        print_message("there is nothing to add to %s", path);
        return EXIT_SUCCESS;
    }
    g_autofree char *joined = g_strjoinv("\n", (char **)list_strv(lines));
    g_autofree char *text = g_strconcat(present->len > 0 ? "\n\n" : "", "[Sandbox]\n", joined, "\n", NULL);
    g_autofree char *question = g_strdup_printf("%s %s?", exists ? "Add that to" : "Write that as", path);
    printf("%s", text + strspn(text, "\n"));
    if (!arguments_flag(arguments, OPTION_YES) && !person_agrees(question))
        return EXIT_FAILURE;
    if (text_append(path, text, error))
        print_message("each `sandboxctl start` now brings those files, without the credentials in them");
    return EXIT_SUCCESS;
}
