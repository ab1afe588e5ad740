/* The one way from the bus to the model. It authorises the call, checks its options, and runs
 * the handler in a fiber. A method that no table lists doesn't exist. */
#pragma once

#include "common/protocol/busvalue.h"
#include "service/model/request.h"

typedef struct {
    sd_bus_message *message;
    Caller caller;
    Sandbox *sandbox;    /* the object that was called, if it is one */
    guint64 number;      /* of the sandbox's process or job that was called */
    GVariant *arguments; /* until the handler's fiber takes them */
    GVariant *first;     /* the argument before the options, if there is one */
    GVariant *options;   /* checked */
    size_t size;
    Fds fds; /* for the reply */
} Call;

/* Zero denies. */
typedef enum {
    ACCESS_OWN_THINGS = 1, /* anybody, since the handler sees only the caller's own sandboxes */
    ACCESS_OWNER,          /* the sandbox's owner, or whom polkit allows */
    ACCESS_ADMIN,          /* whom polkit allows to manage others */
} Access;

typedef struct {
    const char *name;
    const char *in; /* ends in a{sv} */
    const char *out;
    const char *names; /* of the arguments and results, each ended by a NUL */
    Access access;
    bool changes; /* a refusal is audited whatever its cause, not only for lack of permission */
    const DictKey *keys;
    /* Returns the reply's tuple. */
    GVariant *(*run)(Call *call, GError **error);
} Method;

#define KEYS(...) ((const DictKey[]){__VA_ARGS__, {0}})
#define NETWORK_KEYS                                                                                                   \
    {"allow", "as"}, {"deny", "as"}, {"publish", "as"}, {"host-port", "as"}, {"ask", "as"}, {"allow-push", "as"},      \
        {"secret", "as"}, {"ssh-key", "as"}, {                                                                         \
        "network", "s"                                                                                                 \
    }
#define EXEC_KEYS                                                                                                      \
    {"cwd", "ay"}, {"directory", "ay"}, {"env", "aay"}, {"caller-env", "aay"}, {"umask", "t"}, {"timeout", "t"},       \
        {"terminal", "as"}, {"rows", "t"}, {"columns", "t"}, {"detach", "b"}, {"persist", "b"}, {"root", "b"}, {       \
        "paste", "s"                                                                                                   \
    }
#define NO_KEYS ((const DictKey[]){{0}})

/* Each ends with a zeroed entry. */
extern const Method manager_methods[];
extern const Method sandbox_methods[];
extern const Method process_methods[];
extern const Method job_methods[];

bool gate_serve(sd_bus *bus, GError **error);
/* Asks polkit about the caller. With may_prompt, a password may be asked for, if the call allows that. */
bool gate_authorize(const Call *call, const char *action, bool may_prompt, GError **error);
/* The call, for a part of the model that may need polkit. */
Request gate_request(Call *call);
/* The reply of a method without results; NULL if it failed. */
GVariant *reply_if(bool done);
