/* The process in a sandbox that speaks ACP for an agent. */
#pragma once

#include "cli/agent/launch.h"
#include "cli/agent/sign-in.h"
#include "cli/rpc.h"

#include <poll.h>

typedef struct {
    Launch *launch;
    SignIn *sign_in;
    Rpc rpc;
    int errors;
    int control;
    GString *heard;   /* the start of a line from control */
    GPtrArray *notes; /* such as what was blocked, for when it has ended */
    int status;       /* -1 until it has exited */
    bool has_news;    /* of a network request, since this was last cleared */
} Adapter;

enum {
    ADAPTER_READ,
    ADAPTER_WRITE,
    ADAPTER_ERRORS,
    ADAPTER_CONTROL,
    ADAPTER_BROWSER,
    ADAPTER_FDS
};

/* In the project's sandbox, or if bare, in a throwaway one. role and data get its messages. */
Adapter *adapter_start(const Arguments *arguments, bool bare, const RpcRole *role, void *data, GError **error);
/* Ends the process. */
void adapter_free(Adapter *adapter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Adapter, adapter_free)
/* Fills in what to poll for, and acts on the outcome. */
void adapter_watch(const Adapter *adapter, struct pollfd fds[ADAPTER_FDS]);
void adapter_attend(Adapter *adapter, const struct pollfd fds[ADAPTER_FDS]);
/* Whether it has exited, and all that it wrote has been read. */
bool adapter_has_ended(const Adapter *adapter);
