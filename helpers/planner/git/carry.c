/* Writes the user's git settings for inside, each as its treatment says. They are the system's settings there, so they
 * give way to the repository's and to `git config --global`. A conditional include stays one. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "helpers/planner/git/git.h"

#define COPIED_LIMIT ((size_t)384 * 1024)
#define KEYS_NAMED 5
#define SYSTEM_ATTRIBUTES "/etc/gitattributes"

typedef struct {
    Planner *planner;
    GString *text;       /* the file that is being written */
    bool in_force;       /* whether its conditions hold now */
    GString *defaults;   /* what goes before all of the user's settings */
    GString *with_key;   /* what applies only with an ssh key */
    GPtrArray *left_out; /* keys */
    GPtrArray *missing;  /* programs */
    unsigned files;
    size_t copied;
} Carrier;

static void setting_leave_out(const Carrier *carrier, const GitSetting *setting) {
    if (carrier->in_force)
        list_add_unique(carrier->left_out, setting->key);
}

/* Returns the path inside. */
static char *file_generate(Carrier *carrier, const char *text) {
    char *path = g_strdup_printf(GIT_SETTINGS_INSIDE "/%u", ++carrier->files);
    planner_add_file(carrier->planner, path, text);
    return path;
}

static bool path_is_inside(const Planner *planner, const char *path) {
    g_autofree char *real = realpath(path, NULL);
    return real && planner_shows(planner, path) && planner_shows(planner, real);
}

/* The word of a shell command that names its program; NULL if only a shell could tell. */
static char *command_program(const Planner *planner, const char *command) {
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL))
        return NULL;
    char **word = words;
    while (*word && strchr(*word, '='))
        word++;
    if (!*word || strpbrk(*word, "$`(){};|&<>"))
        return NULL;
    return git_path_expand(planner, *word);
}

/* A relative path is the repository's own program. */
static bool program_is_inside(Planner *planner, const char *program) {
    if (strchr(program, '/'))
        return program[0] != '/' || path_is_inside(planner, program);
    g_autofree char *own = g_strjoinv(":", (char **)list_strv(planner->search_path));
    g_autofree char *all = g_strconcat(own, ":" DEFAULT_PATH, NULL);
    g_auto(GStrv) folders = g_strsplit(all, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, program, NULL);
        g_autofree char *real = **folder && access(path, X_OK) == 0 ? realpath(path, NULL) : NULL;
        if (real && planner_shows(planner, real))
            return true;
    }
    return false;
}

/* The command's program, if that isn't known to be inside. With an image, few are. */
static char *command_lacks(Planner *planner, const char *command) {
    g_autofree char *program = git_value_is_boolean(command) ? NULL : command_program(planner, command);
    return program && !program_is_inside(planner, program) ? g_steal_pointer(&program) : NULL;
}

static void program_carry(const Carrier *carrier, const GitSetting *setting) {
    g_autofree char *lacking = command_lacks(carrier->planner, setting->value);
    if (!lacking)
        git_setting_write(carrier->text, setting->key, setting->value);
    else if (setting->treatment == TREAT_PROGRAM)
        setting_leave_out(carrier, setting);
}

static void driver_carry(const Carrier *carrier, const GitSetting *setting) {
    g_autofree char *lacking = carrier->planner->image ? NULL : command_lacks(carrier->planner, setting->value);
    git_setting_write(carrier->text, setting->key, setting->withheld ? "false" : setting->value);
    if (lacking && carrier->in_force)
        list_add_unique(carrier->missing, lacking);
}

/* Git passes over a filter that fails unless it is required, and a required one needs both directions. */
static void filter_require(const Carrier *carrier, const GitSetting *setting) {
    const char *const defaults[][2] = {{"required", "true"}, {"clean", "cat"}, {"smudge", "cat"}};
    int length = (int)(strrchr(setting->key, '.') - setting->key);
    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++) {
        g_autofree char *key = g_strdup_printf("%.*s.%s", length, setting->key, defaults[i][0]);
        g_autoptr(GString) line = g_string_new(NULL);
        git_setting_write(line, key, defaults[i][1]);
        if (!strstr(carrier->defaults->str, line->str))
            g_string_append(carrier->defaults, line->str);
    }
}

static void file_carry(Carrier *carrier, const GitSetting *setting) {
    g_autofree char *path = git_path_expand(carrier->planner, setting->value);
    bool outside =
        path[0] == '/' && g_file_test(path, G_FILE_TEST_IS_REGULAR) && !path_is_inside(carrier->planner, path);
    g_autoptr(GString) text = outside ? git_file_read(carrier->planner, path) : NULL;
    if (!outside) {
        git_setting_write(carrier->text, setting->key, setting->value);
        return;
    }
    if (!text || carrier->copied + text->len > COPIED_LIMIT) {
        setting_leave_out(carrier, setting);
        return;
    }
    carrier->copied += text->len;
    g_autofree char *copy = file_generate(carrier, text->str);
    git_setting_write(carrier->text, setting->key, copy);
}

/* Git passes over a hook whose link leads nowhere. */
static void links_check(Planner *planner, const char *folder) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autofree char *real = realpath(path, NULL);
        g_autofree char *option = real ? text_command(STRV("--read-only", real)) : NULL;
        if (real && !planner_shows(planner, real))
            planner_notice(planner, "git inside goes without %s, which is a link: add %s", path, option);
    }
}

static bool folder_is_shareable(const Planner *planner, const char *folder) {
    return !share_is_unsafe(folder, planner->home) && !path_within(planner->workspace, folder);
}

