#include "helpers/gateway/passage/sniff.h"

#include "common/base/bytes.h"
#include "common/rules/rule.h"

enum {
    TLS_FIRST_TYPE = 20,
    TLS_LAST_TYPE = 24,
    TLS_HANDSHAKE = 22,
    TLS_CLIENT_HELLO = 1,
    TLS_SERVER_NAME = 0,
    TLS_HELLO_FIXED = 34
};

#define METHOD_LIMIT 24
#define METHOD_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "!#$%&'*+-.^_`|~"

static bool name_matches(const char *text, size_t size, const char *host, char **other) {
    g_autofree char *copy = g_strndup(text, size);
    g_autofree char *name = strlen(copy) == size && g_str_is_ascii(copy) ? host_normalize(copy) : NULL;
    if (str_equal(name, host))
        return true;
    *other = g_steal_pointer(&name);
    return false;
}

static bool server_names_match(Bytes extension, const char *host, char **other) {
    Bytes names;
    if (!bytes_take_sized(&extension, 2, &names) || extension.left > 0 || names.left == 0)
        return false;
    for (Bytes type, name; names.left > 0;)
        if (!bytes_take(&names, 1, &type) || !bytes_take_sized(&names, 2, &name) ||
            !name_matches((const char *)name.at, name.left, host, other))
            return false;
    return true;
}

static Sniff hello_check(Bytes hello, const char *host, char **other) {
    Bytes skipped;
    Bytes extensions = {0};
    Sniff verdict = SNIFF_NAMELESS;
    /* Version and random, then the session, the ciphers and the compression methods. */
    if (!bytes_take(&hello, TLS_HELLO_FIXED, &skipped) || !bytes_take_sized(&hello, 1, &skipped) ||
        !bytes_take_sized(&hello, 2, &skipped) || !bytes_take_sized(&hello, 1, &skipped) ||
        (hello.left > 0 && !bytes_take_sized(&hello, 2, &extensions)) || hello.left > 0)
        return SNIFF_MISMATCH;
    for (Bytes type, body; extensions.left > 0;) {
        if (!bytes_take(&extensions, 2, &type) || !bytes_take_sized(&extensions, 2, &body))
            return SNIFF_MISMATCH;
        if (type.at[0] != 0 || type.at[1] != TLS_SERVER_NAME)
            continue;
        if (!server_names_match(body, host, other))
            return SNIFF_MISMATCH;
        verdict = SNIFF_PASS;
    }
    return verdict;
}

/* A hello may be spread over any number of records. */
static Sniff tls_check(Bytes data, const char *host, char **other) {
    g_autoptr(GByteArray) handshake = g_byte_array_new();
    for (Bytes header, record; bytes_take(&data, 3, &header) && bytes_take_sized(&data, 2, &record);) {
        if (header.at[0] != TLS_HANDSHAKE)
            return SNIFF_MISMATCH;
        g_byte_array_append(handshake, record.at, (guint)record.left);
        Bytes rest = {handshake->data, handshake->len};
        Bytes type;
        Bytes hello;
        if (bytes_take(&rest, 1, &type) && bytes_take_sized(&rest, 3, &hello))
            return type.at[0] == TLS_CLIENT_HELLO ? hello_check(hello, host, other) : SNIFF_MISMATCH;
    }
    return SNIFF_MORE;
}

static bool authority_matches(const char *authority, size_t size, const char *host, char **other) {
    const char *colon = memrchr(authority, ':', size);
    bool has_port = colon && strspn(colon + 1, G_CSET_DIGITS) >= size - (size_t)(colon + 1 - authority);
    return name_matches(authority, has_port ? (size_t)(colon - authority) : size, host, other);
}

static bool target_matches(const char *request_line, const char *host, char **other) {
    const char *target = request_line + strcspn(request_line, " \t");
    target += strspn(target, " \t");
    if (target[0] == '/' || target[0] == '*')
        return true;
    const char *scheme_end = target + strspn(target, G_CSET_a_2_z G_CSET_A_2_Z);
    if (g_str_has_prefix(scheme_end, "://"))
        target = scheme_end + 3;
    return authority_matches(target, strcspn(target, "/? \t"), host, other);
}

static Sniff headers_check(char **lines, const char *host, char **other) {
    if (!target_matches(lines[0], host, other))
        return SNIFF_MISMATCH;
    /* The last piece is a line that hasn't ended yet. */
    for (char **line = lines + 1; line[1]; line++) {
        if (str_equal(*line, "") || str_equal(*line, "\r"))
            return SNIFF_HTTP1;
        /* Servers disagree about folded lines and bare carriage returns. */
        const char *carriage = strchr(*line, '\r');
        char *colon = strchr(*line, ':');
        if (g_ascii_isspace(**line) || (carriage && carriage[1]) || !colon)
            return SNIFF_MISMATCH;
        *colon = '\0';
        const char *value = g_strstrip(colon + 1);
        if (g_ascii_strcasecmp(g_strchomp(*line), "host") == 0 && !authority_matches(value, strlen(value), host, other))
            return SNIFF_MISMATCH;
    }
    return SNIFF_MORE;
}

/* Other protocols wait for an answer after a line or a few bytes, so only what can still become a request line is
 * ever held back. */
static Sniff http_check(Bytes data, const char *host, bool web, char **other) {
    g_autofree char *copy = g_strndup((const char *)data.at, data.left);
    bool has_nul = strlen(copy) < data.left;
    const char *text = copy + strspn(copy, "\r\n \t");
    size_t method = strspn(text, METHOD_CHARACTERS);
    if (text[method] && (method == 0 || !strchr(" \t", text[method])))
        return SNIFF_PASS;
    bool usual =
        method <= METHOD_LIMIT && strspn(text, G_CSET_A_2_Z G_CSET_a_2_z "-_") == method && !strchr(" \t", copy[0]);
    if (!strchr(text, '\n'))
        return has_nul || !(web || usual) ? SNIFF_PASS : SNIFF_MORE;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    if (str_equal(lines[0], "PRI * HTTP/2.0\r"))
        return SNIFF_HTTP2;
    if (!strcasestr(lines[0], "HTTP/"))
        return SNIFF_PASS;
    Sniff verdict = headers_check(lines, host, other);
    return verdict == SNIFF_MORE && has_nul ? SNIFF_MISMATCH : verdict;
}

Sniff sniff_check(const guint8 *data, size_t size, const char *host, bool web, char **other) {
    Bytes bytes = {data, size};
    if (size == 0)
        return SNIFF_MORE;
    /* A hello in SSL 2's format has no room for a name. */
    if (web && (data[0] & 0x80) && (size < 4 || (data[2] == TLS_CLIENT_HELLO && data[3] == 3)))
        return size < 4 ? SNIFF_MORE : SNIFF_NAMELESS;
    /* Some servers skip an alert that comes first, and ignore the version of the first record. */
    bool tls = web ? data[0] >= TLS_FIRST_TYPE && data[0] <= TLS_LAST_TYPE
                   : data[0] == TLS_HANDSHAKE && (size < 2 || data[1] == 3);
    Sniff verdict = tls ? tls_check(bytes, host, other) : http_check(bytes, host, web, other);
    return verdict == SNIFF_MORE && size >= SNIFF_LIMIT ? SNIFF_MISMATCH : verdict;
}
