/* Which parts of the file system a sandbox has of its own, and which it always shares with the host. */
#pragma once

#include "common/base/dict.h"

/* Shared read-only: /usr, /opt, /bin and the like, and the folders that they or /usr/local are links to, such as
 * Silverblue's /var/usrlocal. What is a link on the host is a link inside. A process looks the links up only once. */
const char *const *layout_system(void);
#define LAYOUT_SYSTEM layout_system()
/* Views of the kernel, which are never shared. */
#define LAYOUT_KERNEL STRV("/proc", "/sys", "/dev")

#define SHARES_LIMIT 1024
#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

/* A sandbox without a project has these two. The first is kept in its home, under OWN_WORKSPACE_IN_HOME, and so
 * travels with it. The second is the home itself. */
#define OWN_WORKSPACE "/workspace"
#define HOME_ALIAS "/home/user"
#define OWN_WORKSPACE_IN_HOME ".sandbox-workspace"

/* Where every sandbox has the program that copies and watches files. */
#define FILES_INSIDE "/.sandbox/files"
/* In an image: helpers/guest/devcontainer-setup. */
#define DEVCONTAINER_INSIDE "/.sandbox/devcontainer"
/* In a VM: the folder of helpers/engine/devcontainer. */
#define COMPOSE_INSIDE "/.sandbox/compose"
/* The programs that stand in for an agent's browser and clipboard. */
#define DESKTOP_FOLDER "/run/sandbox-desktop"
#define BROWSER_INSIDE DESKTOP_FOLDER "/xdg-open"
#define BROWSER_URL_LIMIT 4096
/* How an agent takes a pasted image: it runs xclip or wl-paste, or it is given the path of a file. */
#define PASTE_KINDS STRV("clipboard", "path")
#define PASTE_LIMIT ((size_t)32 << 20)
/* In a sandbox with an image, an agent's programs from the host's /usr and /opt lie below this. */
#define HOST_PROGRAMS "/run/sandbox-host"

/* What the command for a template's OnStart= lines is called among the services. */
#define ON_START "OnStart"
#define SERVICES_LIMIT 32
#define SERVICE_LINE_LIMIT 8000
/* A name that no command's ID can be taken for, and a line for the shell. */
bool service_check(const char *name, const char *line, GError **error);

/* What every interactive shell reads. An image's root gets it anew at each start because the name has "sandboxd" in it.
 */
#define SHELL_INSIDE "/etc/sandboxd-shell.sh"
#define BASH_SETTINGS "/etc/bash.bashrc"
/* Below the user's folder of settings. */
#define DEFAULTS_FILE "sandboxd/defaults.conf"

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
/* Where distributions keep their list of certificate authorities. Every sandbox sees those that the host has. */
#define CERTIFICATE_BUNDLES                                                                                            \
    STRV("/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch, Alpine, Gentoo */               \
         "/etc/pki/tls/certs/ca-bundle.crt",                  /* RHEL, and Fedora up to 43 */                          \
         "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* the same, and Fedora since 44 */                      \
         "/etc/ssl/ca-bundle.pem",                            /* openSUSE */                                           \
         "/var/lib/ca-certificates/ca-bundle.pem",            /* where that leads */                                   \
         "/etc/ssl/cert.pem", "/etc/pki/tls/cert.pem")        /* OpenSSL's own names */
/* The first of them that the host has, or NULL. */
const char *certificate_bundle_find(void);
/* Whether one of a plan's "certificates" is a Java runtime's store, and so not PEM. */
static inline bool certificates_are_javas(const char *path) {
    return g_str_has_suffix(path, "/security/cacerts");
}
/* In a sandbox with an image: the host's authorities, which the image may lack. */
#define BUNDLE_INSIDE "/.sandbox/authorities.pem"

/* Whether sandboxd chose it, so that the screen keeps its credentials out. */
static inline bool share_is_automatic(GVariant *share) {
    const char *origin = dict_string(share, "origin");
    return origin && g_strv_contains(STRV(ORIGIN_TOOLCHAIN, ORIGIN_GIT_SETTINGS, ORIGIN_AGENT), origin);
}

/* Whether a tree is a copy of the user's project, and not the sandbox's own home or root. */
static inline bool tree_is_project(GVariant *tree) {
    return !g_strv_contains(STRV("home", "root"), dict_string(tree, "name"));
}
