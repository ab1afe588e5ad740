/* Which parts of the file system a sandbox has of its own, and which it always shares with the host. */
#pragma once

#include "common/base/dict.h"

/* Shared read-only; the ones that are links on the host are links inside. */
#define LAYOUT_SYSTEM STRV("/usr", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
/* Views of the kernel, which are never shared. */
#define LAYOUT_KERNEL STRV("/proc", "/sys", "/dev")

#define SHARES_LIMIT 1024
#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

/* Where every sandbox has the program that copies and watches files. */
#define FILES_INSIDE "/.sandbox/files"
/* What stands in for a browser while an agent runs. */
#define BROWSER_FOLDER "/run/sandbox-browser"
#define BROWSER_INSIDE BROWSER_FOLDER "/xdg-open"
#define BROWSER_URL_LIMIT 4096

/* A project's own template, at the top of its workspace. */
#define PROJECT_FILE ".sandbox.conf"
/* The origins of the rules, paths and settings that the owner chose in person. Any other origin is a file and line, or
 * a part of the planner. */
#define ORIGIN_COMMAND "command line"
#define ORIGIN_APPROVAL "approved request"
#define ORIGIN_WORKSPACE "the workspace"
#define ORIGIN_REPOSITORY "the workspace's repository"
#define ORIGIN_GIT_SETTINGS "your git settings"
#define ORIGIN_TOOLCHAIN "your toolchain"
#define ORIGIN_AGENT "an agent's program"
/* The user's git settings inside, and copies of the files that they name. An image's root gets them anew at each start
 * because the name has "sandboxd" in it. */
#define GIT_SETTINGS_INSIDE "/etc/sandboxd-git"
/* Those that apply while the sandbox has any ssh key, and while it has the one that signs. */
#define GIT_WITH_KEY_CONFIG GIT_SETTINGS_INSIDE "/with-key"
#define GIT_SIGNING_CONFIG GIT_SETTINGS_INSIDE "/signing"
/* The text of the user's global ignore file. */
#define GIT_IGNORE_INSIDE "/etc/gitignore"
/* The same, and then the hidden files, which the guard adds. */
#define GIT_HIDDEN_INSIDE "/.sandbox/gitignore"
/* Git's further settings, which depend on how the workspace is shared. Stored plans name this path. */
#define GIT_SANDBOX_CONFIG "/etc/gitconfig.review"
/* In a sandbox's folder: what it has written to git's folders that the host has not been given. The number is the
 * format's version. */
#define PRIVATE_STORE "private-1"
/* What the daemon provides, and changes while the sandbox runs, once there are secrets, ssh keys or request rules. */
#define LIVE_INSIDE "/.sandbox/live"
/* What stands inside for a token in the path of a registry's address. */
#define ADDRESS_TOKEN "sandboxd-login"
/* Where distributions keep their list of certificate authorities. */
#define CERTIFICATE_BUNDLES                                                                                            \
    STRV("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
/* In a sandbox with an image: the host's authorities, which the image may lack. */
#define BUNDLE_INSIDE "/.sandbox/authorities.pem"

/* Whether sandboxd chose it, so that the screen keeps its credentials out. */
static inline bool share_is_automatic(GVariant *share) {
    const char *origin = dict_string(share, "origin");
    return origin && g_strv_contains(STRV(ORIGIN_TOOLCHAIN, ORIGIN_GIT_SETTINGS, ORIGIN_AGENT), origin);
}

/* Whether one of LAYOUT_SYSTEM is a link into /usr, which it then is inside too. */
static inline bool system_link_is_kept(const char *path) {
    g_autofree char *link = g_file_read_link(path, NULL);
    return link && (g_str_has_prefix(link, "usr/") || g_str_has_prefix(link, "/usr/"));
}

/* Whether a tree is a copy of the user's project, and not the sandbox's own home or root. */
static inline bool tree_is_project(GVariant *tree) {
    return !g_strv_contains(STRV("home", "root"), dict_string(tree, "name"));
}
