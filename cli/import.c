#include "cli/import.h"

bool import_print(const char *path, GError **error) {
    return error_set(error, ERROR_UNSUPPORTED, "importing is not built yet");
}
