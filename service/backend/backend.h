/* A back end is one way to isolate a sandbox. The rest of the daemon reaches a running sandbox only through this table.
 * Commands go by their IDs, since a back end with a kernel of its own has no PID on the host for them.
 *
 * Unless it says otherwise, a function may wait, in a fiber. One that is asked about a sandbox that doesn't run answers
 * with 0, -1 or an error. */
#pragma once

#include "common/protocol/gvisor.h"
#include "common/protocol/isolation.h"
#include "common/protocol/vm.h"
#include "common/protocol/wire.h"
#include "service/model/commands.h"

typedef enum {
    FEATURE_IMAGE = 1 << 0,
    FEATURE_DEVICES = 1 << 1,
    FEATURE_GPU = 1 << 2,
    FEATURE_NESTED = 1 << 3,
    FEATURE_32_BIT = 1 << 4,
    FEATURE_ROOT = 1 << 5, /* commands can become root, also without an image */
} Feature;

typedef enum {
    CONTACT_NONE, /* it doesn't run, or we have let go of it */
    CONTACT_LOST, /* it may still run */
    CONTACT_OPEN,
} Contact;

/* What a running sandbox reports. None of these may wait. */
typedef struct {
    void (*contact_lost)(Sandbox *sandbox);
    void (*command_exited)(Sandbox *sandbox, GVariant *report);
    void (*packet_blocked)(Sandbox *sandbox, GVariant *packet);
    void (*file_screened)(Sandbox *sandbox, const char *path);
    void (*abi_refused)(Sandbox *sandbox, const char *program);
    void (*programs_reported)(Sandbox *sandbox, GVariant *report);
    void (*lease_ended)(Sandbox *sandbox);
} BackendListener;

/* What the first half of a start needs, which is far less than a plan. */
typedef struct {
    UnitLimits limits;
    const char *const *devices; /* by number */
    bool nested;
    bool image;
} BackendSetup;

typedef struct {
    GVariant *plan; /* encoded, with the files that the daemon adds */
    GVariant *user;
    GVariant *extras; /* see admission_extras() */
    const char *hostname;
    int lease;    /* see sandbox_start_locked() */
    bool guarded; /* no command may run before tie_to_guard() */
} BackendLaunch;

/* What starts a kernel of the sandbox's own. */
typedef struct {
    GVariant *extras;
    UnitLimits limits;
    const Wire *saved; /* the MEMORY_PARTS to go on from; NULL to boot */
    GVariant *terms;   /* for one that had mounted its disk, and otherwise NULL: see common/protocol/memory.h */
} BackendMachine;

/* For how long each has been so, in microseconds. */
typedef struct {
    guint64 absence; /* no command has had a client */
    guint64 silence; /* none has written */
} Activity;

