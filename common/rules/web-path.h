/* The path of an HTTP request, and the patterns that rules match it with. A path goes upstream as it came, and servers
 * read it in different ways, so a rule that allows must fit every reading, and one that restricts only any. */
#pragma once

#include "common/base/util.h"

/* Segments are decoded once, and encoded again in one spelling, without quotes, spaces or stars. */
typedef struct {
    GStrv resolved; /* without . and .. */
    GStrv literal;  /* with them */
    GStrv loose;    /* resolved, in lower case, split at backslashes too, and without ;parameters */
    GStrv unsplit;  /* literal, with an encoded slash as part of its segment */
} WebPath;

/* target may end in a query. False if it is no path, or if its readings can't all be listed. */
bool web_path_parse(const char *target, WebPath *path);
void web_path_clear(WebPath *path);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WebPath, web_path_clear)
char *web_path_join(GStrv segments);

/* A star stands for any part of a segment, and a segment of two stars for any number of segments. */
GStrv web_pattern_parse(const char *text, GError **error);
bool web_pattern_allows(GStrv pattern, const WebPath *path);
bool web_pattern_catches(GStrv pattern, const WebPath *path);
bool web_segments_match(GStrv pattern, GStrv segments, bool fold);
/* Only the star is special. */
bool stars_match(const char *pattern, const char *text, bool fold);
