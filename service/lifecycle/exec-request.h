/* Turns the options of Exec into what init needs. */
#pragma once

#include "service/model/sandbox.h"

/* Gives the command the sandbox's next ID. Its "about" is what `ps` shows. An empty argv means the owner's shell. */
GVariant *exec_request_build(Sandbox *sandbox, const char *const *argv, GVariant *options, GError **error);
