#include "helpers/planner/xml.h"

#include "common/base/ini.h"

#define DEPTH_LIMIT 64

Xml *xml_add(Xml *parent, const char *name, const char *text) {
    XmlElement *element = g_new(XmlElement, 1);
    *element = (XmlElement){g_strdup(name), g_string_new(text)};
    return parent ? g_node_append_data(parent, element) : g_node_new(element);
}

static gboolean element_free(GNode *node, void *unused) {
    XmlElement *element = node->data;
    g_free(element->name);
    g_string_free(element->text, true);
    g_free(element);
    return false;
}

void xml_free(Xml *xml) {
    g_node_traverse(xml, G_POST_ORDER, G_TRAVERSE_ALL, -1, element_free, NULL);
    g_node_destroy(xml);
}

const char *xml_name(const Xml *xml) {
    return ((const XmlElement *)xml->data)->name;
}

const char *xml_text(const Xml *xml) {
    return xml ? ((const XmlElement *)xml->data)->text->str : NULL;
}

Xml *xml_child(const Xml *xml, const char *name) {
    Xml *child = xml ? xml->children : NULL;
    while (child && !str_equal(xml_name(child), name))
        child = child->next;
    return child;
}

/* NOLINTNEXTLINE(misc-no-recursion): xml_read() limits the depth */
void xml_format(const Xml *xml, GString *out) {
    g_autofree char *text = g_markup_escape_text(xml->children ? "\n" : xml_text(xml), -1);
    g_string_append_printf(out, "<%s>%s", xml_name(xml), text);
    for (const Xml *child = xml->children; child; child = child->next)
        xml_format(child, out);
    g_string_append_printf(out, "</%s>\n", xml_name(xml));
}

/* The data of these three points to the element that is open. */
static void on_start(GMarkupParseContext *context, const char *name, const char **attributes, const char **values,
                     void *data, GError **error) {
    Xml **open = data;
    if (g_node_depth(*open) > DEPTH_LIMIT)
        error_format(error, ERROR_LIMIT, "too deep");
    else
        *open = xml_add(*open, name, NULL);
}

static void on_text(GMarkupParseContext *context, const char *text, gsize size, void *data, GError **error) {
    Xml **open = data;
    g_string_append_len(((XmlElement *)(*open)->data)->text, text, (gssize)size);
}

static void on_end(GMarkupParseContext *context, const char *name, void *data, GError **error) {
    Xml **open = data;
    GString *text = ((XmlElement *)(*open)->data)->text;
    g_string_truncate(text, strlen(g_strstrip(text->str)));
    *open = (*open)->parent;
}

Xml *xml_read(const char *path, GError **error) {
    static const GMarkupParser parser = {.start_element = on_start, .end_element = on_end, .text = on_text};
    g_auto(GStrv) lines = ini_read_lines(path, error);
    if (!lines)
        return NULL;
    g_autofree char *raw = g_strjoinv("\n", lines);
    /* A file in Latin-1 has its accents in names and comments, which nothing here needs. */
    g_autofree char *text = g_utf8_make_valid(raw, -1);
    g_autoptr(Xml) document = xml_add(NULL, "", NULL);
    Xml *open = document;
    g_autoptr(GMarkupParseContext) context =
        g_markup_parse_context_new(&parser, G_MARKUP_TREAT_CDATA_AS_TEXT, &open, NULL);
    if (!g_markup_parse_context_parse(context, text, -1, NULL) || !g_markup_parse_context_end_parse(context, NULL) ||
        !document->children) {
        int line = 0;
        g_markup_parse_context_get_position(context, &line, NULL);
        error_format(error, ERROR_INVALID, "it is not well-formed XML");
        ini_blame(error, path, (unsigned)line);
        return NULL;
    }
    Xml *top = document->children;
    g_node_unlink(top);
    return top;
}
