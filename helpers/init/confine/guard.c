#include "helpers/init/confine/guard.h"

#include "common/spawn/loop.h"

static bool expected;
static int opens = -1;
static int lifeline = -1;

void guard_expect(void) {
    expected = true;
}

bool guard_is_awaited(void) {
    return expected;
}

bool guard_take(Wire *request, Wire *reply, GError **error) {
    if (lifeline >= 0)
        return error_set(error, ERROR_CONFLICT, "it has a guard already");
    opens = wire_take_fd(request, "opens");
    lifeline = wire_take_fd(request, "lifeline");
    if (opens < 0 || lifeline < 0)
        return error_set(error, ERROR_INVALID, "the guard's descriptors are missing");
    expected = false;
    return true;
}

void guard_prepare(void) {
    loop_want(lifeline, 0);
}

bool guard_is_gone(void) {
    return loop_ready(lifeline);
}

void guard_let_go(void) {
    fd_close(&opens);
    fd_close(&lifeline);
}
