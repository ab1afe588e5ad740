/* Rules that look inside HTTP: for methods and paths, and for git pushes. */
#pragma once

#include "common/rules/rule.h"
#include "common/rules/web-path.h"

typedef struct {
    GStrv methods; /* empty for any */
    GStrv path;    /* NULL for a rule that covers a whole host; of a push rule, the repository */
    char *branch;  /* of a push rule; NULL for any ref */
} WebRule;

void web_rule_clear(WebRule *rule);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WebRule, web_rule_clear)

/* Whether the text is meant as METHODS HOST/PATH. */
bool web_rule_is_meant(const char *text);
/* In the words of a file's line, puts methods that were not quoted together with the word after them. */
void web_rules_join(GPtrArray *words);
bool web_rule_parse(const char *text, Rule *host, WebRule *rule, GError **error);
char *web_rule_format(const Rule *host, const WebRule *rule);
/* HOST/OWNER/REPO[:BRANCH-PATTERN] */
bool push_rule_parse(const char *text, Rule *host, WebRule *rule, GError **error);
char *push_rule_format(const Rule *host, const WebRule *rule);
/* A host by name, as these rules and secrets need it. */
bool named_rule_parse(const char *text, Rule *host, GError **error);
/* The segments of a repository's path, without a final .git. */
GStrv repository_of(GStrv segments, unsigned count);
