#include "helpers/vm-agent/shutdown.h"

#include "common/spawn/loop.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/children.h"
#include "helpers/vm-agent/commands.h"
#include "helpers/vm-agent/engine.h"
#include "helpers/vm-agent/groups.h"
#include "helpers/vm-agent/programs.h"
#include "helpers/vm-agent/root.h"

#include <signal.h>
#include <sys/reboot.h>

#define GRACE (10 * SECONDS)
/* The engine gives its containers as long, and then has to clear them away. */
#define ENGINE_GRACE (GRACE + 5 * SECONDS)
#define LAST_OUTPUT_PATIENCE (2 * SECONDS)
#define INTERVAL (10 * MSEC)

static enum {
    STEP_NONE,
    STEP_LINGERING, /* what the last command left behind may be about to finish */
    STEP_TERMINATED,
    STEP_KILLED,
} step;
static gint64 deadline;

void shutdown_begin(void) {
    step = STEP_LINGERING;
    spare_dismiss();
}

bool shutdown_has_begun(void) {
    return step != STEP_NONE;
}

void shutdown_prepare(void) {
    if (step != STEP_NONE)
        loop_wake_at(deadline_in(INTERVAL));
}

static bool anything_runs(void) {
    return children_count() > 0 || group_tasks(SERVICES_GROUP) > 0;
}

static void all_terminate(void) {
    step = STEP_TERMINATED;
    /* The engine knows which process of a container to signal, and how, and it needs its helpers until the end. */
    if (engine_stop()) {
        deadline = deadline_in(ENGINE_GRACE);
        children_signal(SIGTERM);
    } else {
        deadline = deadline_in(GRACE);
        group_signal(WORK_GROUP, SIGTERM);
        group_signal(SERVICES_GROUP, SIGTERM);
    }
    commands_hang_up();
    kill(-1, SIGCONT);
}

void shutdown_dispatch(void) {
    if (step == STEP_LINGERING && (commands_are_running() || children_count() == 0 || !local_spawner.is_lingering()))
        all_terminate();
    if (step == STEP_TERMINATED && (!anything_runs() || deadline_passed(deadline))) {
        step = STEP_KILLED;
        deadline = deadline_in(LAST_OUTPUT_PATIENCE);
        kill(-1, SIGKILL);
    }
    if (step != STEP_KILLED)
        return;
    programs_flush();
    if (!deadline_passed(deadline) && (!commands_are_settled() || channel_backlog(host) > 0))
        return;
    if (in_gvisor)
        _exit(EXIT_SUCCESS);
    sync();
    root_freeze();
    /* This ends QEMU, and is quicker than powering off. */
    reboot(RB_AUTOBOOT);
}
