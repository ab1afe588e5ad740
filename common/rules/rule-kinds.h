/* What a plan's list of rules holds. Each kind is also an option, and has a template key. */
#pragma once

#include "common/base/util.h"

#define RULE_KINDS STRV("allow", "deny", "host-port", "publish", "ask", "allow-push", "secret", "ssh-key")
#define RULE_KEYS "Allow", "Deny", "HostPort", "Publish", "Ask", "AllowPush", "Secret", "SshKey"
/* Those that lend the sandbox its owner's credentials. */
#define CREDENTIAL_KINDS STRV("secret", "ssh-key")
#define REGISTRY_NAMES STRV("@pypi", "@npm", "@crates", "@go", "@maven", "@apt", "@dockerhub", "@ghcr")

/* The one spelling of what a user gave for that kind. */
char *rule_settle(const char *kind, const char *text, GError **error);
/* KEY=RULE, as a template has it. NULL for what is no kind of rule. */
char *rule_as_line(const char *kind, const char *rule);
