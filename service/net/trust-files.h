/* What a running sandbox needs for secrets, ssh keys and request rules: its certificate authority, LIVE_INSIDE, and the
 * ssh agent's socket. A sandbox without them gets none of it. */
#pragma once

#include "service/model/sandbox.h"

typedef struct {
    bool attached;
    bool trusts;
    int agent;              /* -1 until it has an ssh key */
    GPtrArray *known_hosts; /* the rules whose host keys were looked up */
} TrustFiles;

/* Whether its gateway terminates TLS for any host, and so needs an authority. */
bool sandbox_inspects(const Sandbox *sandbox);
bool trust_files_are_needed(const Sandbox *sandbox);
/* Makes the authority ahead, which no plan has a say in. It waits. If it fails, trust_files_sync() tries again. */
void trust_files_prepare(const Sandbox *sandbox);
/* Brings it in line with the rules. It waits. */
bool trust_files_sync(Sandbox *sandbox, TrustFiles *trust_files, GError **error);
/* policy, with the descriptors that the gateway needs. */
GVariant *trust_files_describe(const Sandbox *sandbox, const TrustFiles *trust_files, GVariant *policy, Fds *fds);
/* For the tools that read no list of the system's. */
void trust_files_add_variables(const Sandbox *sandbox, const TrustFiles *trust_files, GPtrArray *env);
/* Adds what makes git and ssh look in LIVE_INSIDE to a plan's files. */
void trust_files_include(GPtrArray *files);
/* After a stop. The authority lasts for one run. */
void trust_files_remove(const Sandbox *sandbox);