typedef struct {
    const char *name;
    Feature features;
    /* Something that the sandbox controls runs for as long as it is up, whatever has_processes() says. */
    bool resident;
    /* Whether this machine lets it enforce a limit. It doesn't wait. */
    bool (*can_limit)(Setting setting);

    /* Starting. The first two can be done ahead, for the warm pool; the second runs beside other work. */
    bool (*prepare)(Sandbox *sandbox, const BackendSetup *setup, const BackendListener *listener, GError **error);
    void (*warm_up)(Sandbox *sandbox, const BackendSetup *setup);
    /* Passes a detached mount and its "path", for start() to attach. Sinks mount. */
    bool (*add_mount)(Sandbox *sandbox, GVariant *mount, const Fds *fds, GError **error);
    bool (*start)(Sandbox *sandbox, const BackendLaunch *launch, GError **error);
    /* Makes every command end if the guard does. begun is the guard's first reply. */
    bool (*tie_to_guard)(Sandbox *sandbox, Wire *begun, GError **error);
    /* The last two steps, once the guard and the trust files are in place. Both may be NULL. A saved machine stands
     * still between them. The first says whether it has a "new-disk", and which open file has "changed". It fails with
     * ERROR_UNSUPPORTED if the saved machine no longer fits this one. */
    GVariant *(*launch)(Sandbox *sandbox, const BackendMachine *machine, GError **error);
    bool (*boot)(Sandbox *sandbox, const BackendMachine *machine, GError **error);
    /* Takes over one that runs already. Returns its "commands", "last-id" and "lease-ended", or ERROR_NOT_FOUND. Its
     * reports wait for listen(). */
    GVariant *(*adopt)(Sandbox *sandbox, const BackendListener *listener, GError **error);
    void (*listen)(Sandbox *sandbox);

    /* Stopping. The first two end whatever part of it exists. */
    bool (*stop_commands)(Sandbox *sandbox, GError **error);
    bool (*stop)(Sandbox *sandbox, GError **error);
    /* Lets go, and leaves it as it is. */
    void (*disconnect)(Sandbox *sandbox);
    /* Whether nothing runs inside any more. After a lost contact, it waits a moment for that. */
    bool (*await_exit)(const Sandbox *sandbox);

    /* None of these waits. */
    Contact (*contact)(const Sandbox *sandbox);
    pid_t (*leader)(const Sandbox *sandbox); /* on the host, for showing */
    bool (*has_processes)(const Sandbox *sandbox);
    /* The same without those of services, as far as it can tell them apart. */
    bool (*is_busy)(const Sandbox *sandbox);
    guint64 (*cpu_time)(const Sandbox *sandbox);
    guint64 (*memory)(const Sandbox *sandbox);
    guint64 (*tasks)(const Sandbox *sandbox);
    LimitHits (*limit_hits)(const Sandbox *sandbox);
    /* Whether the kernel really has that limit for it. */
    bool (*has_limit)(const Sandbox *sandbox, Setting setting);
    guint64 (*next_command_id)(const Sandbox *sandbox);
    /* The kernel's ID for the control group that has the commands' scopes. NULL if they run on a kernel of their own.
     */
    guint64 (*commands_group)(const Sandbox *sandbox);

    /* Commands. spawn() returns the client's streams, and holds the command until release(). Then *pid is its process
     * on the host, for the log; or 0, with an error, if it must not run. The caller holds the lock for both. */
    Wire *(*spawn)(Sandbox *sandbox, GVariant *request, pid_t *pid, GError **error);
    void (*release)(Sandbox *sandbox, guint64 id, bool run);
    /* Streams for one more client. ERROR_NOT_FOUND if the command has ended. */
    Wire *(*attach)(Sandbox *sandbox, guint64 id, GVariant *options, GError **error);
    bool (*signal)(Sandbox *sandbox, guint64 id, int signal, GError **error);
    /* Kills all that a command has started. */
    void (*kill_all)(Sandbox *sandbox, guint64 id);
    /* Its result is stored, so its clients can have the notes and the status. */
    void (*acknowledge)(Sandbox *sandbox, guint64 id, const char *notes);
    /* Sends a line to every client. */
    void (*tell)(Sandbox *sandbox, const char *line);
    /* Whether what the last command left behind is still writing to its streams. */
    bool (*is_lingering)(Sandbox *sandbox);
    bool (*read_activity)(Sandbox *sandbox, Activity *activity);

    /* Both stop every command until resume(). After quiesce(), what they wrote to shares is in the host's files too. */
    bool (*pause)(Sandbox *sandbox, GError **error);
    bool (*quiesce)(Sandbox *sandbox, GError **error);
    /* Comes before quiesce() if the home is to be copied, and writes out what lies on a disk of its own. May be NULL.
     */
    bool (*flush)(Sandbox *sandbox, GError **error);
    bool (*resume)(Sandbox *sandbox, GError **error);
    bool (*set_limits)(Sandbox *sandbox, const UnitLimits *limits, GError **error);

    /* Memory. All may be NULL. hold() stops the machine, and returns its MEMORY_PARTS, its "commands", and any open
     * file that has "changed". Unless it fails, one of the others follows: the machine goes on, or it ends as it is. */
    Wire *(*hold)(Sandbox *sandbox, GError **error);
    void (*proceed)(Sandbox *sandbox);
    void (*leave)(Sandbox *sandbox);

    /* Files. mount is as a worker made it. */
    bool (*add_share)(Sandbox *sandbox, const char *path, Wire *mount, GError **error);
    /* Comes before the freeze in which a share is removed. May be NULL. */
    bool (*release_share)(Sandbox *sandbox, const char *path, GError **error);
    bool (*remove_share)(Sandbox *sandbox, const char *path, GError **error);
    /* trust is a request for sandbox-trust. */
    bool (*install_trust)(Sandbox *sandbox, GVariant *trust, GError **error);
    /* The root and the namespaces in which its files and its network are, as the host sees them. These don't wait. */
    int (*open_root)(const Sandbox *sandbox);
    int (*open_mount_namespace)(const Sandbox *sandbox);
    int (*open_network_namespace)(const Sandbox *sandbox);
    /* For one whose files are opened in a copy of that mount namespace: the root in there. It waits. May be NULL. */
    int (*open_served_root)(const Sandbox *sandbox);

    /* Ports. The gateway's way to one inside, as a floating dictionary: a "connected" socket, or those with which to
     * connect to "127.0.0.1" and "::1". What fails is left out. */
    GVariant *(*open_port)(Sandbox *sandbox, guint16 port, Fds *fds);
    /* For one whose commands have a loopback of their own. Sinks ports, an aq. May be NULL. */
    void (*forward_host_ports)(Sandbox *sandbox, GVariant *ports);
    /* The commands' listening sockets, with their programs. Or those of a connection, which has a "source-port", and
     * the address and "port" that were "dialled". */
    GPtrArray *(*list_sockets)(Sandbox *sandbox, GVariant *connection);
} Backend;

/* Where the commands' root is in the sandbox's mount namespace; "" if it is that one's root. */
static inline const char *root_place(const Sandbox *sandbox) {
    return plan_isolation(sandbox->record->plan) == ISOLATION_NAMESPACES ? "" : VM_ROOT;
}

/* Where it is for the process that opens the commands' files on the host. */
static inline const char *served_place(const Sandbox *sandbox) {
    return plan_isolation(sandbox->record->plan) == ISOLATION_GVISOR ? GVISOR_SERVED : root_place(sandbox);
}

const Backend *backend_for(Isolation isolation);
const Backend *backend_of(const Sandbox *sandbox);
/* Refuses, by name, what the record asks for and the back end lacks. */
bool backend_check(const Backend *backend, const Record *record, GError **error);
/* Whether the daemon has a hold on it, which it has from the first half of a start to the end of a stop. */
bool sandbox_has_runtime(const Sandbox *sandbox);
/* Those of a suspended one count. */
bool sandbox_has_processes(const Sandbox *sandbox);
/* The same, but services don't count, since a start brings them back. */
bool sandbox_is_busy(const Sandbox *sandbox);
/* The same, for where it matters if a sandbox lies: whether anything could be writing to its files. */
bool sandbox_may_act(const Sandbox *sandbox);
