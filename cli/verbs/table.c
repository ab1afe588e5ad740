#include "cli/verbs/table.h"

#include "cli/acp/acp.h"
#include "cli/agent/agent.h"
#include "cli/image/image.h"
#include "cli/mcp/mcp.h"
#include "cli/report/report.h"
#include "cli/serve.h"
#include "cli/ssh/ssh.h"
#include "cli/verbs/verbs.h"

#define SETTING                                                                                                        \
    OPTION_AUTO_STOP, OPTION_AUTO_ARCHIVE, OPTION_AUTO_DELETE, OPTION_MAX_LIFETIME, OPTION_MEMORY, OPTION_CPUS,        \
        OPTION_TASKS, OPTION_DISK, OPTION_ALLOW, OPTION_DENY, OPTION_NETWORK, OPTION_PUBLISH, OPTION_HOST_PORT,        \
        OPTION_ASK, OPTION_ALLOW_PUSH, OPTION_SECRET, OPTION_SSH_KEY
#define CREATING                                                                                                       \
    OPTION_TEMPLATE, OPTION_WORKSPACE, OPTION_READ_ONLY, OPTION_READ_WRITE, OPTION_UNSAFE_PATHS, OPTION_ENV,           \
        OPTION_VOLUME, OPTION_REVIEW, OPTION_READ_ONLY_WORKSPACE, OPTION_HIDE, OPTION_IMAGE, OPTION_NESTED,            \
        OPTION_DEVICE, OPTION_GPU, OPTION_32_BIT, OPTION_ISOLATION, OPTION_CONTAINERS, OPTION_NO_CHECKPOINTS,          \
        OPTION_NO_WORKSPACE, OPTION_LABEL, SETTING

static const Verb first_verbs[] = {
    {"start", "[NAME] [OPTION]...", "Create or resume a sandbox, and open a shell in it",
     TAKES(CREATING, OPTION_DEVCONTAINER, OPTION_YES, OPTION_DETACH, OPTION_CLIPBOARD), 1, false, verb_start},
    {"run", "[NAME] [OPTION]... -- COMMAND...", "Run a command in a throwaway sandbox",
     TAKES(CREATING, OPTION_CWD, OPTION_ROOT, OPTION_TIMEOUT, OPTION_CLIPBOARD), 1, true, verb_run},
    {"agent", "AGENT [NAME] [OPTION]... [-- ARGUMENT...]", "Run a coding agent, such as claude, in a sandbox",
     TAKES(CREATING, OPTION_SIGN_IN, OPTION_BACKGROUND, OPTION_CLIPBOARD), 2, true, verb_agent},
    {"list", "[--all] [--label K[=V]] [--json]", "List your sandboxes",
     TAKES(OPTION_ALL, OPTION_WITH_LABEL, OPTION_JSON), 0, false, verb_list},
    {"diff", "[NAME] [PATH...] [--stat | --json] [--since ID] [--hash HASH]",
     "Show a sandbox's changes, or with another's name, how the two differ",
     TAKES(OPTION_STAT, OPTION_SINCE_CHECKPOINT, OPTION_HASH, OPTION_JSON), G_MAXUINT, false, verb_diff},
    {"apply", "[NAME] [PATH...] [OPTION]...", "Merge a reviewed sandbox's changes into the project",
     TAKES(OPTION_COMMITS, OPTION_DRY_RUN, OPTION_INCLUDE_RISKY, OPTION_HASH, OPTION_UNDO, OPTION_JSON), G_MAXUINT,
     false, verb_apply},
    {NULL},
};

