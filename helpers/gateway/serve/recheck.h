/* A connection stays open only for as long as the rules allow it. So the open ones are checked again when the rules
 * change, and when a rule expires. */
#pragma once

/* Resets each open connection that the rules no longer allow, now and whenever a rule expires. */
void passages_recheck(void);
