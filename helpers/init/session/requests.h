/* The daemon's requests about commands and clients. They are the same however a sandbox is isolated. */
#pragma once

#include "common/protocol/wire.h"

/* What a daemon that has just connected must know of the session, as a floating dictionary. */
GVariant *session_describe(void);

bool session_handle_release(Wire *request, Wire *reply, GError **error);
bool session_handle_acknowledge(Wire *request, Wire *reply, GError **error);
bool session_handle_attach(Wire *request, Wire *reply, GError **error);
bool session_handle_signal(Wire *request, Wire *reply, GError **error);
bool session_handle_tell(Wire *request, Wire *reply, GError **error);
bool session_handle_inspect(Wire *request, Wire *reply, GError **error);
bool session_handle_linger(Wire *request, Wire *reply, GError **error);