static void folder_carry(const Carrier *carrier, const GitSetting *setting) {
    Planner *planner = carrier->planner;
    g_autofree char *path = git_path_expand(planner, setting->value);
    g_autofree char *real = planner_resolve(planner, path, NULL);
    git_setting_write(carrier->text, setting->key, real ? real : path);
    if (path[0] != '/' || !g_file_test(path, G_FILE_TEST_IS_DIR))
        return;
    if (real && !planner_shows(planner, real) && folder_is_shareable(planner, real))
        planner_share(planner, real, SHARE_OPTIONAL);
    if (!carrier->in_force)
        return;
    g_autofree char *option = text_command(STRV("--read-only", path));
    if (!path_is_inside(planner, real ? real : path))
        planner_notice(planner, "git inside goes without the folder of your %s: to share it, add %s", setting->key,
                       option);
    else if (real)
        links_check(planner, real);
}

static bool address_is_ssh(const char *address) {
    if (strstr(address, "://"))
        return g_str_has_prefix(address, "ssh://") || g_str_has_prefix(address, "git+ssh://");
    return address[strcspn(address, ":/")] == ':';
}

static void rewrite_carry(const Carrier *carrier, const GitSetting *setting) {
    if (!address_is_ssh(setting->key + strlen("url.")))
        git_setting_write(carrier->text, setting->key, setting->value);
    else if (carrier->in_force)
        git_setting_write(carrier->with_key, setting->key, setting->value);
}

static void list_carry(Carrier *carrier, GPtrArray *settings);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the depth of includes */
static void include_carry(Carrier *carrier, const GitSetting *setting) {
    g_autofree char *condition = condition_for_inside(carrier->planner, setting->value);
    if (!condition || strchr(condition, '\n'))
        return;
    GString *outer = carrier->text;
    bool outer_in_force = carrier->in_force;
    g_autoptr(GString) inner = g_string_new(NULL);
    carrier->text = inner;
    carrier->in_force = outer_in_force && condition_holds(carrier->planner, setting->value);
    list_carry(carrier, setting->included);
    carrier->text = outer;
    carrier->in_force = outer_in_force;
    g_autofree char *key = g_strconcat("includeif.", condition, ".path", NULL);
    g_autofree char *path = file_generate(carrier, inner->str);
    git_setting_write(outer, key, path);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the depth of includes */
static void setting_carry(Carrier *carrier, const GitSetting *setting) {
    Treatment treatment = setting->treatment;
    if (setting->withheld)
        setting_leave_out(carrier, setting);
    if (treatment == TREAT_FILTER)
        filter_require(carrier, setting);
    if (treatment == TREAT_FILTER || treatment == TREAT_DRIVER) {
        driver_carry(carrier, setting);
        return;
    }
    if (setting->withheld)
        return;
    if (treatment == TREAT_PLAIN || treatment == TREAT_UNKNOWN)
        git_setting_write(carrier->text, setting->key, setting->value);
    else if (treatment == TREAT_PROGRAM || treatment == TREAT_CONVENIENCE)
        program_carry(carrier, setting);
    else if (setting->included)
        include_carry(carrier, setting);
    else if (treatment == TREAT_FILE && setting->value)
        file_carry(carrier, setting);
    else if (treatment == TREAT_FOLDER && setting->value)
        folder_carry(carrier, setting);
    else if (treatment == TREAT_REWRITE)
        rewrite_carry(carrier, setting);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the depth of includes */
static void list_carry(Carrier *carrier, GPtrArray *settings) {
    for (unsigned i = 0; i < settings->len; i++)
        setting_carry(carrier, settings->pdata[i]);
}

static char *names_join(GPtrArray *names) {
    GString *text = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(names->len, KEYS_NAMED); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (const char *)names->pdata[i]);
    if (names->len > KEYS_NAMED)
        g_string_append_printf(text, " and %u more", names->len - KEYS_NAMED);
    return g_string_free(text, false);
}

static void losses_tell(const Carrier *carrier) {
    g_autofree char *left_out = names_join(carrier->left_out);
    g_autofree char *missing = names_join(carrier->missing);
    if (*left_out)
        planner_notice(carrier->planner,
                       "git inside goes without these settings, which hold a credential or need what isn't there: %s",
                       left_out);
    if (*missing)
        planner_notice(carrier->planner,
                       "git inside fails on files that need %s, which isn't there: share it with --read-only", missing);
    if (carrier->with_key->len > 0 && !planner_has_rule(carrier->planner, "ssh-key", NULL))
        planner_notice(carrier->planner, "git inside rewrites addresses to ssh only with --ssh-key");
}

void settings_carry(Planner *planner, GPtrArray *settings) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) defaults = g_string_new(NULL);
    g_autoptr(GString) with_key = g_string_new(NULL);
    g_autoptr(GPtrArray) left_out = list_new();
    g_autoptr(GPtrArray) missing = list_new();
    Carrier carrier = {planner, text, true, defaults, with_key, left_out, missing};
    list_carry(&carrier, settings);
    losses_tell(&carrier);
    g_string_prepend(text, defaults->str);
    planner_add_file(planner, GIT_SETTINGS_INSIDE "/config", text->str);
    planner_add_file(planner, GIT_WITH_KEY_CONFIG, with_key->str);

    g_autoptr(GString) attributes = git_file_read(planner, SYSTEM_ATTRIBUTES);
    if (attributes)
        planner_add_file(planner, SYSTEM_ATTRIBUTES, attributes->str);
    /* This text never changes, since an image's own file can only be added to. Other worktrees look deleted from
     * inside, and an automatic gc would forget them. */
    planner_add_file(planner, "/etc/gitconfig",
                     "[include]\n\tpath = " GIT_SETTINGS_INSIDE "/config\n"
                     "[gc]\n\tworktreePruneExpire = never\n"
                     "[include]\n\tpath = " GIT_SANDBOX_CONFIG "\n");
}
