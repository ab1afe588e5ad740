#include "common/protocol/busvalue.h"

/* Bounds the work that one call can cause. A reply comes from a service of root's. */
#define VALUES_LIMIT 300000
#define DEPTH_LIMIT 16

bool bus_error_take(const sd_bus_error *from, GError **error) {
    return error_set(error, bus_error_code(from->name), "%s", from->message ? from->message : from->name);
}

static int value_append(sd_bus_message *message, GVariant *value, const Fds *fds);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value */
static int children_append(sd_bus_message *message, GVariant *value, const Fds *fds) {
    int r = 0;
    for (size_t i = 0; r >= 0 && i < g_variant_n_children(value); i++) {
        g_autoptr(GVariant) child = g_variant_get_child_value(value, i);
        r = value_append(message, child, fds);
    }
    return r;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value */
static int value_append(sd_bus_message *message, GVariant *value, const Fds *fds) {
    const char *type = g_variant_get_type_string(value);
    g_autofree char *contents = NULL;
    char container = type[0];
    switch (type[0]) {
    case 'b':
        return sd_bus_message_append(message, "b", (int)g_variant_get_boolean(value));
    case 'h': {
        unsigned handle = (unsigned)g_variant_get_handle(value);
        return fds && handle < fds->count ? sd_bus_message_append(message, "h", fds->fd[handle]) : -EBADF;
    }
    case 'a':
        if (type[1] == 'y')
            return sd_bus_message_append_array(message, 'y', g_variant_get_data(value), g_variant_get_size(value));
        contents = g_strdup(type + 1);
        break;
    case 'v': {
        g_autoptr(GVariant) inner = g_variant_get_variant(value);
        contents = g_strdup(g_variant_get_type_string(inner));
        break;
    }
    case '(':
    case '{':
        container = type[0] == '(' ? SD_BUS_TYPE_STRUCT : SD_BUS_TYPE_DICT_ENTRY;
        contents = g_strndup(type + 1, strlen(type) - 2);
        break;
    default:
        /* Numbers and strings are laid out alike in both libraries. */
        return sd_bus_message_append_basic(message, type[0], g_variant_get_data(value));
    }
    int r = sd_bus_message_open_container(message, container, contents);
    if (r >= 0)
        r = children_append(message, value, fds);
    return r < 0 ? r : sd_bus_message_close_container(message);
}

int bus_append(sd_bus_message *message, GVariant *tuple, const Fds *fds) {
    g_autoptr(GVariant) held = tuple ? g_variant_ref_sink(tuple) : NULL;
    return held ? children_append(message, held, fds) : 0;
}

typedef struct {
    sd_bus_message *message;
    Fds *fds;
    size_t values_left;
} Reader;

static GVariant *basic_read(Reader *reader, char type) {
    union {
        guint8 y;
        gint16 n;
        guint16 q;
        gint32 i;
        guint32 u;
        gint64 x;
        guint64 t;
        double d;
        const char *s;
    } v;
    if (sd_bus_message_read_basic(reader->message, type, &v) <= 0)
        return NULL;
    switch (type) {
    case 'y':
        return g_variant_new_byte(v.y);
    case 'b':
        return g_variant_new_boolean(v.i);
    case 'n':
        return g_variant_new_int16(v.n);
    case 'q':
        return g_variant_new_uint16(v.q);
    case 'i':
        return g_variant_new_int32(v.i);
    case 'u':
        return g_variant_new_uint32(v.u);
    case 'x':
        return g_variant_new_int64(v.x);
    case 't':
        return g_variant_new_uint64(v.t);
    case 'd':
        return g_variant_new_double(v.d);
    case 'h':
        return reader->fds && reader->fds->count < FDS_MAX ? fds_copy(reader->fds, v.i) : NULL;
    case 'o':
        return g_variant_is_object_path(v.s) ? g_variant_new_object_path(v.s) : NULL;
    case 'g':
        return g_variant_is_signature(v.s) ? g_variant_new_signature(v.s) : NULL;
    default:
        return value_text(v.s);
    }
}

static GVariant *container_read(Reader *reader, char type, const GVariantType *element, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static GVariant *value_read(Reader *reader, char type, const char *contents, unsigned depth) {
    if (reader->values_left-- == 0 || depth > DEPTH_LIMIT)
        return NULL;
    if (!contents)
        return basic_read(reader, type);
    if (type == 'a' && str_equal(contents, "y")) {
        const void *data = NULL;
        size_t size = 0;
        if (sd_bus_message_read_array(reader->message, 'y', &data, &size) < 0)
            return NULL;
        return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, data, size, 1);
    }
    if (type == 'a' && !g_variant_type_string_is_valid(contents))
        return NULL;
    g_autoptr(GVariantType) element = type == 'a' ? g_variant_type_new(contents) : NULL;
    if (sd_bus_message_enter_container(reader->message, type, contents) <= 0)
        return NULL;
    GVariant *value = container_read(reader, type, element, depth + 1);
    sd_bus_message_exit_container(reader->message);
    return value;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static GVariant *container_read(Reader *reader, char type, const GVariantType *element, unsigned depth) {
    g_autoptr(GPtrArray) members = dicts_new();
    char member = 0;
    const char *contents = NULL;
    int r = 0;
    while ((r = sd_bus_message_peek_type(reader->message, &member, &contents)) > 0) {
        GVariant *value = value_read(reader, member, contents, depth);
        if (!value)
            return NULL;
        dicts_add(members, value);
    }
    GVariant **values = (GVariant **)members->pdata;
    if (r < 0)
        return NULL;
    if (type == 'v')
        return members->len == 1 ? g_variant_new_variant(values[0]) : NULL;
    if (type == SD_BUS_TYPE_DICT_ENTRY)
        return members->len == 2 ? g_variant_new_dict_entry(values[0], values[1]) : NULL;
    return element ? g_variant_new_array(element, values, members->len) : g_variant_new_tuple(values, members->len);
}

GVariant *bus_read(sd_bus_message *message, Fds *fds, GError **error) {
    Reader reader = {message, fds, sd_bus_message_is_method_call(message, NULL, NULL) > 0 ? VALUES_LIMIT : SIZE_MAX};
    GVariant *tuple =
        sd_bus_message_rewind(message, true) < 0 ? NULL : container_read(&reader, SD_BUS_TYPE_STRUCT, NULL, 0);
    if (tuple)
        return g_variant_ref_sink(tuple);
    error_format(error, ERROR_LIMIT, "the message has over %d values, nests over %d deep or carries a stray descriptor",
                 VALUES_LIMIT, DEPTH_LIMIT);
    return NULL;
}
