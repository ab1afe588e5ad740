/* A small tree of XML elements, without attributes or comments. Each GNode's data is an XmlElement. */
#pragma once

#include "common/base/util.h"

typedef struct {
    char *name;
    GString *text;
} XmlElement;

typedef GNode Xml;

/* The top element. An error names the file and the line, and quotes nothing from it. */
Xml *xml_read(const char *path, GError **error);
/* parent may be NULL. */
Xml *xml_add(Xml *parent, const char *name, const char *text);
void xml_free(Xml *xml);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Xml, xml_free)

const char *xml_name(const Xml *xml);
/* Without the spaces around it. NULL for NULL. */
const char *xml_text(const Xml *xml);
/* The first of that name; NULL if there is none, or for NULL. */
Xml *xml_child(const Xml *xml, const char *name);
void xml_format(const Xml *xml, GString *out);