static const Verb command_verbs[] = {
    {"exec", "[NAME] [OPTION]... -- COMMAND...", "Run a command in a sandbox",
     TAKES(OPTION_CWD, OPTION_ENV, OPTION_ROOT, OPTION_TIMEOUT, OPTION_BACKGROUND, OPTION_CLIPBOARD), 1, true,
     verb_exec},
    {"shell", "[NAME] [OPTION]...", "Open a shell in a sandbox",
     TAKES(OPTION_CWD, OPTION_ROOT, OPTION_ENV, OPTION_CLIPBOARD), 1, false, verb_exec},
    {"ps", "[NAME] [--json]", "List a sandbox's commands", TAKES(OPTION_JSON), 1, false, verb_ps},
    {"attach", "[NAME [ID]] [--clipboard]", "Return to a command; Ctrl-\\ leaves it running", TAKES(OPTION_CLIPBOARD),
     2, false, verb_attach},
    {"logs", "[NAME] ID|SERVICE [--follow]", "Print the kept output of a command or a service", TAKES(OPTION_FOLLOW), 2,
     false, verb_logs},
    {"wait", "[NAME] ID", "Wait for a command, and exit with its status", NULL, 2, false, verb_wait},
    {"kill", "[NAME] ID [--signal S]", "Send a command a signal", TAKES(OPTION_SIGNAL), 2, false, verb_kill},
    {"service", "add [NAME] SERVICE [-- COMMAND...] | rm [NAME] SERVICE | restart [NAME] SERVICE | list [NAME]",
     "Keep a server running whenever the sandbox does", TAKES(OPTION_JSON), 3, true, verb_service},
    {NULL},
};

static const Verb lifecycle_verbs[] = {
    {"set", "[NAME] OPTION...", "Change a sandbox's timers, limits, network, template or other options",
     TAKES(SETTING, OPTION_HIDE, OPTION_WORKSPACE, OPTION_ISOLATION, OPTION_CONTAINERS, OPTION_TEMPLATE, OPTION_ENV,
           OPTION_VOLUME, OPTION_NESTED, OPTION_DEVICE, OPTION_GPU, OPTION_32_BIT, OPTION_UNSAFE_PATHS, OPTION_LABEL,
           OPTION_UNSET),
     1, false, verb_set},
    {"stop", "[NAME]", "End a sandbox's processes, and keep its home", NULL, 1, false, verb_stop},
    {"pause", "[NAME]", "Freeze a sandbox's processes", NULL, 1, false, verb_pause},
    {"suspend", "[NAME]", "Save a VM's processes to the disk, until its next command", NULL, 1, false, verb_suspend},
    {"resume", "[NAME]", "Let paused or suspended processes go on", NULL, 1, false, verb_resume},
    {"archive", "[NAME]", "Stop a sandbox, and pack its home into one file", NULL, 1, false, verb_archive},
    {"rm", "[--force] [--purge] NAME...", "Move sandboxes and their homes to the trash, never their workspaces",
     TAKES(OPTION_FORCE, OPTION_PURGE), G_MAXUINT, false, verb_rm},
    {"trash", "list [--json] | restore NAME [NEW] | empty [NAME]",
     "List what was removed or discarded, or bring it back", TAKES(OPTION_JSON), 3, false, verb_trash},
    {NULL},
};

static const Verb inspection_verbs[] = {
    {"status", "[NAME] [--json]", "Show a sandbox, and what it can reach", TAKES(OPTION_JSON), 1, false, verb_status},
    {"top", "[--json]", "Show what your sandboxes use and run", TAKES(OPTION_JSON), 0, false, verb_top},
    {"log", "[NAME] [OPTION]...", "Show what happened in a sandbox",
     TAKES(OPTION_SINCE, OPTION_EVENT, OPTION_DENIED, OPTION_FOLLOW, OPTION_TREE, OPTION_ALL_PROGRAMS, OPTION_JSON), 1,
     false, verb_log},
    {"report", "[NAME] [OPTION]...", "Sum up what a sandbox was allowed, and what it did",
     TAKES(OPTION_SINCE, OPTION_JSON, OPTION_HTML), 1, false, verb_report},
    {"doctor", "[--json]", "Check that sandboxes work on this machine", TAKES(OPTION_JSON), 0, false, verb_doctor},
    {NULL},
};

