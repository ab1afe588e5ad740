/* GET and POST /files. A file is replaced only once all of it has arrived. */
#pragma once

#include "helpers/serve/box.h"
#include "helpers/serve/exchange.h"

/* Each replies unless it fails. */
bool transfer_download(Exchange *exchange, Box *box, GError **error);
bool transfer_upload(Exchange *exchange, Box *box, GError **error);
/* The ID of the sandbox whose token signed the request's address. The address doesn't name it. */
char *transfer_find_signer(Exchange *exchange, GError **error);
