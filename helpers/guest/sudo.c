/* The common options of sudo, with no password. It is no boundary. No set-user-ID program works in an image. Instead,
 * the user owns a namespace, and joining it gives every capability there. In a virtual machine, the agent makes a
 * set-user-ID copy that only the owner's group can run. */
#include "helpers/guest/guest.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <paths.h>
#include <pwd.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define GROUPS_LIMIT 256
#define MAP_PATIENCE_MS 30000
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define USAGE "usage: sudo [-EHins] [-u USER] [-g GROUP] [VAR=VALUE]... [COMMAND...]"

typedef struct {
    const char *user;
    const char *group;
    bool keeps_environment;
    bool shell;
    bool login;
} Options;

static char *text_join(const char *first, const char *second, const char *third) {
    char *text = NULL;
    if (asprintf(&text, "%s%s%s", first, second, third) < 0)
        err(EXIT_FAILURE, NULL);
    return text;
}

static const char *variable_or(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value ? value : fallback;
}

/* A name, or #NUMBER. */
static bool id_matches(const char *wanted, const char *name, unsigned long id) {
    return wanted[0] == '#' ? wanted[1] && strtoul(wanted + 1, NULL, 10) == id : strcmp(wanted, name) == 0;
}

/* The image's name service modules are for another C library, so only its files count. */
static const struct passwd *user_find(const char *wanted) {
    static const struct passwd root = {"root", "*", 0, 0, "", "/root", _PATH_BSHELL};
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *user = NULL;
    while (file && (user = fgetpwent(file)) && !id_matches(wanted, user->pw_name, user->pw_uid))
        continue;
    if (!user && !id_matches(wanted, root.pw_name, 0))
        errx(EXIT_FAILURE, "unknown user %s", wanted);
    return user ? user : &root;
}

/* The first is the primary one. */
static size_t groups_find(const struct passwd *user, const char *wanted, gid_t *groups) {
    FILE *file = fopen("/etc/group", "re");
    size_t count = 1;
    groups[0] = user->pw_gid;
    for (const struct group *group; file && (group = fgetgrent(file));) {
        if (wanted && id_matches(wanted, group->gr_name, group->gr_gid)) {
            groups[0] = group->gr_gid;
            wanted = NULL;
        }
        for (char **member = group->gr_mem; *member && count < GROUPS_LIMIT; member++)
            if (strcmp(*member, user->pw_name) == 0)
                groups[count++] = group->gr_gid;
    }
    if (wanted)
        errx(EXIT_FAILURE, "unknown group %s", wanted);
    return count;
}

/* gVisor can't join a user namespace. We make one, and wait until its agent has mapped the IDs. */
static bool namespace_request(void) {
    struct sockaddr_un agent = {AF_UNIX, GUEST_ROOT_NAMESPACE};
    pid_t own = getpid();
    gid_t group = getgid();
    int link = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (connect(link, (struct sockaddr *)&agent, sizeof agent) < 0 || unshare(CLONE_NEWUSER) < 0 ||
        write(link, &own, sizeof own) < 0)
        return false;
    for (int waited = 0; getgid() != group && getgid() != 0; waited++) {
        errno = ETIMEDOUT;
        if (waited == MAP_PATIENCE_MS)
            return false;
        usleep(1000);
    }
    return true;
}

