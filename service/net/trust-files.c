#include "service/net/trust-files.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/backend/backend.h"
#include "service/model/project.h"
#include "service/model/rules.h"
#include "service/model/workers.h"
#include "service/net/rules.h"
#include "service/secrets/lending.h"

#include <sys/stat.h>
#include <sys/un.h>

#define PATIENCE (30 * SECONDS)
#define LIST_VARIABLES                                                                                                 \
    STRV("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
#define BUNDLE_VARIABLES                                                                                               \
    STRV("REQUESTS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "AWS_CA_BUNDLE", "DENO_CERT", "CONDA_SSL_VERIFY")

bool sandbox_inspects(const Sandbox *sandbox) {
    /* An engine and its containers read their authorities only once, so they need ours before any rule does. */
    if (sandbox->record->plan->containers)
        return true;
    g_autoptr(Rules) rules = rules_in_force(sandbox);
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        if (clause->web.path || clause->role == ROLE_SECRET || (clause->read_only && rules->mode != MODE_OPEN))
            return true;
    }
    return false;
}

bool trust_files_are_needed(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) keys = rules_of_kind(sandbox, "ssh-key");
    return keys->len > 0 || sandbox_inspects(sandbox);
}

static char *live_path(const Sandbox *sandbox, const char *name) {
    return g_build_filename(sandbox->run_folder, "live", name, NULL);
}

static bool live_write(const Sandbox *sandbox, const char *name, const char *text, GError **error) {
    g_autofree char *path = live_path(sandbox, name);
    return file_publish(path, text, strlen(text), error);
}

static GVariant *authority_name(const Sandbox *sandbox) {
    return g_variant_new_take_string(g_strconcat("Sandbox ", sandbox->id, NULL));
}

void trust_files_prepare(const Sandbox *sandbox) {
    Job job = {.name = "authority",
               .program = "sandbox-trust",
               .asks_for_scope = true,
               .user = sandbox->owner,
               .request =
                   dict_new("authority", authority_name(sandbox), "folder", value_bytes(sandbox->run_folder), NULL),
               .timeout = PATIENCE};
    g_autoptr(GVariant) reply = workers_run(&job, NULL);
}

/* A standby is not yet among its owner's sandboxes. */
static bool plan_can_write(const Plan *plan, const char *path) {
    for (unsigned i = 0; i < plan->shares->len; i++) {
        const Share *share = plan->shares->pdata[i];
        if (share->writable && path_within(path, share->path))
            return true;
    }
    return false;
}

/* The gateway trusts the owner's own authorities, unless a sandbox could have added to them. */
static GVariant *trust_describe(const Sandbox *sandbox) {
    const Plan *plan = sandbox->record->plan;
    g_autoptr(GVariant) folders = g_variant_ref_sink(sandboxes_writable_folders(sandbox->owner));
    g_autofree const char **untrusted = g_variant_get_bytestring_array(folders, NULL);
    char **env = (char **)list_strv(plan->env);
    g_auto(GStrv) search_path =
        g_strsplit(g_environ_getenv(env, "PATH") ? g_environ_getenv(env, "PATH") : "", ":", 256);
    g_autoptr(GPtrArray) lists = list_new();
    g_autoptr(GPtrArray) anchors = list_new();
    for (const char *const *path = list_strv(plan->certificates); *path; path++) {
        list_add(lists, *path);
        /* A Java runtime's store is only covered: it is in no format that the gateway reads. */
        if (!path_within_any(*path, untrusted) && !plan_can_write(plan, *path) && !certificates_are_javas(*path))
            list_add(anchors, *path);
    }
    for (const char *const *name = LIST_VARIABLES; *name; name++)
        if (g_environ_getenv(env, *name))
            list_add_unique(lists, g_environ_getenv(env, *name));
    return dict_new("authority", authority_name(sandbox), "lists", value_bytes_list(list_strv(lists)), "anchors",
                    value_bytes_list(list_strv(anchors)), "search-path",
                    value_bytes_list((const char *const *)search_path), "containers", value_flag(plan->containers),
                    NULL);
}

static bool trust_install(Sandbox *sandbox, bool inspects, GError **error) {
    g_autoptr(GVariant) trust = g_variant_ref_sink(inspects ? trust_describe(sandbox) : dict_new(NULL));
    return backend_of(sandbox)->install_trust(sandbox, trust, error);
}

/* Open to all, below a folder that only root can pass. */
static bool agent_listen(const Sandbox *sandbox, TrustFiles *trust_files, GError **error) {
    g_autofree char *path = live_path(sandbox, "ssh-agent");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    unlink(path);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        chmod(path, 0666) < 0)
        return error_errno(error, "cannot listen on %s", path);
    trust_files->agent = fd_steal(&fd);
    return true;
}

