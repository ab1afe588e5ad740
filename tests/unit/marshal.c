#include "common/client/marshal.h"
#include "tests/unit/tests.h"

static void test_every_type_comes_back_and_no_part_of_it_does(void) {
    g_autoptr(GVariant) value = g_variant_ref_sink(g_variant_new_parsed(
        "(byte 1, true, int16 -2, uint16 3, -4, uint32 5, handle 6, int64 -7, uint64 8, 0.5, 'é', objectpath '/a', "
        "signature 'a{sv}', @a{sv} {}, {'k': <[b'x', b'']>, 'l': <<(@at [], @ay [])>>})"));
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    const char *type = g_variant_get_type_string(value);
    marshal_value(bytes, value);
    g_autoptr(GVariant) read = unmarshal_value(&(Unmarshal){bytes->data, bytes->len}, type);
    g_assert_cmpvariant(read, value);
    for (size_t size = 1; size < bytes->len; size++) {
        g_autofree guint8 *start = g_memdup2(bytes->data, size);
        g_assert_null(unmarshal_value(&(Unmarshal){start, size}, type));
    }
    /* What a changed byte gives is still of that type. */
    for (size_t i = 0; i < bytes->len; i++) {
        g_autofree guint8 *changed = g_memdup2(bytes->data, bytes->len);
        changed[i] ^= 0x81;
        g_autoptr(GVariant) other = unmarshal_value(&(Unmarshal){changed, bytes->len}, type);
        g_assert_true(!other || str_equal(g_variant_get_type_string(other), type));
    }
}

static GVariant *big_endian_read(const char *data, size_t size, const char *type) {
    return unmarshal_value(&(Unmarshal){(const guint8 *)data, size, .swapped = G_BYTE_ORDER != G_BIG_ENDIAN}, type);
}

static void test_byte_order_and_malformed_values(void) {
    g_autoptr(GVariant) read = big_endian_read("\0\0\0\x08\0\0\0\0\0\0\0\0\0\0\1\2", 16, "at");
    assert_made(g_variant_print(read, false), "[258]");
    g_assert_null(big_endian_read("\0\0\0\1\xff", 6, "s"));
    g_assert_null(big_endian_read("\0\0\0\1a", 6, "o"));
    g_assert_null(big_endian_read("\0\0\0\1\0\0\0\0\0", 9, "a()"));
    g_assert_null(big_endian_read("\2yy\0\1\1", 6, "v"));
    g_autoptr(GByteArray) deep = g_byte_array_new();
    for (int i = 0; i < 1000; i++)
        g_byte_array_append(deep, (const guint8 *)"\1v", 3);
    g_byte_array_append(deep, (const guint8 *)"\1y\0\1", 4);
    g_assert_null(big_endian_read((const char *)deep->data, deep->len, "v"));
}

void marshal_tests_add(void) {
    g_test_add_func("/marshal/round-trip", test_every_type_comes_back_and_no_part_of_it_does);
    g_test_add_func("/marshal/malformed", test_byte_order_and_malformed_values);
}
