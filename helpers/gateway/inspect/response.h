/* Keeps keys out of a response: its head, its body and its trailers. */
#pragma once

#include "helpers/gateway/inspect/head.h"
#include "helpers/gateway/inspect/scrub.h"

#include <zlib.h>

/* Zeroed, it passes everything on as it is. */
typedef struct {
    Scrubber *scrubber;
    z_stream *inflater;
    bool inflated; /* the compressed data has come to an end */
} Filter;

void filter_clear(Filter *filter);
/* Asks only for what can be searched. */
void filter_request(Head *request);
/* For an interim response, or trailers. */
void filter_fields(Filter *filter, Head *fields);
/* Drops content-length if the body's may change. False if the body can't be searched. */
bool filter_head(Filter *filter, Head *response, bool has_body);

typedef enum {
    FILTER_FAILED,
    FILTER_DRY, /* in has been used up */
    FILTER_MORE,
} FilterStep;

/* Moves a bounded amount from in to out. */
FilterStep filter_step(Filter *filter, Buffer *in, Buffer *out);
/* At the body's end. False if that came too early. */
bool filter_finish(Filter *filter, Buffer *out);
