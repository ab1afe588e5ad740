/* Brings the user's settings for an agent into the sandbox, without their credentials. The agent changes these files
 * too, so each is merged: a key gets the user's value when that has changed, and otherwise keeps what it has inside. */
#pragma once

#include "cli/agent/launch.h"

/* What it can't do, it reports and goes without. */
void settings_bring(Launch *launch);
