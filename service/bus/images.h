/* The methods of org.sandboxd.Manager1 for images. */
#pragma once

#include "service/bus/gate.h"

GVariant *manager_import_image(Call *call, GError **error);
GVariant *manager_export_image(Call *call, GError **error);
GVariant *manager_list_imports(Call *call, GError **error);
GVariant *manager_list_images(Call *call, GError **error);
GVariant *manager_remove_image(Call *call, GError **error);
