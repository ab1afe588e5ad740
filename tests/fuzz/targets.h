/* Each target feeds any bytes to one of our parsers, and aborts if the result breaks a promise. */
#pragma once

#include "common/base/bytes.h"

typedef struct {
    const char *name;
    void (*run)(Bytes input);
} FuzzTarget;

/* Ends with a zeroed entry. */
extern const FuzzTarget fuzz_targets[];
