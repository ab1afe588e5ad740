#include "common/trees/git-settings.h"

#include "common/system/credentials.h"
#include "common/trees/git-config.h"
#include "common/trees/risk.h"

#include <fnmatch.h>

/* Whatever their values. */
static const char safe_keys[] =
    "advice.* am.keepcr am.threeway apply.whitespace author.email author.name blame.date branch.autosetupmerge "
    "branch.autosetuprebase branch.sort branch.*.description branch.*.gh-merge-base branch.*.merge branch.*.rebase "
    "branch.*.vscode-merge-base checkout.defaultremote checkout.guess color.* column.* commit.cleanup commit.verbose "
    "committer.email committer.name core.abbrev core.autocrlf core.bare core.checkstat core.commitgraph "
    "core.compression core.eol core.filemode core.ignorecase core.logallrefupdates core.longpaths core.multipackindex "
    "core.precomposeunicode core.preloadindex core.quotepath core.repositoryformatversion core.safecrlf "
    "core.sparsecheckout core.sparsecheckoutcone core.symlinks core.trustctime core.untrackedcache core.whitespace "
    "diff.algorithm diff.colormoved diff.context diff.mnemonicprefix diff.noprefix diff.renamelimit diff.renames "
    "diff.submodule extensions.objectformat extensions.refstorage extensions.relativeworktrees "
    "extensions.worktreeconfig feature.manyfiles fetch.parallel fetch.prune fetch.prunetags fetch.recursesubmodules "
    "fetch.writecommitgraph gc.auto gc.autodetach gc.autopacklimit grep.linenumber grep.patterntype i18n.* "
    "index.sparse "
    "index.version init.defaultbranch lfs.fetchexclude lfs.fetchinclude lfs.repositoryformatversion lfs.*.access "
    "lfs.*.locksverify log.abbrevcommit log.date log.decorate log.excludedecoration log.follow maintenance.auto "
    "merge.autostash merge.conflictstyle merge.ff merge.log merge.renamelimit merge.renames pull.autostash pull.ff "
    "pull.rebase push.autosetupremote push.default push.followtags push.recursesubmodules rebase.autosquash "
    "rebase.autostash rebase.updaterefs remote.*.fetch remote.*.gh-resolved remote.*.mirror "
    "remote.*.partialclonefilter "
    "remote.*.promisor remote.*.prune remote.*.push remote.*.skipdefaultupdate remote.*.tagopt rerere.autoupdate "
    "rerere.enabled status.branch status.short status.showuntrackedfiles status.submodulesummary submodule.active "
    "submodule.recurse submodule.*.active submodule.*.branch submodule.*.ignore submodule.*.shallow tag.sort "
    "user.email user.name user.useconfigonly";
static const char address_keys[] =
    "branch.*.pushremote branch.*.remote remote.pushdefault remote.*.pushurl remote.*.url "
    "submodule.*.url";
static const char file_keys[] =
    "alias.* browser.*.cmd browser.*.path core.alternaterefscommand core.askpass core.editor core.fsmonitor "
    "core.gitproxy core.pager core.sshcommand credential*.helper diff.external diff.*.command diff.*.textconv "
    "difftool.*.cmd difftool.*.path filter.*.clean filter.*.process filter.*.smudge gpg*.program "
    "gpg.ssh.defaultkeycommand guitool.*.cmd hook.*.command imap.tunnel include.path includeif.*.path "
    "interactive.difffilter lfs.customtransfer.*.path man.*.cmd man.*.path merge.*.driver mergetool.*.cmd "
    "mergetool.*.path pager.* sendemail*cmd sendemail*.smtpserver sequence.editor submodule.*.update tar.*.command "
    "trailer.*.cmd trailer.*.command uploadpack.packobjectshook";
static const char login_keys[] = "http*.extraheader *.password *.smtppass *.token *.oauthtoken";