static bool privilege_gain(void) {
    struct stat st;
    if (stat(GUEST_ROOT_NAMESPACE, &st) == 0 && S_ISSOCK(st.st_mode))
        return geteuid() == 0 || namespace_request();
    int namespace = open(GUEST_ROOT_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (namespace < 0)
        return geteuid() == 0;
    /* EINVAL means that we are in it already. */
    return setns(namespace, CLONE_NEWUSER) == 0 || errno == EINVAL;
}

static void user_become(const struct passwd *user, const char *group) {
    gid_t groups[GROUPS_LIMIT];
    size_t count = groups_find(user, group, groups);
    if (!privilege_gain() || setgroups(count, groups) < 0 || setgid(groups[0]) < 0 || setuid(user->pw_uid) < 0)
        err(EXIT_FAILURE, "cannot become %s (only the sandbox's owner and root can)", user->pw_name);
    umask(umask(0) | 022);
}

/* Certificates and placeholders stay. What points into the home goes, or root would install its packages there. */
static void home_forget(const char *home) {
    char *search = text_join(variable_or("PATH", ""), "", "");
    char *inside = text_join(home, "/", "");
    char *path = "";
    for (char *folder; (folder = strsep(&search, ":"));)
        path = *folder == '/' && !strstr(folder, inside) ? text_join(path, folder, ":") : path;
    setenv("PATH", text_join(path, SYSTEM_PATH, ""), true);
    for (size_t i = 0; environ[i];) {
        const char *value = strchr(environ[i], '=');
        bool certificate = strstr(environ[i], "CERT") || strstr(environ[i], "_CA");
        if (!value || value == environ[i] || certificate || !strstr(value, inside) ||
            unsetenv(strndup(environ[i], (size_t)(value - environ[i]))) < 0)
            i++;
    }
}

static void environment_adapt(const Options *options, const struct passwd *user) {
    const char *home = variable_or("HOME", "");
    char id[16];
    if (!options->keeps_environment && strlen(home) > 1)
        home_forget(home);
    (void)snprintf(id, sizeof id, "%u", getuid());
    setenv("SUDO_UID", id, true);
    (void)snprintf(id, sizeof id, "%u", getgid());
    setenv("SUDO_GID", id, true);
    setenv("SUDO_USER", variable_or("USER", ""), true);
    setenv("HOME", user->pw_dir, true);
    setenv("USER", user->pw_name, true);
    setenv("LOGNAME", user->pw_name, true);
}

static char **options_parse(char **argv, Options *options) {
    static const struct option names[] = {
        {"user", required_argument, NULL, 'u'},   {"group", required_argument, NULL, 'g'},
        {"prompt", required_argument, NULL, 'p'}, {"preserve-env", optional_argument, NULL, 'E'},
        {"set-home", no_argument, NULL, 'H'},     {"non-interactive", no_argument, NULL, 'n'},
        {"stdin", no_argument, NULL, 'S'},        {"login", no_argument, NULL, 'i'},
        {"shell", no_argument, NULL, 's'},        {"validate", no_argument, NULL, 'v'},
        {"list", no_argument, NULL, 'l'},         {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},         {NULL}};
    int argc = 0;
    bool idle = false;
    while (argv[argc])
        argc++;
    for (int letter; (letter = getopt_long(argc, argv, "+u:g:p:AEHKSVhiklnsv", names, NULL)) >= 0;) {
        if (letter == '?')
            errx(EXIT_FAILURE, USAGE);
        if (strchr("Vhl", letter))
            exit(puts("sandboxd's sudo " VERSION ": you may run any command, with no password\n" USAGE) < 0);
        options->user = letter == 'u' ? optarg : options->user;
        options->group = letter == 'g' ? optarg : options->group;
        options->keeps_environment |= letter == 'E';
        options->shell |= letter == 's' || letter == 'i';
        options->login |= letter == 'i';
        idle |= strchr("Kkv", letter) != NULL;
    }
    if (idle && optind == argc)
        exit(EXIT_SUCCESS);
    return argv + optind;
}

static char **shell_wrap(const char *shell, bool login, char **command) {
    size_t count = 0;
    while (command[count])
        count++;
    const char **words = calloc(count + 5, sizeof *words);
    if (!words)
        err(EXIT_FAILURE, NULL);
    words[0] = shell;
    words[1] = count > 0 ? (login ? "-lc" : "-c") : login ? "-l" : NULL;
    words[2] = count > 0 ? "\"$@\"" : NULL;
    words[3] = shell;
    memcpy(words + 4, command, count * sizeof *words);
    return (char **)words;
}

void sudo_main(char **argv) {
    Options options = {.user = "root"};
    char **command = options_parse(argv, &options);
    const struct passwd *user = user_find(options.user);
    const char *shell = options.login ? user->pw_shell : variable_or("SHELL", user->pw_shell);
    environment_adapt(&options, user);
    for (; *command && (*command)[strcspn(*command, "=/")] == '='; command++)
        putenv(*command);
    if (!*command && !options.shell)
        errx(EXIT_FAILURE, USAGE);
    if (user->pw_uid != getuid() || geteuid() != getuid() || options.group)
        user_become(user, options.group);
    if (options.login && chdir(user->pw_dir) < 0)
        warn("%s", user->pw_dir);
    command = options.shell ? shell_wrap(*shell ? shell : _PATH_BSHELL, options.login, command) : command;
    execvp(command[0], command);
    if (errno == ENOENT)
        errx(127, "%s: command not found", command[0]);
    err(126, "%s", command[0]);
}
