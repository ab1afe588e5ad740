#include "helpers/trust/keystore.h"

#include "common/base/bytes.h"

#define MAGIC "\xfe\xed\xfe\xed\0\0\0\2"
#define MAGIC_SIZE 8
#define HEADER_SIZE 12
#define DIGEST_SIZE 20
#define TRUSTED_CERTIFICATE 2
/* The customary password, in UTF-16, and the format's salt. */
#define DIGEST_KEY "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"

static void text_add(GByteArray *entries, const char *text) {
    bytes_add_sized(entries, 2, (Bytes){(const guint8 *)text, strlen(text)});
}

static void certificates_add(GByteArray *entries, guint64 *count, const char *pem) {
    while ((pem = strstr(pem, PEM_BEGIN))) {
        pem += strlen(PEM_BEGIN);
        g_autofree char *digits = g_strndup(pem, strcspn(pem, "-"));
        g_autofree char *alias = g_strdup_printf("sandboxd-%" G_GUINT64_FORMAT, ++*count);
        size_t size = 0;
        g_autofree guchar *certificate = g_base64_decode(digits, &size);
        bytes_add_number(entries, 4, TRUSTED_CERTIFICATE);
        text_add(entries, alias);
        bytes_add_number(entries, 8, (guint64)(g_get_real_time() / MSEC));
        text_add(entries, "X.509");
        bytes_add_sized(entries, 4, (Bytes){certificate, size});
    }
}

GByteArray *keystore_extend(const GString *store, const char *added, const char *bundle) {
    g_autoptr(GByteArray) entries = g_byte_array_new();
    guint64 count = 0;
    if (store->len >= HEADER_SIZE + DIGEST_SIZE && memcmp(store->str, MAGIC, MAGIC_SIZE) == 0) {
        Bytes rest = {(const guint8 *)store->str + MAGIC_SIZE, store->len - MAGIC_SIZE - DIGEST_SIZE};
        bytes_take_number(&rest, 4, &count);
        g_byte_array_append(entries, rest.at, (guint)rest.left);
    } else {
        certificates_add(entries, &count, bundle);
    }
    certificates_add(entries, &count, added);

    GByteArray *made = g_byte_array_append(g_byte_array_new(), (const guint8 *)MAGIC, MAGIC_SIZE);
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
    guint8 digest[DIGEST_SIZE];
    bytes_add_number(made, 4, count);
    g_byte_array_append(made, entries->data, entries->len);
    g_checksum_update(sum, (const guchar *)DIGEST_KEY, sizeof DIGEST_KEY - 1);
    g_checksum_update(sum, made->data, made->len);
    g_checksum_get_digest(sum, digest, &(size_t){sizeof digest});
    return g_byte_array_append(made, digest, sizeof digest);
}
