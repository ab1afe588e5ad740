/* Time spans and sizes, spelled as in systemd.time(7) and systemd.resource-control(5). */
#pragma once

#include "common/base/util.h"

/* "never" for a time span, "unlimited" for a size. */
#define QUANTITY_NONE G_MAXUINT64
#define UNLIMITED STRV("unlimited", "infinity", "none")

/* "90", "30s", "1h 30min", "1.5d" or "never", to microseconds. */
bool timespan_parse(const char *text, guint64 *usec, GError **error);
/* The two largest units, such as "1h 30min". */
char *timespan_format(guint64 usec);
/* "10min ago", "today", "2026-01-31 14:00" or "@1769868000", to microseconds of the wall clock. */
bool moment_parse(const char *text, guint64 *usec, GError **error);
/* Microseconds of the wall clock in UTC, such as "2026-01-31T14:00:00.000000Z". */
char *moment_format(gint64 usec);
/* "512M", "1.5G", "2GiB" or "unlimited", to bytes. Units are powers of 1024. */
bool size_parse(const char *text, guint64 *bytes, GError **error);
char *size_format(guint64 bytes);
