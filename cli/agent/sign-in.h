/* Offers the user the addresses that an agent wants opened, and forwards a sign-in's callback port. */
#pragma once

#include "cli/agent/file.h"

typedef struct SignIn SignIn;

/* Attends to the next session. Adds the stand-in browser to env. */
SignIn *sign_in_start(const Agent *agent, GVariant *sandbox, GPtrArray *untrusted, GPtrArray *env, GError **error);
/* Returns once no port is forwarded. */
void sign_in_end(SignIn *sign_in);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SignIn, sign_in_end)
/* NULL unless it is a plain https address: nothing that a terminal obeys, or that a browser could read otherwise. */
GUri *sign_in_parse_url(const char *url);