static bool key_is_among(const char *key, const char *list) {
    g_auto(GStrv) patterns = g_strsplit(list, " ", -1);
    for (char **pattern = patterns; *pattern; pattern++)
        if (fnmatch(*pattern, key, 0) == 0)
            return true;
    return false;
}

/* Any other scheme, and "NAME::", is the name of a program. */
static bool address_is_safe(const char *address) {
    const char *rest = strstr(address, "://");
    g_autofree char *scheme = rest ? g_strndup(address, (size_t)(rest - address)) : NULL;
    if (scheme && !g_strv_contains(STRV("https", "http", "ssh", "git", "file"), scheme))
        return false;
    const char *host = rest ? rest + strlen("://") : address;
    /* An ssh configuration can put the host's name in a command line. */
    size_t length = strcspn(host, "/");
    bool plain = strspn(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._~@:+[]") >= length;
    return plain && host[0] != '-' && (rest || !strstr(address, "::")) && !strpbrk(address, "\r\n") &&
           !strcasestr(address, "%0");
}

/* A submodule's git folder names its work tree, which must lie in the superproject's. */
static bool work_tree_is_safe(const char *file, const char *value) {
    const char *modules = strstr(file, "/.git/modules/");
    const char *in_worktree = strstr(file, "/.git/worktrees/");
    g_autofree char *folder = g_path_get_dirname(file);
    g_autofree char *tree = g_canonicalize_filename(value, folder);
    g_autofree char *real = realpath(tree, NULL);
    const char *rest = value;
    while (g_str_has_prefix(rest, "../"))
        rest += strlen("../");
    if (strstr(rest, "..") || path_is_gits(tree) || (real && !str_equal(real, tree)))
        return false;
    if (modules)
        return strncmp(tree, file, (size_t)(modules - file) + 1) == 0;
    /* In a linked worktree it lies elsewhere, and has been told of its git folder by now. */
    g_autofree char *pointer = g_build_filename(tree, ".git", NULL);
    g_autoptr(GString) text = in_worktree ? file_read(AT_FDCWD, pointer, PATH_MAX) : NULL;
    if (!text || !g_str_has_prefix(text->str, "gitdir: "))
        return false;
    g_autofree char *named = g_canonicalize_filename(g_strchomp(text->str) + strlen("gitdir: "), tree);
    return str_equal(named, folder);
}

bool setting_is_safe(const char *file, const char *key, const char *value) {
    if (key_is_among(key, safe_keys))
        return true;
    if (key_is_among(key, address_keys))
        return !value || address_is_safe(value);
    if (key_is_among(key, "submodule.*.update"))
        return !value || g_strv_contains(STRV("checkout", "rebase", "merge", "none"), value);
    return str_equal(key, "core.worktree") && (!value || work_tree_is_safe(file, value));
}

bool setting_names_file(const char *key) {
    return key_is_among(key, file_keys);
}

/* A token can also stand in the place of the user's name, so over HTTP that goes too. */
static char *login_strip(const char *text) {
    const char *host = strstr(text, "://");
    const char *end = host ? host + 3 + strcspn(host + 3, "/ ") : NULL;
    const char *at = host ? memrchr(host, '@', (size_t)(end - host)) : NULL;
    if (!at || (host - text >= 3 && strncmp(host - 3, "ssh", 3) == 0))
        return g_strdup(text);
    return g_strdup_printf("%.*s%s", (int)(host + 3 - text), text, at + 1);
}

static bool text_has_login(const char *text) {
    g_autofree char *stripped = login_strip(text);
    return !str_equal(stripped, text);
}

static bool lists_equal(GPtrArray *one, GPtrArray *other) {
    return g_strv_equal(list_strv(one), list_strv(other));
}

static GString *logins_remove(const GString *host) {
    g_autoptr(GPtrArray) entries = config_parse(host);
    if (!entries)
        return NULL;
    GString *view = g_string_new(host->str);
    for (unsigned i = 0; i < entries->len; i++) {
        const ConfigEntry *entry = entries->pdata[i];
        bool dropped =
            key_is_among(entry->key, login_keys) || text_has_login(entry->key) ||
            (key_is_among(entry->key, "credential*.helper") && entry->value && text_has_credential(entry->value));
        if (!dropped && !(entry->value && text_has_login(entry->value)))
            continue;
        g_autoptr(GPtrArray) values = config_values(entries, entry->key);
        g_autoptr(GPtrArray) stripped = list_new();
        for (unsigned j = 0; !dropped && j < values->len; j++)
            g_ptr_array_add(stripped, login_strip(values->pdata[j]));
        config_set(view, entry->key, list_strv(stripped));
    }
    return view;
}

bool settings_override(GString *text, GVariant *overrides) {
    for (size_t i = 0; overrides && i < g_variant_n_children(overrides); i++) {
        const char *key = NULL;
        g_variant_get_child(overrides, i, "{&sv}", &key, NULL);
        g_auto(GStrv) values = dict_strings(overrides, key);
        if (!config_set(text, key, (const char *const *)values))
            return false;
    }
    return true;
}

GString *settings_view(const GString *host, GVariant *overrides) {
    g_autoptr(GString) view = logins_remove(host);
    return view && settings_override(view, overrides) ? g_steal_pointer(&view) : NULL;
}

static bool change_is_safe(const char *file, GPtrArray *host, const char *key, GPtrArray *values) {
    g_autoptr(GPtrArray) replaced = config_values(host, key);
    if (!setting_is_safe(file, key, NULL))
        return false;
    for (unsigned i = 0; i < replaced->len; i++)
        if (text_has_login(replaced->pdata[i]))
            return false;
    /* The host sends that header to whichever remote it is given. */
    if (config_get(host, "http.extraheader") && g_str_has_suffix(key, "url") && values->len > 0)
        return false;
    for (unsigned i = 0; i < values->len; i++)
        if (!setting_is_safe(file, key, values->pdata[i]) || text_has_login(values->pdata[i]))
            return false;
    return true;
}

bool settings_absorb(const char *file, const GString *written, GString *host, GVariant **overrides) {
    g_autoptr(GString) plain = logins_remove(host);
    g_autoptr(GString) view = settings_view(host, *overrides);
    g_autoptr(GPtrArray) now = view ? config_parse(written) : NULL;
    if (!now)
        return false;
    g_autoptr(GPtrArray) before = config_parse(view);
    g_autoptr(GPtrArray) without = config_parse(plain);
    g_autoptr(GPtrArray) real = config_parse(host);
    if (!before || !without || now->len > before->len + CONFIG_CHANGES_LIMIT)
        return false;
    g_autoptr(GPtrArray) keys = config_keys(now);
    g_ptr_array_extend_and_steal(keys, config_keys(before));

    g_auto(GVariantDict) own = G_VARIANT_DICT_INIT(*overrides);
    for (const char *const *key = list_strv(keys); *key; key++) {
        g_autoptr(GPtrArray) old_values = config_values(before, *key);
        g_autoptr(GPtrArray) values = config_values(now, *key);
        if (lists_equal(old_values, values))
            continue;
        if (!g_utf8_validate(*key, -1, NULL))
            return false;
        g_autoptr(GPtrArray) hosts = config_values(without, *key);
        g_variant_dict_remove(&own, *key);
        if (lists_equal(hosts, values))
            continue;
        if (change_is_safe(file, real, *key, values))
            config_set(host, *key, list_strv(values));
        else
            g_variant_dict_insert_value(&own, *key, value_bytes_list(list_strv(values)));
    }
    g_variant_unref(*overrides);
    *overrides = g_variant_ref_sink(g_variant_dict_end(&own));
    return g_variant_n_children(*overrides) <= CONFIG_CHANGES_LIMIT;
}
