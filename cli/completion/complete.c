#include "cli/completion/complete.h"

#include "cli/agent/file.h"
#include "cli/verbs/table.h"
#include "cli/verbs/undo.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/isolation.h"
#include "common/rules/verdict.h"

static void offer(const char *const *candidates, const char *typed) {
    for (; *candidates; candidates++)
        if (g_str_has_prefix(*candidates, typed))
            puts(*candidates);
}

static void offer_listed(const char *method, const char *key, const char *typed) {
    GVariant *options = str_equal(method, "ListTemplates") ? dict_new("caller-env", value_environment(), NULL) : NULL;
    g_autoptr(GVariant) list = manager_call(method, NULL, options, NULL, NULL);
    g_autoptr(GPtrArray) rows = dicts_unpack(list);
    for (unsigned i = 0; i < rows->len; i++)
        if (dict_string(rows->pdata[i], key) &&
            (str_equal(method, "ListImages") || text_is_name(dict_string(rows->pdata[i], key))))
            offer(STRV(dict_string(rows->pdata[i], key)), typed);
}

static void offer_checkpoints(const char *name, const char *typed) {
    GVariant *options = dict_new("directory", value_directory(), NULL);
    g_autoptr(GVariant) list =
        manager_call("ListCheckpoints", value_text(name_has_checkpoints(name) ? name : ""), options, NULL, NULL);
    g_autoptr(GPtrArray) rows = dicts_unpack(list);
    for (unsigned i = 0; i < rows->len; i++) {
        g_autofree char *id = value_show(rows->pdata[i], "id");
        offer(STRV(id), typed);
    }
}

static void offer_value(Option option, const char *name, const char *typed) {
    if (option == OPTION_TO || option == OPTION_SINCE_CHECKPOINT || option == OPTION_DELETE_CHECKPOINT)
        offer_checkpoints(name, typed);
    else if (option == OPTION_TEMPLATE)
        offer_listed("ListTemplates", "name", typed);
    else if (option == OPTION_SECRET)
        offer_listed("ListSecrets", "name", typed);
    else if (option == OPTION_NETWORK)
        offer(MODE_NAMES, typed);
    else if (option == OPTION_ISOLATION)
        offer(ISOLATION_NAMES, typed);
    else if (option == OPTION_ALLOW)
        offer(REGISTRY_NAMES, typed);
    else if (g_strv_contains(STRV("DIR", "PATH", "FILE", "[FILE]"), option_value(option)))
        puts(":files");
}

/* The synopsis says what a verb's words are. Of a verb with actions, it has one part for each. */
static void offer_word(const Verb *verb, GPtrArray *before, const char *typed) {
    bool has_actions = g_ascii_islower(verb->synopsis[0]);
    g_auto(GStrv) parts =
        has_actions ? g_strsplit(verb->synopsis, " | ", -1) : g_strdupv((char **)STRV(verb->synopsis));
    for (char **part = parts; *part; part++) {
        g_auto(GStrv) words = g_strsplit(*part, " ", -1);
        unsigned count = g_strv_length(words);
        const char *word = words[MIN(before->len, count - 1)];
        if (has_actions && before->len == 0)
            offer(STRV(words[0]), typed);
        if ((has_actions && !str_equal(words[0], list_strv(before)[0])) ||
            (before->len >= count && !strstr(word, "...")) || before->len >= verb->max_names)
            continue;
        /* What follows an optional name can also come first. */
        const char *next = g_str_has_prefix(word, "[NAME") && before->len + 1 < count ? words[before->len + 1] : "";
        if (strstr(word, "NAME"))
            offer_listed(str_equal(verb->name, "trash") ? "ListTrash" : "List", "name", typed);
        g_autoptr(GPtrArray) agents = str_equal(word, "AGENT") ? agents_list() : list_new();
        offer(list_strv(agents), typed);
        if (g_str_has_prefix(word, "SECRET"))
            offer_listed("ListSecrets", "name", typed);
        if (str_equal(word, "VOLUME..."))
            offer_listed("ListVolumes", "name", typed);
        if (str_equal(word, "IMAGE..."))
            offer_listed("ListImages", "name", typed);
        if (before->len == 0 && str_equal(word, "ID"))
            offer_listed("ListRequests", "id", typed);
        if (strstr(word, "PATH") || strstr(word, "DIR") ||
            g_strv_contains(STRV("FILE", "SOURCE", "SRC", "DST"), word) ||
            (strstr(next, "PATH") && *typed && strchr("./~", *typed)))
            puts(":files");
    }
}

static void offer_for_verb(const Verb *verb, char **words) {
    g_autoptr(GPtrArray) before = list_new();
    for (; words[1]; words++) {
        int option = option_lookup(verb, *words);
        bool takes_value = option >= 0 && option_value((Option)option);
        if (str_equal(*words, "--"))
            puts(":files");
        if (takes_value && !words[2])
            offer_value((Option)option, list_strv(before)[0], words[1]);
        if (str_equal(*words, "--") || (takes_value && !words[2]))
            return;
        if (**words != '-')
            list_add(before, *words);
        words += takes_value;
    }
    for (int option = 0; **words == '-' && option < OPTIONS; option++)
        if (verb_takes(verb, option))
            offer(STRV(option_name((Option)option)), *words);
    if (**words != '-')
        offer_word(verb, before, *words);
}

void completions_print(char **words) {
    if (!words[0])
        return;
    if (!words[1]) {
        g_autoptr(GPtrArray) names = verbs_list();
        offer(list_strv(names), words[0]);
        return;
    }
    const Verb *verb = verb_find(words[0]);
    if (verb)
        offer_for_verb(verb, words + 1);
}
