/* Each target feeds any bytes to one of our parsers, and aborts if the result breaks a promise. */
#pragma once

#include "common/base/bytes.h"

/* libFuzzer keeps the input only for an abort, which GLib's assertions don't always end in. */
#define require(condition) ((condition) ? (void)0 : (g_printerr("not so: %s\n", #condition), abort()))

void bus_run(Bytes input);
void guest_run(Bytes input);

typedef struct {
    const char *name;
    void (*run)(Bytes input);
} FuzzTarget;

/* Ends with a zeroed entry. */
extern const FuzzTarget fuzz_targets[];
