#include "common/certificate/certificate.h"

#include <openssl/rand.h>
#include <openssl/x509v3.h>

#define DAY (24L * 3600)
/* It lasts only while the sandbox runs, and must not expire first. */
#define AUTHORITY_DAYS 3650
#define HOST_DAYS 30
#define COMMON_NAME_LIMIT 64

EVP_PKEY *key_generate(void) {
    return EVP_EC_gen("P-256");
}

static bool extension_add(X509 *certificate, X509 *issuer, int kind, const char *value) {
    X509V3_CTX context;
    X509V3_set_ctx_nodb(&context);
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool name_add(X509 *certificate, const char *part, const char *text) {
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), part, MBSTRING_UTF8, (const guchar *)text, -1,
                                      -1, 0);
}

/* issuer is NULL for the authority itself. */
static X509 *certificate_begin(X509 *issuer, EVP_PKEY *key, const char *name, long days) {
    g_autoptr(X509) certificate = X509_new();
    X509 *signer = issuer ? issuer : certificate;
    guint64 serial = 0;
    bool made = certificate && RAND_bytes((guchar *)&serial, sizeof serial) == 1 &&
                X509_set_version(certificate, X509_VERSION_3) &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial >> 1 | 1) &&
                X509_gmtime_adj(X509_getm_notBefore(certificate), -2 * DAY) &&
                X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY) && X509_set_pubkey(certificate, key) &&
                name_add(certificate, "O", "sandboxd") &&
                (strlen(name) > COMMON_NAME_LIMIT || name_add(certificate, "CN", name)) &&
                X509_set_issuer_name(certificate, X509_get_subject_name(signer)) &&
                extension_add(certificate, signer, NID_subject_key_identifier, "hash") &&
                extension_add(certificate, signer, NID_authority_key_identifier, "keyid:always");
    return made ? g_steal_pointer(&certificate) : NULL;
}

X509 *certificate_make_authority(EVP_PKEY *key, const char *name) {
    g_autoptr(X509) made = certificate_begin(NULL, key, name, AUTHORITY_DAYS);
    return made && extension_add(made, made, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
                   extension_add(made, made, NID_key_usage, "critical,keyCertSign,cRLSign") &&
                   X509_sign(made, key, EVP_sha256())
               ? g_steal_pointer(&made)
               : NULL;
}

X509 *certificate_issue(X509 *authority, EVP_PKEY *authority_key, EVP_PKEY *key, const char *host) {
    g_autoptr(X509) made = certificate_begin(authority, key, host, HOST_DAYS);
    g_autofree char *names = g_strconcat(g_hostname_is_ip_address(host) ? "IP:" : "DNS:", host, NULL);
    return made && extension_add(made, authority, NID_basic_constraints, "critical,CA:FALSE") &&
                   extension_add(made, authority, NID_key_usage, "critical,digitalSignature") &&
                   extension_add(made, authority, NID_ext_key_usage, "serverAuth") &&
                   extension_add(made, authority, NID_subject_alt_name, names) &&
                   X509_sign(made, authority_key, EVP_sha256())
               ? g_steal_pointer(&made)
               : NULL;
}
