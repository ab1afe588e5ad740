/* sandbox-runtime's .srt-settings.json. */
#include "cli/import/formats.h"

#define SOCKETS "a socket accepts connections if its folder is shared, and no other of the host's does"
#define PROXY "the gateway needs no port inside, and takes an upstream proxy from https_proxy"
#define OPAQUE "the gateway doesn't look inside TLS, so no filter on requests is enforced"
#define MACOS "it is for macOS"
#define HELPER "it configures a helper that sandboxd doesn't use"
#define WEAKER "a template can't weaken the sandbox"
#define MANAGED "limits on users belong in the administrator's policy"

const Field srt_network_fields[] = {
    {"allowedDomains", .wish = WISH_ALLOW_HOST},
    {"deniedDomains", .wish = WISH_DENY_HOST},
    {"deniedDomainReasons", "a denial names its rule, and has no text of its own"},
    {"strictAllowlist", "an unlisted host fails anyway, unless you choose Network=ask"},
    {"allowManagedDomainsOnly", MANAGED},
    {"allowLocalBinding", "a sandbox can always listen on its own loopback, and Publish= opens a port to you"},
    {"allowUnixSockets", SOCKETS},
    {"allowAllUnixSockets", SOCKETS},
    {"allowMachLookup", MACOS},
    {"httpProxyPort", PROXY},
    {"socksProxyPort", PROXY},
    {"parentProxy", PROXY},
    {"mitmProxy", OPAQUE},
    {"tlsTerminate", OPAQUE},
    {0},
};

const Field srt_filesystem_fields[] = {
    {"allowRead", .wish = WISH_ALLOW_READ},
    {"denyRead", .wish = WISH_DENY_READ},
    {"allowWrite", .wish = WISH_ALLOW_WRITE},
    {"denyWrite", .wish = WISH_DENY_WRITE},
    {"allowGitConfig", "git's settings can be changed inside, and those that could run a program stay there"},
    {"allowManagedReadPathsOnly", MANAGED},
    {"disabled", "a sandbox always has a file system of its own"},
    {0},
};

static bool network_read(Draft *draft, const char *place, json_object *value, GError **error) {
    return fields_read(draft, place, value, TABLES(srt_network_fields), error);
}

static bool filesystem_read(Draft *draft, const char *place, json_object *value, GError **error) {
    return fields_read(draft, place, value, TABLES(srt_filesystem_fields), error);
}

/* Denied or masked, its contents must not be readable. */
static bool secret_file_read(Draft *draft, const char *place, json_object *value, GError **error) {
    g_autofree char *inner = g_strconcat(place, ".path", NULL);
    const char *path = string_read(inner, json_object_object_get(value, "path"), error);
    if (!path)
        return false;
    return draft_wish(draft, WISH_DENY_READ, inner, path, error);
}

static bool secret_files_read(Draft *draft, const char *place, json_object *value, GError **error) {
    return items_read(draft, place, value, secret_file_read, error);
}

static bool credentials_read(Draft *draft, const char *place, json_object *value, GError **error) {
    static const Field fields[] = {
        {"files", .read = secret_files_read},
        {"envVars", "your variables stay outside unless PassEnvironment= names them"},
        {0},
    };
    return fields_read(draft, place, value, TABLES(fields), error);
}

const Field srt_fields[] = {
    {"network", .read = network_read},
    {"filesystem", .read = filesystem_read},
    {"credentials", .read = credentials_read},
    {"ignoreViolations", "no template can keep a denial out of the log"},
    {"enableWeakerNestedSandbox", WEAKER},
    {"enableWeakerNetworkIsolation", WEAKER},
    {"allowAppleEvents", MACOS},
    {"allowPty", "a sandbox always has terminals of its own"},
    {"mandatoryDenySearchDepth", "no file is protected for its name alone; list it in ReadOnlyPaths="},
    {"ripgrep", HELPER},
    {"seccomp", HELPER},
    {"bwrapPath", HELPER},
    {"socatPath", HELPER},
    {"javaAgentJarPath", HELPER},
    {0},
};

static bool srt_read(Draft *draft, json_object *root, GError **error) {
    draft->writes_need_a_wish = json_object_object_get(root, "filesystem") != NULL;
    return fields_read(draft, "", root, TABLES(srt_fields), error);
}

const Format srt_format = {"sandbox-runtime", STRV("network", "filesystem"), srt_read};