/* Without them, ssh asks, as it does for any new host. */
static void known_hosts_copy(const Sandbox *sandbox, TrustFiles *trust_files) {
    g_autoptr(GPtrArray) hosts = rules_of_kind(sandbox, "allow");
    Rule rule;
    for (unsigned i = hosts->len; i-- > 0;)
        if (!rule_parse(hosts->pdata[i], &rule, NULL) || (rule.port == 0 && !rule.any_port) ||
            rule.kind == RULE_SUBDOMAINS)
            g_ptr_array_remove_index(hosts, i);
    /* The owner's files can hang, and a denial or a new policy must not wait for them. */
    bool known = true;
    for (const char *const *host = list_strv(hosts); *host; host++)
        known = known && trust_files->known_hosts && list_has(trust_files->known_hosts, *host);
    if (known)
        return;
    g_clear_pointer(&trust_files->known_hosts, g_ptr_array_unref);
    trust_files->known_hosts = g_ptr_array_ref(hosts);
    GVariant *request =
        dict_new("uid", value_number(sandbox->owner), "untrusted", sandboxes_writable_folders(sandbox->owner), "hosts",
                 value_texts(list_strv(hosts)), NULL);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){.name = "known-hosts", .user = sandbox->owner, .request = request, .timeout = PATIENCE}, NULL);
    if (dict_string(reply, "text"))
        live_write(sandbox, "known_hosts", dict_string(reply, "text"), NULL);
}

bool trust_files_sync(Sandbox *sandbox, TrustFiles *trust_files, GError **error) {
    if (!trust_files->attached && !trust_files_are_needed(sandbox))
        return true;
    g_autoptr(GPtrArray) keys = rules_of_kind(sandbox, "ssh-key");
    g_autoptr(GVariant) settings = lending_settings(sandbox);
    g_autofree char *live = live_path(sandbox, NULL);
    bool inspects = sandbox_inspects(sandbox);
    if ((mkdir(live, 0755) < 0 && errno != EEXIST) || chmod(live, 0755) < 0)
        return error_errno(error, "cannot make %s", live);
    for (const char *const *name = STRV("gitconfig", "npmrc", "netrc"); *name; name++)
        if (!live_write(sandbox, *name, dict_string(settings, *name), error))
            return false;
    if (keys->len > 0 && trust_files->agent < 0 && !agent_listen(sandbox, trust_files, error))
        return false;
    if (keys->len > 0)
        known_hosts_copy(sandbox, trust_files);
    if ((!trust_files->attached || (inspects && !trust_files->trusts)) && !trust_install(sandbox, inspects, error))
        return false;
    trust_files->attached = true;
    trust_files->trusts |= inspects;
    return true;
}

GVariant *trust_files_describe(const Sandbox *sandbox, const TrustFiles *trust_files, GVariant *policy, Fds *fds) {
    g_autoptr(GVariant) held = g_variant_ref_sink(policy);
    g_autofree char *authority = g_build_filename(sandbox->run_folder, "authority", NULL);
    g_autofree char *anchors = g_build_filename(sandbox->run_folder, "anchors", NULL);
    int files[] = {open(authority, O_RDONLY | O_CLOEXEC), open(anchors, O_RDONLY | O_CLOEXEC)};
    return dict_with(held, "authority", fds_give(fds, &files[0]), "anchors", fds_give(fds, &files[1]), "agent",
                     fds_copy(fds, trust_files->agent), "rules-version",
                     trust_files_are_needed(sandbox) ? value_number(RULES_VERSION) : NULL, NULL);
}

/* An image's own store can't be covered, since its root may replace it, or install Java later. */
static void java_store_set(GPtrArray *env) {
    const char *options = g_environ_getenv((char **)list_strv(env), "JAVA_TOOL_OPTIONS");
    g_autofree char *assignment = g_strconcat("JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=" LIVE_INSIDE "/cacerts",
                                              options ? " " : NULL, options, NULL);
    assignments_set(env, assignment);
}

void trust_files_add_variables(const Sandbox *sandbox, const TrustFiles *trust_files, GPtrArray *env) {
    for (const char *const *name = BUNDLE_VARIABLES; trust_files->trusts && *name; name++)
        if (!g_environ_getenv((char **)list_strv(env), *name))
            g_ptr_array_add(env, g_strconcat(*name, "=" LIVE_INSIDE "/bundle.pem", NULL));
    if (trust_files->trusts && sandbox->record->image != NULL)
        java_store_set(env);
    lending_add_variables(sandbox, env);
}

void trust_files_include(GPtrArray *files) {
    for (unsigned i = 0; i < files->len; i++) {
        if (!str_equal(dict_string(files->pdata[i], "path"), "/etc/gitconfig"))
            continue;
        g_autoptr(GVariant) file = files->pdata[i];
        g_autofree char *text =
            g_strconcat(dict_string(file, "text"), "[include]\n\tpath = " LIVE_INSIDE "/gitconfig\n", NULL);
        files->pdata[i] = g_variant_ref_sink(dict_with(file, "text", value_bytes(text), NULL));
    }
    dicts_add(files, dict_new("path", value_bytes("/etc/ssh/ssh_config"), "text",
                              value_bytes("GlobalKnownHostsFile " LIVE_INSIDE "/known_hosts\n"), NULL));
}

void trust_files_remove(const Sandbox *sandbox) {
    g_autofree char *live = live_path(sandbox, NULL);
    g_autoptr(GDir) listing = g_dir_open(live, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = live_path(sandbox, name);
        unlink(path);
    }
    for (const char *const *name = STRV("live", "authority", "authority.new", "anchors", "anchors.new"); *name;
         name++) {
        g_autofree char *path = g_build_filename(sandbox->run_folder, *name, NULL);
        (void)remove(path);
    }
}
