/* runCode and its contexts. interpreter.py serves them inside the sandbox, and is started by the first request. */
#pragma once

#include "helpers/serve/box.h"
#include "helpers/serve/exchange.h"

/* Replies unless it fails. */
bool code_serve(Exchange *exchange, Box *box, GError **error);