static const Verb network_verbs[] = {
    {"allow", "[NAME] RULE... [OPTION]...", "Let a sandbox reach more hosts, at once", TAKES(OPTION_FOR, OPTION_SAVE),
     G_MAXUINT, false, verb_allow},
    {"deny", "[NAME] RULE... [--save]", "Block hosts, and close the connections to them", TAKES(OPTION_SAVE), G_MAXUINT,
     false, verb_deny},
    {"revoke", "[NAME] RULE...", "Take back a rule, a secret or an ssh key", NULL, G_MAXUINT, false, verb_revoke},
    {"requests", "[--follow] [--json]", "List the connections and requests that wait for your answer",
     TAKES(OPTION_FOLLOW, OPTION_JSON), 0, false, verb_requests},
    {"approve", "ID [--once | --always]", "Allow one of them, until its sandbox stops",
     TAKES(OPTION_ONCE, OPTION_ALWAYS), 1, false, verb_approve},
    {"reject", "ID", "Refuse one", NULL, 1, false, verb_reject},
    {"net", "[NAME] [--json]", "List the hosts that a sandbox has tried, with verdicts and bytes", TAKES(OPTION_JSON),
     1, false, verb_net},
    {"publish", "[NAME] [HOSTPORT:]PORT...", "Serve a sandbox's port on localhost, and print the host's port", NULL,
     G_MAXUINT, false, verb_publish},
    {"unpublish", "[NAME] PORT...", "Stop serving one", NULL, G_MAXUINT, false, verb_unpublish},
    {"ports", "[NAME] [--json]", "List what is published, and what listens inside", TAKES(OPTION_JSON), 1, false,
     verb_ports},
    {"secret", "set SECRET [OPTION]... | list [--json] | rm SECRET... | import [--yes]",
     "Store keys that a sandbox can use, but never read",
     TAKES(OPTION_HOST, OPTION_VARIABLE, OPTION_COMMAND, OPTION_YES, OPTION_JSON), G_MAXUINT, false, verb_secret},
    {NULL},
};

static const Verb review_verbs[] = {
    {"verify", "[NAME] [OPTION]... -- COMMAND...", "Run a command on a sandbox's diff, in a fresh sandbox",
     TAKES(OPTION_CWD, OPTION_ENV, OPTION_TIMEOUT, OPTION_JSON), 1, true, verb_verify},
    {"sync", "[NAME]", "Bring your edits and commits into a reviewed sandbox", TAKES(OPTION_JSON), 1, false, verb_sync},
    {"discard", "NAME [PATH...]", "Move a reviewed sandbox's changes to the trash", TAKES(OPTION_PURGE, OPTION_JSON),
     G_MAXUINT, false, verb_discard},
    {"undo", "[NAME] [PATH...] [--to ID] [--dry-run] [--yes]", "Take a directly shared project back to a checkpoint",
     TAKES(OPTION_TO, OPTION_DRY_RUN, OPTION_YES, OPTION_JSON), G_MAXUINT, false, verb_undo},
    {"checkpoints", "[NAME] [--json] [--delete ID]", "List what undo can go back to",
     TAKES(OPTION_DELETE_CHECKPOINT, OPTION_JSON), 1, false, verb_checkpoints},
    {NULL},
};

static const Verb snapshot_verbs[] = {
    {"snapshot", "[NAME [LABEL]] [--memory] [--delete LABEL]", "Keep a sandbox's files, or a whole VM, as they are now",
     TAKES(OPTION_WITH_MEMORY, OPTION_DELETE), 2, false, verb_snapshot},
    {"snapshots", "[NAME] [--json]", "List a sandbox's snapshots", TAKES(OPTION_JSON), 1, false, verb_snapshots},
    {"restore", "[NAME] LABEL", "Go back to a snapshot", TAKES(OPTION_COLD), 2, false, verb_restore},
    {"fork", "NAME[@LABEL] [NEW] [--count N]", "Make independent copies of a sandbox or a snapshot",
     TAKES(OPTION_COUNT, OPTION_COLD, OPTION_JSON), 2, false, verb_fork},
    {NULL},
};

