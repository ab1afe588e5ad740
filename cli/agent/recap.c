#include "cli/agent/recap.h"

#include "cli/trail/story.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#include <signal.h>

#define PATIENCE_SECONDS 5
#define NAMED_LIMIT 3
#define NAME_LENGTH 60

static int exit_status;
static char late_line[256];

static bool sandbox_is_reviewed(GVariant *sandbox) {
    return str_equal(dict_string(sandbox, "workspace-mode"), "review");
}

/* The one that this run's set-up took; 0 if there is none. */
static guint64 checkpoint_find(GVariant *sandbox) {
    const char *name = dict_string(sandbox, "name");
    g_autoptr(GVariant) list = manager_call("ListCheckpoints", value_text(name), NULL, NULL, NULL);
    g_autoptr(GPtrArray) checkpoints = dicts_unpack(list);
    guint64 latest = 0;
    for (unsigned i = 0; i < checkpoints->len; i++) {
        GVariant *checkpoint = checkpoints->pdata[i];
        if (str_equal(dict_string(checkpoint, "sandbox"), name) &&
            str_equal(dict_string(checkpoint, "reason"), "agent"))
            latest = MAX(latest, dict_number(checkpoint, "id"));
    }
    return latest;
}

void recap_begin(Recap *recap, GVariant *sandbox, bool is_new) {
    *recap = (Recap){g_variant_ref(sandbox), g_get_real_time()};
    if (sandbox_is_reviewed(sandbox) && !is_new)
        recap->before = sandbox_call(sandbox, "Diff", NULL, NULL, NULL, NULL);
    else if (dict_flag(sandbox, "checkpoints") && !dict_has(sandbox, "checkpoint-problem"))
        recap->checkpoint = checkpoint_find(sandbox);
}

void recap_clear(Recap *recap) {
    g_clear_pointer(&recap->sandbox, g_variant_unref);
    g_clear_pointer(&recap->before, g_variant_unref);
}

/* Such as "5 hosts (a, b, c, ...)". names may have fewer than count. */
static char *some_show(guint64 count, const char *noun, GPtrArray *names) {
    g_autofree char *amount = text_count(count, noun);
    GString *text = g_string_new(amount);
    for (unsigned i = 0; i < MIN(names->len, NAMED_LIMIT); i++) {
        g_autofree char *name = line_shorten(names->pdata[i], NAME_LENGTH);
        g_string_append_printf(text, "%s%s", i == 0 ? " (" : ", ", name);
    }
    if (names->len > 0)
        g_string_append(text, count > MIN(names->len, NAMED_LIMIT) ? ", ...)" : ")");
    return g_string_free(text, false);
}

static void commands_tell(const Trail *trail, const Step *whole) {
    guint64 count = 0;
    guint64 failed = 0;
    guint64 programs = whole->members->len;
    for (unsigned i = 0; i < whole->steps->len; i++) {
        const Step *step = whole->steps->pdata[i];
        guint64 runs = step->program->wrapping == WRAPPING_SETUP ? 0 : 1 + step->repeats;
        count += runs;
        failed += span_failed(&step->span) ? runs : 0;
        programs += step->members->len;
    }
    g_autofree char *commands = text_count(count, "command");
    g_autofree char *all = text_count(programs, "program");
    g_autofree char *failures = g_strdup_printf(", of which %" G_GUINT64_FORMAT " failed", failed);
    if (programs > 0)
        print_message("the agent ran %s%s%s (%s in all%s)", whole->command->unrecorded ? "at least " : "", commands,
                      failed > 0 ? failures : "", all, trail->from_guest ? ", by the guest's word" : "");
    for (const char *const *gap = list_strv(trail->gaps); *gap; gap++)
        print_message("%s", *gap);
}

/* Each host with that verdict, once. */
static GPtrArray *hosts_list(const Step *whole, const char *verdict) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *hosts = list_new();
    for (unsigned i = 0; i <= whole->steps->len; i++) {
        const Step *step = i == 0 ? whole : whole->steps->pdata[i - 1];
        for (unsigned j = 0; j < step->contacts->len; j++) {
            const Connection *connection = ((Contact *)step->contacts->pdata[j])->first;
            if (str_equal(connection->verdict, verdict) && g_hash_table_add(seen, (void *)connection->host))
                list_add(hosts, connection->host);
        }
    }
    return hosts;
}

/* The notes have just named the blocked ones. */
static void hosts_tell(const Step *whole) {
    g_autoptr(GPtrArray) reached = hosts_list(whole, "allow");
    g_autoptr(GPtrArray) blocked = hosts_list(whole, "deny");
    g_autofree char *shown = reached->len > 0 ? some_show(reached->len, "host", reached) : g_strdup("no host");
    g_autofree char *amount = text_count(blocked->len, "host");
    if (blocked->len > 0)
        print_message("it reached %s, and was kept from %s", shown, amount);
    else
        print_message("it reached %s", shown);
}

