#include "common/protocol/image.h"

#include "common/base/text.h"
#include "common/rules/rule.h"

#define DIGEST_DIGITS 64

bool text_is_digest(const char *text) {
    const char *digits = text && g_str_has_prefix(text, DIGEST_PREFIX) ? text + strlen(DIGEST_PREFIX) : "";
    return strspn(digits, "0123456789abcdef") == DIGEST_DIGITS && !digits[DIGEST_DIGITS];
}

char *digest_of(const GString *bytes) {
    g_autofree char *digits = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)bytes->str, bytes->len);
    return g_strconcat(DIGEST_PREFIX, digits, NULL);
}

const char *image_name_digest(const char *name) {
    const char *at = strchr(name, '@');
    const char *digest = at ? at + 1 : name;
    return text_is_digest(digest) ? digest : NULL;
}

bool image_name_check(const char *name, GError **error) {
    g_autofree char *shown = text_quote(name);
    if (!g_ascii_isalnum(name[0]) || strlen(name) > IMAGE_NAME_LIMIT ||
        name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-:/@")] || strstr(name, "//"))
        return error_set(error, ERROR_INVALID,
                         "%s is no name for an image: write it like debian:12 or registry.example.com/team/tools, in "
                         "at most %d letters, digits and . _ - : /",
                         shown, IMAGE_NAME_LIMIT);
    if ((strchr(name, '@') || g_str_has_prefix(name, DIGEST_PREFIX)) && !image_name_digest(name))
        return error_set(error, ERROR_INVALID, "%s has no whole digest, which is sha256: and %d digits from 0-9a-f",
                         shown, DIGEST_DIGITS);
    return true;
}

char *image_rule_settle(const char *text) {
    Rule rule;
    bool named =
        rule_parse(text, &rule, NULL) && rule.kind == RULE_HOST && !rule.any_port && !str_equal(rule.host, "localhost");
    return named ? rule_settle("allow", text, NULL) : NULL;
}
