/* `policy suggest`: rules from the tally of where a sandbox has tried to connect. */
#pragma once

#include "service/model/sandbox.h"

/* The rules that it used and lacked, as a floating aa{sv} of "rule" and "state". */
GVariant *hosts_suggest(Sandbox *sandbox);
