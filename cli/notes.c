#include "cli/notes.h"

#include "cli/print.h"
#include "common/rule.h"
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

void notes_print(GPtrArray *notes, GVariant *sandbox) {
    g_autoptr(GString) options = g_string_new(" ");
    for (const char *const *note = list_strv(notes); *note; note++) {
        g_auto(GStrv) words = g_strsplit(*note, " ", -1);
        if (g_strv_length(words) >= WORDS && g_strv_contains(STRV("denied", "failed"), words[WORD_VERDICT]))
            note_print(words, options);
        else if (str_equal(*note, "more"))
            print_message("more was blocked; `sandboxctl log %s` has it all", dict_string(sandbox, "name"));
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
