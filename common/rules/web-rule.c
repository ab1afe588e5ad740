#include "common/rules/web-rule.h"

#include "common/base/text.h"

#define METHODS                                                                                                        \
    STRV("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "PROPPATCH",        \
         "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE")
#define BLANKS " \t"

void web_rule_clear(WebRule *rule) {
    g_clear_pointer(&rule->methods, g_strfreev);
    g_clear_pointer(&rule->path, g_strfreev);
    g_clear_pointer(&rule->branch, g_free);
}

void web_rules_join(GPtrArray *words) {
    for (unsigned i = words->len; i-- > 1;) {
        char *word = words->pdata[i - 1];
        g_autofree char *first = g_strndup(word, strcspn(word, ","));
        if (strpbrk(word, BLANKS) || !(str_equal(word, "*") || g_strv_contains(METHODS, first)))
            continue;
        words->pdata[i - 1] = g_strjoin(" ", word, words->pdata[i], NULL);
        g_ptr_array_remove_index(words, i);
        g_free(word);
    }
}

bool web_rule_is_meant(const char *text) {
    size_t methods = strspn(text, G_CSET_A_2_Z G_CSET_a_2_z ",*");
    return methods > 0 && text[methods] && strchr(BLANKS, text[methods]);
}

bool named_rule_parse(const char *text, Rule *host, GError **error) {
    g_autofree char *shown = text_quote(text);
    if (!rule_parse(text, host, error))
        return false;
    if (host->kind == RULE_RANGE)
        return error_set(error, ERROR_INVALID, "%s is an address: give the host's name, which TLS can vouch for",
                         shown);
    return true;
}

static GStrv methods_parse(const char *text, GError **error) {
    g_autofree char *upper = g_ascii_strup(text, -1);
    g_auto(GStrv) words = g_strsplit_set(upper, "," BLANKS, -1);
    g_autoptr(GPtrArray) methods = list_new();
    for (char **word = words; *word; word++) {
        g_autofree char *shown = text_quote(*word);
        if (**word && !str_equal(*word, "*") && !g_strv_contains(METHODS, *word)) {
            error_format(error, ERROR_INVALID, "%s is no HTTP method; the nearest is %s, and * stands for any", shown,
                         text_nearest(*word, METHODS));
            return NULL;
        }
        if (**word)
            list_add_unique(methods, *word);
    }
    if (methods->len == 0) {
        error_format(error, ERROR_INVALID, "it needs a method, or * for any");
        return NULL;
    }
    if (list_has(methods, "*"))
        g_ptr_array_set_size(methods, 0);
    list_sort(methods);
    return g_strdupv((char **)list_strv(methods));
}

/* Returns what follows the host. */
static const char *host_take(const char *place, Rule *host, GError **error) {
    g_autofree char *name = g_strndup(place, strcspn(place, "/"));
    if (strlen(place) > RULE_TEXT_LIMIT)
        error_format(error, ERROR_LIMIT, "it is longer than %d bytes", RULE_TEXT_LIMIT);
    else if (strstr(place, "://") || strchr(name, '@'))
        error_format(error, ERROR_INVALID, "write the host and the path, without a scheme or a login");
    else if (named_rule_parse(name, host, error))
        return place + strlen(name);
    return NULL;
}

bool web_rule_parse(const char *text, Rule *host, WebRule *rule, GError **error) {
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    char *place = trimmed + strlen(trimmed);
    while (place > trimmed && !strchr(BLANKS, place[-1]))
        place--;
    g_autofree char *methods = g_strndup(trimmed, MIN((size_t)(place - trimmed), RULE_TEXT_LIMIT));
    *rule = (WebRule){methods_parse(methods, error)};
    const char *path = rule->methods ? host_take(place, host, error) : NULL;
    if (path && (rule->path = web_pattern_parse(*path ? path : "/**", error)))
        return true;
    g_autofree char *shown = strchr(text, '@') && strstr(text, "://") ? g_strdup("this") : text_quote(text);
    web_rule_clear(rule);
    return error_prefix(error, "%s is not a rule such as 'GET,HEAD api.example.com/v1/**': ", shown);
}

char *web_rule_format(const Rule *host, const WebRule *rule) {
    g_autofree char *methods = g_strjoinv(",", rule->methods);
    g_autofree char *name = rule_format(host);
    g_autofree char *path = web_path_join(rule->path);
    return g_strconcat(*methods ? methods : "*", " ", name, path, NULL);
}

GStrv repository_of(GStrv segments, unsigned count) {
    GStrv repository = g_new0(char *, count + 1);
    for (unsigned i = 0; i < count; i++) {
        size_t length = strlen(segments[i]);
        bool suffixed = i == count - 1 && length > strlen(".git") && g_str_has_suffix(segments[i], ".git");
        repository[i] = g_strndup(segments[i], length - (suffixed ? strlen(".git") : 0));
    }
    return repository;
}

static bool branch_check(const char *branch, GError **error) {
    g_autofree char *shown = text_escape(branch);
    return (*branch && str_equal(shown, branch) && !strpbrk(branch, " ~^:?[\\\"'")) ||
           error_set(error, ERROR_INVALID, "after the colon comes a branch, such as main, agent/* or refs/tags/v*");
}

bool push_rule_parse(const char *text, Rule *host, WebRule *rule, GError **error) {
    const char *rest = host_take(text, host, error);
    const char *colon = rest ? strchr(rest, ':') : NULL;
    g_autofree char *path = rest ? g_strndup(rest, strcspn(rest, ":")) : NULL;
    g_auto(GStrv) segments = path && (!colon || branch_check(colon + 1, error)) ? web_pattern_parse(path, error) : NULL;
    unsigned count = segments ? g_strv_length(segments) : 0;
    g_auto(GStrv) repository = count > 0 ? repository_of(segments, count) : NULL;
    /* A rule is stored without its .git, and must read back as the same repository. */
    if (repository && !g_str_has_suffix(repository[count - 1], ".git") &&
        !g_strv_contains(STRV(".", ".."), repository[count - 1])) {
        *rule = (WebRule){NULL, g_steal_pointer(&repository), colon ? g_strdup(colon + 1) : NULL};
        return true;
    }
    if (segments)
        error_format(error, ERROR_INVALID, "it names no repository");
    g_autofree char *shown = strchr(text, '@') && strstr(text, "://") ? g_strdup("this") : text_quote(text);
    return error_prefix(error, "%s is not HOST/OWNER/REPO[:BRANCH-PATTERN]: ", shown);
}

char *push_rule_format(const Rule *host, const WebRule *rule) {
    g_autofree char *name = rule_format(host);
    g_autofree char *path = web_path_join(rule->path);
    return g_strconcat(name, path, rule->branch ? ":" : NULL, rule->branch, NULL);
}
