#include "cli/notes.h"

#include "common/base/text.h"
#include "common/client/print.h"
#include "common/protocol/settings.h"
#include "common/rules/verdict.h"

enum {
    WORD_VERDICT,
    WORD_HOST,
    WORD_PORT,
    WORD_REASON,
    WORD_RULE,
    WORDS
};

static void note_print(char **words, GPtrArray *missing) {
    const char *why = reason_explain(words[WORD_REASON]) ? reason_explain(words[WORD_REASON]) : words[WORD_REASON];
    guint64 port = 0;
    text_to_number(words[WORD_PORT], G_MAXUINT16, &port);
    g_autofree char *target = host_with_port(words[WORD_HOST], (guint16)port);
    print_message("%s %s: %s", str_equal(words[WORD_VERDICT], "denied") ? "blocked" : "could not reach", target, why);
    if (!str_equal(words[WORD_RULE], "-") && !list_has(missing, words[WORD_RULE]))
        list_add(missing, words[WORD_RULE]);
}

void note_print_now(const char *line, bool raw) {
    g_auto(GStrv) words = g_strsplit(line, " ", 4);
    guint64 number = 0;
    /* On a raw terminal it would land in the middle of a full-screen program. */
    if (g_strv_length(words) >= 3 && str_equal(words[0], "waiting") && !raw)
        print_message("%s is waiting for your answer: `sandboxctl approve %s`, or reject",
                      line + strlen(words[0]) + strlen(words[1]) + 2, words[1]);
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
    else if (str_equal(words[1], "user-disk"))
        print_message(
            "the sandbox is paused: your sandboxes and volumes store more than the %s that the administrator allows. "
            "Delete files or sandboxes, and resume",
            amount);
    if (raw)
        (void)fputc('\r', stderr);
}

/* Each takes what follows the line's first word. */
static void hidden_print(const char *path, GVariant *sandbox) {
    g_autofree char *pattern =
        g_strconcat("!", path[0] == '/' ? strrchr(path, '/') + 1 : "/", path[0] == '/' ? "" : path, NULL);
    g_autofree char *option = text_command(STRV("--hide", pattern));
    if (dict_flag(sandbox, "ephemeral"))
        print_message("%s is hidden from the sandbox; to show it, run again with %s", path, option);
    else
        print_message("%s is hidden from the sandbox; to show it, run `sandboxctl set %s %s`", path,
                      dict_string(sandbox, "name"), option);
}

static void screened_print(const char *path, GVariant *sandbox) {
    g_autofree char *option = text_command(STRV("--read-only", path));
    g_autofree char *command = text_command(STRV("mount", dict_string(sandbox, "name"), "--read-only", path));
    if (dict_flag(sandbox, "ephemeral"))
        print_message("%s is private or may hold a credential, so it is not shared; to share it, run again with %s",
                      path, option);
    else
        print_message("%s is private or may hold a credential, so it is not shared; to share it, run `sandboxctl %s`",
                      path, command);
}

static void foreign_abi_print(const char *program, GVariant *sandbox) {
    print_message("%s was killed for making a system call of another ABI, as 32-bit programs do; to allow those, %s "
                  "with --allow-32-bit",
                  program, dict_flag(sandbox, "ephemeral") ? "run again" : "run `sandboxctl set`");
}

static void risky_print(const char *rest, GVariant *sandbox) {
    g_auto(GStrv) words = g_strsplit(rest, " ", 2);
    if (g_strv_length(words) == 2 && str_equal(words[0], "more"))
        print_message("%s more risky files have changed; `sandboxctl diff %s` lists them", words[1],
                      dict_string(sandbox, "name"));
    else if (g_strv_length(words) == 2)
        print_message("risky file %s: %s", words[0], words[1]);
}

void notes_print(GPtrArray *notes, GVariant *sandbox, guint64 process) {
    g_autoptr(GPtrArray) missing = list_new();
    for (const char *const *note = list_strv(notes); *note; note++) {
        g_auto(GStrv) words = g_strsplit(*note, " ", WORDS);
        if (g_strv_length(words) >= WORDS && g_strv_contains(STRV("denied", "failed"), words[WORD_VERDICT]))
            note_print(words, missing);
        else if (g_str_has_prefix(*note, "hidden "))
            hidden_print(*note + strlen("hidden "), sandbox);
        else if (g_str_has_prefix(*note, "screened "))
            screened_print(*note + strlen("screened "), sandbox);
        else if (g_str_has_prefix(*note, "foreign-abi "))
            foreign_abi_print(*note + strlen("foreign-abi "), sandbox);
        else if (g_str_has_prefix(*note, "stale "))
            print_message("git inside moved to another version of %s, which is read-only there and is as it "
                          "was, so a commit may revert that change; your `git diff` shows all such files, and `git "
                          "restore` updates them",
                          *note + strlen("stale "));
        else if (g_str_has_prefix(*note, "unshared "))
            print_message("the worktree %s lies outside the shared folders: its commits reach you, but its files go "
                          "with the sandbox",
                          *note + strlen("unshared "));
        else if (g_str_has_prefix(*note, "risky "))
            risky_print(*note + strlen("risky "), sandbox);
        else if (str_equal(*note, "unrecorded"))
            print_message("a program was killed as it started, since it could not be recorded while sandboxd was "
                          "stopped or busy; run it again");
        else if (str_equal(*note, "more"))
            print_message("more was blocked; `sandboxctl log %s` has it all", dict_string(sandbox, "name"));
        else if (g_str_has_prefix(*note, "limit "))
            note_print_now(*note, false);
        else if (str_equal(*note, "detached"))
            print_message("detached; `sandboxctl attach %s %" G_GUINT64_FORMAT "` returns to it",
                          dict_string(sandbox, "name"), process);
        else if (str_equal(*note, "suspended"))
            print_message("the sandbox was suspended; `sandboxctl attach %s %" G_GUINT64_FORMAT
                          "` lets the command go on",
                          dict_string(sandbox, "name"), process);
        else if (str_equal(*note, "unfinished"))
            print_message("something that the command left running still writes, and the rest is not shown; "
                          "`exec --detach` keeps a server's output");
        else if (str_equal(*note, "clipboard"))
            print_message("a program was kept from setting your clipboard; --clipboard permits that");
        else if (str_equal(*note, "timeout"))
            print_message("the command timed out");
    }
    g_autofree char *rules = text_command(list_strv(missing));
    g_autoptr(GString) options = g_string_new(NULL);
    for (unsigned i = 0; i < missing->len; i++) {
        g_autofree char *rule = text_command(STRV(missing->pdata[i]));
        g_string_append_printf(options, " --allow %s", rule);
    }
    if (missing->len > 0 && dict_flag(sandbox, "ephemeral"))
        print_message("to allow that, run again with%s", options->str);
    else if (missing->len > 0)
        print_message("to allow that, run `sandboxctl allow %s %s`; a new sandbox takes%s for it",
                      dict_string(sandbox, "name"), rules, options->str);
}
