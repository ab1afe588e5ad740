#include "service/policy/turns.h"

#include "common/base/fiber.h"

#define TURN_LENGTH (250 * MSEC)
/* For how long after a start or a command its user counts as present. */
#define PRESENCE (10 * SECONDS)

struct Turn {
    uid_t user;
    gint64 lapses_at; /* 0 while it waits */
    FiberCond woken;
};

typedef struct {
    uid_t user;
    gint64 until;
} Presence;

/* The last two users who were at work, the latest first. */
static Presence present[2];
/* In the order in which they were asked for. */
static GQueue turns;

void turns_note_work(uid_t user) {
    if (present[0].user != user)
        present[1] = present[0];
    present[0] = (Presence){user, deadline_in(PRESENCE)};
}

static bool user_is_alone(uid_t user) {
    return deadline_passed(present[present[0].user == user].until);
}

/* When it should look again; 0 if it may begin now. */
static gint64 turn_due_at(const Turn *turn) {
    unsigned running = 0;
    gint64 due_at = DEADLINE_NEVER;
    for (GList *link = turns.head; link->data != turn; link = link->next) {
        const Turn *earlier = link->data;
        if (earlier->user != turn->user)
            continue;
        if (earlier->lapses_at == 0)
            return DEADLINE_NEVER;
        if (deadline_passed(earlier->lapses_at))
            continue;
        running++;
        due_at = MIN(due_at, earlier->lapses_at);
    }
    return user_is_alone(turn->user) || running < MAX(g_get_num_processors() / 2, 1) ? 0 : due_at;
}

static void first_waiting_wake(uid_t user) {
    for (GList *link = turns.head; link; link = link->next) {
        Turn *turn = link->data;
        if (turn->user == user && turn->lapses_at == 0) {
            fiber_cond_broadcast(&turn->woken);
            return;
        }
    }
}

Turn *turn_take(uid_t user) {
    Turn *turn = g_memdup2(&(Turn){user}, sizeof(Turn));
    g_queue_push_tail(&turns, turn);
    for (gint64 due_at; (due_at = turn_due_at(turn)) != 0;)
        fiber_cond_wait(&turn->woken, due_at);
    turn->lapses_at = deadline_in(TURN_LENGTH);
    first_waiting_wake(user);
    return turn;
}

void turn_end(Turn *turn) {
    g_queue_remove(&turns, turn);
    first_waiting_wake(turn->user);
    g_free(turn);
}
