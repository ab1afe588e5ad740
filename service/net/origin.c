#include "service/net/origin.h"

#include "common/base/text.h"
#include "service/audit/programs.h"

Origin origin_find(Sandbox *sandbox, GVariant *report) {
    const ProgramStart *found = programs_find(sandbox, (guint32)dict_number(report, "mark"));
    return found ? (Origin){text_escape(found->file), found->id} : (Origin){0};
}

void origin_clear(Origin *origin) {
    g_clear_pointer(&origin->file, g_free);
}

char *origin_name(const Origin *origin) {
    return origin->file ? g_path_get_basename(origin->file) : NULL;
}

char *origin_phrase(const Origin *origin) {
    g_autofree char *name = origin_name(origin);
    return name ? g_strconcat(" for ", name, NULL) : g_strdup("");
}

GVariant *origin_add_fields(const Origin *origin, GVariant *fields) {
    g_autoptr(GVariant) held = g_variant_ref_sink(fields);
    return dict_with(held, "program", value_text(origin->file), "program-id",
                     origin->id ? value_number(origin->id) : NULL, NULL);
}