/* False if the command has not ended. */
static bool doings_tell(const Recap *recap, guint64 process) {
    g_autoptr(Trail) trail = trail_new();
    if (!trail_read(trail, &(TrailQuery){dict_string(recap->sandbox, "name"), recap->sandbox, recap->began}, NULL))
        return false;
    g_autoptr(Story) story = story_tell(trail);
    const Step *whole = NULL;
    for (unsigned i = 0; i < trail->commands->len; i++)
        if (((Command *)trail->commands->pdata[i])->id == process)
            whole = story->commands->pdata[i];
    if (!whole || whole->span.status == STATUS_UNKNOWN)
        return false;
    commands_tell(trail, whole);
    hosts_tell(whole);
    return true;
}

static char *files_show(GVariant *diff) {
    g_autoptr(GPtrArray) files = dict_children(diff, "files");
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < MIN(files->len, NAMED_LIMIT); i++)
        g_ptr_array_add(paths, value_show(files->pdata[i], "path"));
    return some_show(dict_number(diff, "count"), "file", paths);
}

/* An undo also takes back commits and ignored files, which the diff doesn't list. */
static void direct_tell(const Recap *recap) {
    const char *name = dict_string(recap->sandbox, "name");
    g_autoptr(GVariant) diff = sandbox_call(recap->sandbox, "Diff", NULL,
                                            dict_new("since", value_number(recap->checkpoint), NULL), NULL, NULL);
    g_autofree char *files = dict_number(diff, "count") > 0 ? files_show(diff) : g_strdup("no file");
    g_autofree char *ignored = text_count(dict_number(diff, "ignored"), "ignored file");
    bool has_ignored = dict_number(diff, "ignored") > 0;
    if (diff)
        print_message("%s%s%s changed", files, has_ignored ? " and " : "", has_ignored ? ignored : "");
    print_message("`sandboxctl report %s` has more, and `sandboxctl undo %s --to %" G_GUINT64_FORMAT
                  "` takes the project back",
                  name, name, recap->checkpoint);
}

static bool commits_are_old(GVariant *diff, GVariant *before) {
    g_autoptr(GPtrArray) commits = dict_children(diff, "commits");
    g_autoptr(GPtrArray) earlier = dict_children(before, "commits");
    for (unsigned i = 0; i < commits->len; i++)
        if (!g_ptr_array_find_with_equal_func(earlier, commits->pdata[i], g_variant_equal, NULL))
            return false;
    return true;
}

static void reviewed_tell(const Recap *recap) {
    const char *name = dict_string(recap->sandbox, "name");
    g_autoptr(GVariant) diff = sandbox_call(recap->sandbox, "Diff", NULL, NULL, NULL, NULL);
    g_autofree char *files = dict_number(diff, "count") > 0 ? files_show(diff) : g_strdup("no file");
    guint64 earlier = dict_number(recap->before, "count");
    bool is_same = diff && recap->before && str_equal(dict_string(diff, "hash"), dict_string(recap->before, "hash"));
    bool has_work = !commits_are_old(diff, recap->before);
    bool has_files = !is_same && dict_number(diff, "count") > 0;
    if (has_work && (is_same || earlier + dict_number(diff, "count") == 0))
        print_message("no file changed in its copy, but it has new work in git");
    else if (is_same)
        print_message("no file changed in its copy");
    else if (diff && earlier > 0)
        print_message("its copy changed, and now differs in %s; before this run it was %" G_GUINT64_FORMAT, files,
                      earlier);
    else if (diff)
        print_message("%s changed in its copy", files);
    if (diff && !has_files && !has_work)
        print_message("`sandboxctl report %s` has more", name);
    else
        print_message("`sandboxctl report %s` has more, `sandboxctl diff %s` shows the changes, and `sandboxctl apply "
                      "%s` brings them to the project",
                      name, name, name);
}

static void recap_abandon(int number) {
    if (number == SIGALRM)
        (void)!write(STDERR_FILENO, late_line, strlen(late_line));
    _exit(exit_status);
}

void recap_print(const Recap *recap, guint64 process, int status) {
    const char *name = dict_string(recap->sandbox, "name");
    exit_status = status;
    g_snprintf(late_line, sizeof late_line,
               "sandboxctl: summing up takes too long; `sandboxctl report %s` has it all\n", name);
    (void)signal(SIGALRM, recap_abandon);
    (void)signal(SIGPIPE, recap_abandon);
    /* People leave an agent by pressing Ctrl-C a few times, and may press it once too often. */
    (void)signal(SIGINT, SIG_IGN);
    alarm(PATIENCE_SECONDS);
    if (doings_tell(recap, process)) {
        if (sandbox_is_reviewed(recap->sandbox))
            reviewed_tell(recap);
        else if (recap->checkpoint > 0)
            direct_tell(recap);
        else
            print_message("`sandboxctl report %s` has more", name);
    }
    alarm(0);
}