static const Verb file_verbs[] = {
    {"cp", "SRC DST", "Copy a file or folder; either side may be NAME:PATH", NULL, 2, false, verb_cp},
    {"watch", "[NAME] PATH [--json]", "Print changes below a path in a sandbox, a line each", TAKES(OPTION_JSON), 2,
     false, verb_watch},
    {"mount", "[NAME] PATH [--read-only]", "Share another file or folder, also while it runs",
     TAKES(OPTION_MOUNT_READ_ONLY, OPTION_UNSAFE_PATHS), 2, false, verb_mount},
    {"unmount", "[NAME] PATH", "Stop sharing one", NULL, 2, false, verb_unmount},
    {"volume", "create VOLUME | list [--json] | rm VOLUME...", "Manage folders that outlast sandboxes",
     TAKES(OPTION_JSON), G_MAXUINT, false, verb_volume},
    {NULL},
};

static const Verb setup_verbs[] = {
    {"init", "[--yes]", "Have every sandbox bring your shell's and editor's settings", TAKES(OPTION_YES), 0, false,
     verb_init},
    {"templates", "[--json]", "List the templates", TAKES(OPTION_JSON), 0, false, verb_templates},
    {"template", "save [NAME] TEMPLATE | rm TEMPLATE", "Make a template of a sandbox's home and rules", NULL, 3, false,
     verb_template},
    {"trust", "[DIR] [--yes | --revoke]", "Review a project's .sandbox.conf, and let it take effect",
     TAKES(OPTION_YES, OPTION_REVOKE), 1, false, verb_trust},
    {"policy", "show [NAME] | check [NAME] HOST:PORT|PATH | suggest [NAME] | import FILE",
     "Explain the rules, or write a template", TAKES(OPTION_JSON), 3, false, verb_policy},
    {"image", "import IMAGE SOURCE | pull REFERENCE | build IMAGE [DIR] [OPTION]... | list [--json] | rm IMAGE...",
     "Manage the images that give a sandbox a root of its own",
     TAKES(OPTION_FILE, OPTION_BUILD_ARG, OPTION_TARGET, OPTION_NO_CACHE, OPTION_ALLOW, OPTION_HIDE,
           OPTION_DEVCONTAINER, OPTION_YES, OPTION_JSON),
     G_MAXUINT, false, verb_image},
    {NULL},
};

static const Verb tool_verbs[] = {
    {"ssh-config", "", "Set ssh up, so that `ssh NAME.sandbox`, scp, rsync and editors work", NULL, 0, false,
     verb_ssh_config},
    {"ssh-proxy", "HOST", "Carry one connection for ssh, which runs this itself", NULL, 1, false, verb_ssh_proxy},
    {"acp", "AGENT [NAME] [OPTION]... [-- ARGUMENT...]",
     "Run a coding agent in a sandbox for an editor, such as Zed, on stdin and stdout", TAKES(CREATING, OPTION_SIGN_IN),
     2, true, verb_acp},
    {"mcp", "[NAME] [OPTION]...", "Serve a sandbox's commands and files to an MCP client, on stdin and stdout",
     TAKES(CREATING), 1, false, verb_mcp},
    {"serve", "[--port N] [--template T] [--isolation I] | --env",
     "Serve E2B's API on localhost, for programs that use its SDKs",
     TAKES(OPTION_PORT, OPTION_TEMPLATE, OPTION_ISOLATION, OPTION_PRINT_ENV), 0, false, verb_serve},
    {NULL},
};

const VerbGroup verb_groups[] = {
    {"Start here", first_verbs},
    {"Run commands in a sandbox", command_verbs},
    {"Manage sandboxes", lifecycle_verbs},
    {"See what they are doing", inspection_verbs},
    {"Control the network and secrets", network_verbs},
    {"Check changes, or take them back", review_verbs},
    {"Snapshot and fork", snapshot_verbs},
    {"Copy and share files", file_verbs},
    {"Set up templates, rules and images", setup_verbs},
    {"Connect editors and other tools", tool_verbs},
    {NULL},
};

const Verb *verb_find(const char *name) {
    for (const VerbGroup *group = verb_groups; group->title; group++)
        for (const Verb *verb = group->verbs; verb->name; verb++)
            if (str_equal(verb->name, name))
                return verb;
    return NULL;
}

GPtrArray *verbs_list(void) {
    GPtrArray *names = list_new();
    for (const VerbGroup *group = verb_groups; group->title; group++)
        for (const Verb *verb = group->verbs; verb->name; verb++)
            list_add(names, verb->name);
    return names;
}
