/* The warm pool: for each recent user, a few sandboxes that are started as far as can be without a plan. Each is
 * claimed once. A unit can't change its slice, so none can serve another user. */
#pragma once

#include "service/backend/backend.h"

#define POOL_SIZE_LIMIT 16

/* As the policy has them. The time is in microseconds, or QUANTITY_NONE. */
guint64 pool_size(void);
guint64 pool_time(void);
/* Whether one like it can be started ahead. */
bool pool_suits(const Sandbox *sandbox);
/* A blank sandbox: a warm one if that suits the plan and the settings and is ready, and otherwise a new one. */
Sandbox *pool_claim(uid_t owner, const Plan *plan, GVariant *settings);
/* After a sandbox was made: fills its owner's pool in the background, guessing that the next will be alike. */
void pool_refill(const Sandbox *made, const BackendListener *listener);
bool pool_exists(uid_t owner);
/* Ends every pool, in the background. */
void pools_drain(void);
