/* GVariant values to and from the wire format of D-Bus. Values are aligned from the start of the buffer, which must be
 * the start of a message or of its body. */
#pragma once

#include "common/base/util.h"

/* In this machine's byte order. The value has only types that D-Bus has too. */
void marshal_value(GByteArray *out, GVariant *value);
void marshal_align(GByteArray *out, size_t alignment);

typedef struct {
    const guint8 *data;
    size_t size;
    size_t at;
    bool swapped;          /* the sender has the other byte order */
    unsigned first_handle; /* is added to each handle */
} Unmarshal;

/* A full reference; NULL if the type or the bytes are malformed. */
GVariant *unmarshal_value(Unmarshal *in, const char *type);
