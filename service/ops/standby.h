/* Most runs are like the last one. So once a throwaway has ended, the daemon starts another from the same plan, and
 * keeps it for the owner's next request with the same options. Nobody can find such a standby, and no command has run
 * in it. The request is planned and authorised like any other, and gets the standby only if its plan is the same. */
#pragma once

#include "service/model/request.h"
#include "service/ops/planner.h"
#include "service/storage/checkpoint.h"

typedef struct Standby Standby;

/* Makes one when the throwaway has ended, if its plan allows that. Takes record, a new one that lacks a name. */
void standby_follow(Sandbox *throwaway, const Request *request, const Proposal *proposal, Record *record);
/* Ends all that wait, in the background. */
void standbys_drop(void);

/* The one for that request, or NULL. It waits for one that is being built, and begins to look the project over, beside
 * the planning. The rest follow in this order, and the request must outlast them. */
Standby *standby_take(const Request *request, CheckpointReason reason);
/* Whether it is what a start from that proposal would make now. It waits. */
bool standby_verify(Standby *standby, const Proposal *proposal);
/* Returns the sandbox, for the caller to register and start, and gives up its lease. It doesn't wait. */
Sandbox *standby_claim(Standby *standby, int *lease);
/* Waits until the start's checkpoint is taken. */
void standby_await_checkpoint(Standby *standby, GPtrArray *notices);
/* Ends one that was not claimed, in the background. It waits for what standby_take() began. */
void standby_release(Standby *standby);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Standby, standby_release)
