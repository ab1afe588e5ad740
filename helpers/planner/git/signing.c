/* Signing works inside only through an ssh key that the sandbox is lent. The settings that ask for it go in a file of
 * their own, which the daemon includes for as long as the sandbox has the user's key. */
#include "common/protocol/layout.h"
#include "helpers/planner/git/git.h"

#define LITERAL_PREFIX "key::"

/* The line of a public key that user.signingkey gives or names. It may name the private half. */
static char *public_key_find(const Planner *planner, const char *value) {
    if (g_str_has_prefix(value, LITERAL_PREFIX))
        return g_strdup(value + strlen(LITERAL_PREFIX));
    if (g_str_has_prefix(value, "ssh-"))
        return g_strdup(value);
    g_autofree char *given = git_path_expand(planner, value);
    g_autofree char *path = g_strconcat(given, g_str_has_suffix(given, ".pub") ? "" : ".pub", NULL);
    g_autoptr(GString) text = git_file_read(planner, path);
    return text ? g_strdup(text->str) : NULL;
}

/* Writes the setting that chooses the key, and returns its fingerprint; NULL if it is no public key. */
static char *key_choose(const Planner *planner, const char *value, GString *text) {
    g_autofree char *line = public_key_find(planner, value);
    g_auto(GStrv) words = g_strsplit_set(line ? line : "", " \r\n", 3);
    if (g_strv_length(words) < 2 || !g_str_has_prefix(words[1], "AAAA"))
        return NULL;
    g_autofree char *literal = g_strconcat(LITERAL_PREFIX, words[0], " ", words[1], NULL);
    git_setting_write(text, "user.signingkey", literal);
    size_t size = 0;
    g_autofree guint8 *key = g_base64_decode(words[1], &size);
    return ssh_fingerprint(key, size);
}

/* Writes each setting that signs as it is in force, and adds the keys of those that are on. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by the depth of includes */
static void switches_write(const Planner *planner, GPtrArray *all, GPtrArray *settings, GString *text, GPtrArray *on) {
    for (unsigned i = 0; i < settings->len; i++) {
        const GitSetting *setting = settings->pdata[i];
        if (setting->included)
            switches_write(planner, all, setting->included, text, on);
        if (setting->treatment != TREAT_SIGNING || setting_in_force(planner, all, setting->key) != setting)
            continue;
        git_setting_write(text, setting->key, setting->value);
        if (git_value_is_true(setting->value))
            list_add(on, setting->key);
    }
}

static void unsigned_tell(Planner *planner, GPtrArray *on, const char *signer) {
    g_autofree char *keys = g_strjoinv(", ", (char **)list_strv(on));
    if (!signer)
        planner_notice(planner,
                       "git inside does not sign, despite your %s: it can sign only with gpg.format=ssh, a public key "
                       "that it can read, and --ssh-key",
                       keys);
    else if (!planner_has_rule(planner, "ssh-key", *signer ? signer : NULL))
        planner_notice(planner, "git inside does not sign, despite your %s, until you lend it the key: --ssh-key %s",
                       keys, *signer ? signer : "FINGERPRINT");
}

char *signing_carry(Planner *planner, GPtrArray *settings) {
    const GitSetting *format = setting_in_force(planner, settings, "gpg.format");
    const GitSetting *key = setting_in_force(planner, settings, "user.signingkey");
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GPtrArray) on = list_new();
    char *signer = NULL;
    if (format && str_equal(format->value, "ssh"))
        signer = key && key->value ? key_choose(planner, key->value, text) : g_strdup("");
    switches_write(planner, settings, settings, text, on);
    planner_add_file(planner, GIT_SIGNING_CONFIG, text->str);
    if (on->len > 0)
        unsigned_tell(planner, on, signer);
    return signer;
}
