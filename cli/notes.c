#include "cli/notes.h"

#include "cli/print.h"
#include "common/rule.h"
#include "common/settings.h"
#include "common/text.h"

enum {
    WORD_VERDICT,
    WORD_HOST,
    WORD_PORT,
    WORD_REASON,
    WORD_RULE,
    WORDS
};

static const char *const explanations[][2] = {
    {"unlisted", "no rule allows it"},
    {"private", "it leads to this machine or a private network, which needs a rule for that address"},
    {"protocol", "only TCP can leave a sandbox"},
    {"name-mismatch", "the connection asked for a host other than the one that it dialled"},
    {"too-many-names", "the sandbox has looked up too many names; stop it and start it again"},
    {"unresolved", "it is allowed, but this machine cannot look it up"},
    {"unreachable", "it is allowed, but it does not answer"},
};

static void note_print(char **words, GString *options) {
    const char *why = words[WORD_REASON];
    guint64 port = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(explanations); i++)
        if (str_equal(words[WORD_REASON], explanations[i][0]))
            why = explanations[i][1];
    text_to_number(words[WORD_PORT], G_MAXUINT16, &port);
    g_autofree char *target = host_with_port(words[WORD_HOST], (guint16)port);
    g_autofree char *rule = text_command(STRV(words[WORD_RULE]));
    g_autofree char *option = g_strconcat(" --allow ", rule, " ", NULL);
    print_message("%s %s: %s", str_equal(words[WORD_VERDICT], "denied") ? "blocked" : "could not reach", target, why);
    if (!str_equal(words[WORD_RULE], "-") && !strstr(options->str, option))
        g_string_append(options, option + 1);
}

void note_print_now(const char *line, bool raw) {
    g_auto(GStrv) words = g_strsplit(line, " ", 4);
    guint64 number = 0;
    if (g_strv_length(words) < 3 || !text_to_number(words[2], G_MAXUINT64, &number))
        return;
    g_autofree char *amount = setting_format(str_equal(words[1], "tasks") ? SETTING_TASKS : SETTING_MEMORY, number);
    if (str_equal(words[0], "cut"))
        print_message("%s of earlier output on %s was cut: only the latest 1M is kept", amount, words[1]);
    else if (str_equal(words[1], "memory"))
        print_message("a process was killed at the sandbox's memory limit of %s; --memory raises it", amount);
    else if (str_equal(words[1], "shared-memory"))
        print_message(
            "a process was killed at the memory limit of all sandboxes together (sandbox.slice), or of the machine");
    else if (str_equal(words[1], "tasks"))
        print_message("a process or thread was refused at the sandbox's limit of %s tasks; --tasks raises it", amount);
    else if (str_equal(words[1], "disk"))
        print_message("the sandbox is paused: it stores more than its disk limit of %s. Raise that with `sandboxctl "
                      "set --disk`, or delete files, and resume",
                      amount);
    if (raw)
        (void)fputc('\r', stderr);
}

void notes_print(GPtrArray *notes, GVariant *sandbox, guint64 process) {
    g_autoptr(GString) options = g_string_new(" ");
    for (const char *const *note = list_strv(notes); *note; note++) {
        g_auto(GStrv) words = g_strsplit(*note, " ", -1);
        if (g_strv_length(words) >= WORDS && g_strv_contains(STRV("denied", "failed"), words[WORD_VERDICT]))
            note_print(words, options);
        else if (str_equal(*note, "more"))
            print_message("more was blocked; `sandboxctl log %s` has it all", dict_string(sandbox, "name"));
        else if (g_str_has_prefix(*note, "limit "))
            note_print_now(*note, false);
        else if (str_equal(*note, "detached"))
            print_message("detached; `sandboxctl attach %s %" G_GUINT64_FORMAT "` returns to it",
                          dict_string(sandbox, "name"), process);
        else if (str_equal(*note, "timeout"))
            print_message("the command timed out");
    }
    if (options->len > 1 && dict_flag(sandbox, "ephemeral"))
        print_message("to allow that, run again with%s", g_strchomp(options->str));
    else if (options->len > 1)
        print_message("to allow that, make a sandbox with%s(rules are fixed at creation: `sandboxctl rm %s` first, or "
                      "use a new name)",
                      options->str, dict_string(sandbox, "name"));
}
