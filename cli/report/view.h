/* A report in words, the same for the terminal and the page. Nothing here is escaped yet. A "tone" is "good", "warning"
 * or "bad". */
#pragma once

#include "common/base/dict.h"

typedef struct {
    const char *part; /* the report's key */
    const char *title;
    const char *const *columns;
    GVariant *(*show)(GVariant *item);
} Section;

/* Ends with a NULL part. */
extern const Section REPORT_SECTIONS[];

/* A directly shared workspace has no unapplied commits, whatever was committed in it. */
bool section_applies(const Section *section, GVariant *report);
/* A dictionary for each row, with the section's columns and maybe a tone. */
GPtrArray *section_rows(const Section *section, GVariant *report);
/* What stands in place of no rows. */
const char *section_blank(const Section *section, GVariant *report);
/* Such as "+3 -1", for one of the report's files. */
char *file_lines_show(GVariant *file);
/* Its host, with the port unless that is 0. */
char *host_show(GVariant *item);
/* One of the report's denials: the host and port, or the request. */
char *denial_target_show(GVariant *denial);
