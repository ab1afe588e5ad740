#include "helpers/gateway/inspect/credentials.h"

#include "common/rules/known-secrets.h"

#define HEADER_ENDINGS                                                                                                 \
    STRV("authorization", "authentication", "api-key", "apikey", "-token", "-secret", "-password", "-auth",            \
         "auth-key", "access-key", "secret-key", "application-key", "subscription-key")
#define QUERY_NAMES                                                                                                    \
    STRV("access_token", "api_key", "api-key", "apikey", "auth_token", "oauth_token", "private_token", "client_secret")
/* The other half of a Basic pair could be somebody else's token, if it is longer and no e-mail address. */
#define LOGIN_LIMIT 20

bool field_is_credential(const char *name) {
    g_autofree char *spelled = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');
    for (const char *const *ending = HEADER_ENDINGS; *ending; ending++)
        if (g_str_has_suffix(spelled, *ending))
            return true;
    return g_strv_contains(STRV("token", "auth", "x-key"), spelled);
}

static Secret *secret_named(GPtrArray *secrets, const char *placeholder) {
    for (unsigned i = 0; i < secrets->len; i++)
        if (str_equal(((Secret *)secrets->pdata[i])->placeholder, placeholder))
            return secrets->pdata[i];
    return NULL;
}

/* A header's value, taken apart around its placeholder. */
typedef struct {
    Secret *secret;
    const char *token; /* what follows the scheme */
    GStrv pair;        /* of Basic: the login and the password */
} Credential;

static void credential_clear(Credential *credential) {
    g_strfreev(credential->pair);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Credential, credential_clear)

static Credential credential_parse(const char *value, GPtrArray *secrets) {
    size_t scheme = strspn(value, G_CSET_a_2_z G_CSET_A_2_Z "-");
    const char *token =
        value[scheme] == ' ' && scheme <= LOGIN_LIMIT ? value + scheme + strspn(value + scheme, " ") : value;
    Credential credential = {secret_named(secrets, token), token};
    if (credential.secret || g_ascii_strncasecmp(value, "basic ", strlen("basic ")) != 0)
        return credential;
    size_t size = 0;
    g_autofree guchar *decoded = g_base64_decode(token, &size);
    g_autofree char *plain = g_strndup((const char *)decoded, size);
    credential.pair = g_strsplit(plain ? plain : "", ":", 2);
    for (unsigned half = 0; half < 2 && g_strv_length(credential.pair) == 2 && !credential.secret; half++) {
        const char *other = credential.pair[1 - half];
        if (strlen(other) <= LOGIN_LIMIT || (half == 1 && strchr(other, '@') && !strchr(other, ' ')))
            credential.secret = secret_named(secrets, credential.pair[half]);
    }
    return credential;
}

static bool query_has_credential(const char *target, const char *host) {
    /* Elsewhere, "key" is an ordinary name. */
    return query_has(target, QUERY_NAMES) || (strcasestr(host, ".googleapis.com") && query_has(target, STRV("key")));
}

const char *credentials_check(const Head *request, GPtrArray *secrets, GPtrArray *used) {
    const char *host = head_get(request, head_get(request, "host") ? "host" : ":authority");
    const char *companion = NULL;
    for (const Field *field = request->fields; field < request->fields + request->count; field++) {
        /* No response of such a host sets a cookie inside, so any cookie has come from elsewhere. */
        if (field_is(field, "cookie") ||
            (field_is(field, "sec-websocket-protocol") && strcasestr(field->value, "api-key")))
            return field->name;
        if (!field_is_credential(field->name) || !*field->value || value_is(field->value, "bearer"))
            continue;
        g_auto(Credential) credential = credential_parse(field->value, secrets);
        if (!credential.secret && known_companion_header(host, field->name)) {
            companion = field->name;
            continue;
        }
        if (!credential.secret)
            return field->name;
        if (!g_ptr_array_find(used, credential.secret, NULL))
            g_ptr_array_add(used, credential.secret);
    }
    /* Without the owner's key beside it, it could stand for another account. */
    if (companion && used->len == 0)
        return companion;
    return query_has_credential(head_get(request, ":path"), host) ? "query" : NULL;
}

static char *basic_encode(const Credential *credential, const char *value) {
    bool is_password = str_equal(credential->pair[1], credential->secret->placeholder);
    g_autofree char *plain =
        g_strjoin(":", is_password ? credential->pair[0] : value, is_password ? value : credential->pair[1], NULL);
    return g_base64_encode((const guchar *)plain, strlen(plain));
}

void credentials_swap(Head *request, GPtrArray *secrets, Scrubber *scrubber) {
    for (Field *field = request->fields; field < request->fields + request->count; field++) {
        if (!field_is_credential(field->name))
            continue;
        g_auto(Credential) credential = credential_parse(field->value, secrets);
        if (!credential.secret)
            continue;
        const char *value = credential.secret->values->pdata[0];
        g_autofree char *encoded = credential.pair ? basic_encode(&credential, value) : NULL;
        g_autofree char *before = field->value;
        if (encoded)
            scrubber_add(scrubber, encoded, credential.token);
        field->value = g_strdup_printf("%.*s%s", (int)(credential.token - before), before, encoded ? encoded : value);
    }
}
