/* A project's own template. The sandbox can write it, so until the user has trusted these very bytes, only the lines
 * that tighten count. The file is read once: what is hashed, shown and applied is the same. In a subfolder of
 * a repository, the file at the top restricts as well, and never grants. */
#include "common/base/codec.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "helpers/planner/jobs.h"
#include "helpers/planner/template.h"

#include <linux/openat2.h>

#define LINES_NAMED 3

typedef struct {
    const char *folder;
    char *path;
    GString *text;      /* NULL if the project has none */
    GString *vouched;   /* what the user last trusted there; NULL if nothing */
    GPtrArray *ignored; /* the lines that need trust */
    bool trust_moves;   /* it was trusted in the folder that the workspace has moved from */
} Project;

static void project_clear(Project *project) {
    g_free(project->path);
    g_autoptr(GString) text = project->text;
    g_autoptr(GString) vouched = project->vouched;
    g_clear_pointer(&project->ignored, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Project, project_clear)

static GString *vouched_read(const Planner *planner, const char *folder) {
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, folder, -1);
    return file_read(planner->trusted_projects, key, INI_LIMIT);
}

static bool project_read(const Planner *planner, const char *folder, Project *project, GError **error) {
    if (planner->no_workspace) {
        *project = (Project){.folder = folder, .ignored = list_new()};
        return true;
    }
    *project = (Project){.folder = folder,
                         .path = g_build_filename(folder, PROJECT_FILE, NULL),
                         .vouched = vouched_read(planner, folder),
                         .ignored = list_new()};
    g_autofree char *shown = text_escape(project->path);
    /* Or a sandbox could have us read, and quote, any file of the user's. */
    g_autofree char *real = realpath(project->path, NULL);
    auto_fd int fd = file_open(AT_FDCWD, real ? real : project->path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (fd < 0 && errno == ENOENT)
        return true;
    if (fd < 0 || !real || !path_within(real, folder))
        return error_set(error, ERROR_DENIED, "cannot read %s: %s", shown,
                         fd < 0 && errno != ELOOP ? strerror(errno) : "it is a link that leaves the project");
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", fd);
    project->text = file_read(AT_FDCWD, opened, INI_LIMIT);
    if (!project->text)
        return error_set(error, errno == EFBIG ? ERROR_LIMIT : ERROR_FAILED, "cannot read %s: %s", shown,
                         errno == EFBIG    ? "it is larger than 256 KiB"
                         : errno == EINVAL ? "it is not a regular file"
                                           : strerror(errno));
    return true;
}

static bool project_is_trusted(const Project *project) {
    return project->text && project->vouched && g_string_equal(project->text, project->vouched);
}

static GPtrArray *entries_parse(const GString *text, const char *path, GError **error) {
    g_auto(GStrv) lines = ini_split_lines(text, path, error);
    return lines ? ini_parse(lines, path, error) : NULL;
}

/* Making a part of the workspace read-only tightens. Any other path shows more. */
static bool paths_tighten(Template *template, GPtrArray *words, const char *origin) {
    const char *workspace = template->folder;
    bool all = true;
    for (const char *const *word = list_strv(words); *word; word++) {
        const char *given = *word + (**word == '-');
        g_autofree char *path = g_canonicalize_filename(given, workspace);
        bool inside = !strchr("~%", *given) && path_within(path, workspace);
        g_autofree char *real = inside ? realpath(path, NULL) : NULL;
        g_autofree char *optional = g_strconcat("-", path, NULL);
        if (str_equal(real, path))
            template_add_word(template, KEY_READ_ONLY, optional, origin);
        all = all && inside && (!real || str_equal(real, path));
    }
    return all;
}

/* Archiving and deleting sooner protect nothing. */
static bool setting_tightens(const Template *template, Setting setting, guint64 value) {
    return setting != SETTING_AUTO_ARCHIVE && setting != SETTING_AUTO_DELETE &&
           value <= (template->settings[setting] ? template->settings[setting] : setting_default(setting));
}

static bool value_tightens(const Template *template, const IniEntry *entry, const char *text) {
    Setting setting = setting_for_key(entry->key);
    guint64 value = 0;
    Mode mode = MODE_OPEN;
    Isolation isolation = ISOLATION_NAMESPACES;
    /* The weakest always needs trust, so that `trust` marks it whichever template it will be used with. */
    if (str_equal(entry->key, "Isolation") && isolation_parse(text, &isolation, NULL))
        return isolation > ISOLATION_NAMESPACES && isolation >= template->isolation;
    if (str_equal(entry->key, "Isolation"))
        return *text != '\0';
    if (str_equal(entry->key, "Network"))
        return mode_parse(text, &mode, NULL) ? mode <= template->mode : *text != '\0';
    /* A value that is malformed is applied, which reports it. */
    return setting < SETTINGS && *text &&
           (!setting_parse(setting, text, &value, NULL) || setting_tightens(template, setting, value));
}

/* It allows, but it also narrows what a secret or an open network allows, so taking it away can widen. */
static bool rule_narrows(ListKey key, const char *word) {
    return key == KEY_ASK || key == KEY_ALLOW_PUSH || (key == KEY_ALLOW && web_rule_is_meant(word));
}

/* So does a secret: without it, a host that is allowed anyway takes any credential, and a push doesn't ask. */
static bool list_narrows(const Template *template, ListKey key) {
    for (unsigned i = 0; i < template->lists[key]->len; i++)
        if (key == KEY_SECRET || rule_narrows(key, dict_string(template->lists[key]->pdata[i], "word")))
            return true;
    return false;
}

static bool entry_tighten(Template *template, const IniEntry *entry, const char *path, GPtrArray *ignored,
                          GError **error) {
    if (!template_check(entry, error))
        return false;
    if (!entry->key || str_equal(entry->key, "Description"))
        return true;
    ListKey key = template_list_key(entry->key);
    /* A command has the shell's quotes, and always needs trust. */
    g_autoptr(GPtrArray) words = key >= KEY_SETUP && key < LIST_KEYS ? list_new() : ini_words(entry->value, error);
    if (!words)
        return false;
    g_autofree char *text = g_strjoinv(" ", (char **)list_strv(words));
    g_autofree char *origin = ini_origin(path, entry);
    bool grants = key < KEY_SETUP && key != KEY_DENY && key != KEY_READ_ONLY && key != KEY_ENVIRONMENT &&
                  key != KEY_HIDE && !list_narrows(template, key);
    if ((key == KEY_DENY && *text) || (key == KEY_HIDE && *text && !strchr(text, '!')) || (grants && !*text) ||
        value_tightens(template, entry, text))
        return template_assign(template, entry, path, error);
    if (ignored && !(key == KEY_READ_ONLY && *text && paths_tighten(template, words, origin)))
        g_ptr_array_add(ignored, g_strdup_printf("%s= in line %u", entry->key, entry->line));
    else if (!ignored && key == KEY_READ_ONLY)
        paths_tighten(template, words, origin);
    return true;
}

static bool text_tighten(Template *template, const GString *text, const char *path, GPtrArray *ignored,
                         GError **error) {
    g_autoptr(GPtrArray) entries = entries_parse(text, path, error);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        if (!entry_tighten(template, entry, path, ignored, error))
            return ini_blame(error, path, entry->line);
    }
    return entries != NULL;
}

static bool project_apply(Template *template, const Project *project, GError **error) {
    g_autoptr(GPtrArray) entries = entries_parse(project->text, project->path, error);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        g_autoptr(GPtrArray) names = str_equal(entry->key, "Extends") ? ini_words(entry->value, error) : list_new();
        for (unsigned j = 0; names && j < names->len; j++)
            if (!template_choose(template, names->pdata[j], error))
                return ini_blame(error, project->path, entry->line);
        if (!names)
            return ini_blame(error, project->path, entry->line);
    }
    if (!entries || (!template->planner->template && !template_choose(template, "base", error)))
        return false;
    template->base = template->folder;
    for (unsigned i = 0; i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        if (!template_assign(template, entry, project->path, error))
            return ini_blame(error, project->path, entry->line);
    }
    return true;
}

/* Takes the restrictions from a file as it was when trusted, with those of the templates that it extended. */
static void trusted_tighten(Template *template, const Project *project) {
    g_autofree char *path = g_strconcat("the trusted ", project->path, NULL);
    g_auto(Template) trusted = template_new(template->planner);
    trusted.folder = template->folder;
    text_tighten(template, project->vouched, path, NULL, NULL);
    project_apply(&trusted, &(Project){.path = path, .text = project->vouched}, NULL);
    for (const ListKey *key =
             (ListKey[]){KEY_DENY, KEY_HIDE, KEY_READ_ONLY, KEY_ALLOW, KEY_ASK, KEY_ALLOW_PUSH, LIST_KEYS};
         *key != LIST_KEYS; key++) {
        for (unsigned i = 0; i < trusted.lists[*key]->len; i++) {
            const char *word = dict_string(trusted.lists[*key]->pdata[i], "word");
            if (*key == KEY_READ_ONLY                  ? path_within(word + (*word == '-'), template->folder)
                : *key == KEY_DENY || *key == KEY_HIDE ? *word != '!'
                                                       : rule_narrows(*key, word))
                template_add_word(template, *key, word, dict_string(trusted.lists[*key]->pdata[i], "origin"));
        }
    }
    template_raise_isolation(template, trusted.isolation, trusted.isolation_origin);
    if (trusted.mode == MODE_NONE && template->mode != MODE_NONE)
        g_variant_dict_insert_value(template->origins, "network", value_text(path));
    template->mode = trusted.mode == MODE_NONE ? MODE_NONE : template->mode;
    for (Setting setting = 0; setting < SETTINGS; setting++) {
        if (trusted.settings[setting] == 0 || !setting_tightens(template, setting, trusted.settings[setting]))
            continue;
        template->settings[setting] = trusted.settings[setting];
        g_variant_dict_insert_value(template->origins, SETTING_NAMES[setting], value_text(path));
    }
}

/* Taking a restriction out of the file widens too, so those of the trusted version stay. */
static bool project_tighten(Template *template, const Project *project, GError **error) {
    if (project->text && !text_tighten(template, project->text, project->path, project->ignored, error))
        return false;
    if (project->vouched)
        trusted_tighten(template, project);
    return true;
}

/* The top of the repository, if the workspace is a subfolder of it. */
static const char *top_folder(const Planner *planner) {
    return planner->repository && !str_equal(planner->top, planner->workspace) ? planner->top : NULL;
}

/* Every pattern that hides, also from a line that has exceptions. */
static void top_patterns_take(Planner *planner, const Template *top, const Project *project) {
    g_autoptr(GPtrArray) entries = project->text ? entries_parse(project->text, project->path, NULL) : NULL;
    for (unsigned i = 0; i < top->lists[KEY_HIDE]->len; i++)
        list_add_unique(planner->top_patterns, dict_string(top->lists[KEY_HIDE]->pdata[i], "word"));
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        g_autoptr(GPtrArray) words = str_equal(entry->key, "Hide") ? ini_words(entry->value, NULL) : NULL;
        for (unsigned j = 0; words && j < words->len; j++)
            if (*(const char *)words->pdata[j] != '!')
                list_add_unique(planner->top_patterns, words->pdata[j]);
    }
}

/* A folder above the workspace stands for the workspace. The rest of the work tree is read-only anyway. */
static void top_paths_take(Template *template, const Template *top) {
    const Planner *planner = template->planner;
    for (unsigned i = 0; i < top->lists[KEY_READ_ONLY]->len; i++) {
        const char *word = dict_string(top->lists[KEY_READ_ONLY]->pdata[i], "word");
        const char *origin = dict_string(top->lists[KEY_READ_ONLY]->pdata[i], "origin");
        const char *path = word + (*word == '-');
        if (path_within(planner->workspace, path))
            template_add_word(template, KEY_READ_ONLY, planner->workspace, origin);
        else if (planner_shows(planner, path) || path_within(path, planner->repository))
            template_add_word(template, KEY_READ_ONLY, word, origin);
    }
}

static void top_origin_take(Template *template, const Template *top, const char *name) {
    g_autoptr(GVariant) origin = g_variant_dict_lookup_value(top->origins, name, NULL);
    if (origin)
        g_variant_dict_insert_value(template->origins, name, origin);
}

/* It comes last, so that the workspace's own file can't take its restrictions back. */
static bool top_tighten(Template *template, const Project *project, GError **error) {
    g_auto(Template) top = template_new(template->planner);
    top.folder = project->folder;
    top.mode = template->mode;
    memcpy(top.settings, template->settings, sizeof top.settings);
    if (!project_tighten(&top, project, error))
        return false;
    g_autoptr(GPtrArray) denied = list_new();
    for (unsigned i = 0; i < top.lists[KEY_DENY]->len; i++) {
        const char *rule = dict_string(top.lists[KEY_DENY]->pdata[i], "word");
        if (!list_has(denied, rule))
            template_add_word(template, KEY_DENY, rule, dict_string(top.lists[KEY_DENY]->pdata[i], "origin"));
        list_add(denied, rule);
    }
    top_paths_take(template, &top);
    top_patterns_take(template->planner, &top, project);
    template->mode = top.mode;
    top_origin_take(template, &top, "network");
    template_raise_isolation(template, top.isolation, top.isolation_origin);
    for (Setting setting = 0; setting < SETTINGS; setting++) {
        template->settings[setting] = top.settings[setting];
        top_origin_take(template, &top, SETTING_NAMES[setting]);
    }
    return true;
}

/* Trust follows a move if the file is the very one that was trusted, and means the same in its new place. */
static void trust_follow(const Planner *planner, Project *project) {
    if (!planner->moved_from || project->vouched || !project->text)
        return;
    g_autoptr(GString) vouched = vouched_read(planner, planner->moved_from);
    g_autoptr(GPtrArray) entries = entries_parse(project->text, project->path, NULL);
    if (!vouched || !entries || !g_string_equal(vouched, project->text))
        return;
    for (unsigned i = 0; i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        ListKey key = template_list_key(entry->key);
        bool has_paths = key == KEY_READ_ONLY || key == KEY_READ_WRITE;
        g_autofree char *text = has_paths ? ini_text(entry->value, NULL) : NULL;
        if (has_paths && (!text || strstr(text, "..")))
            return;
    }
    project->vouched = g_steal_pointer(&vouched);
    project->trust_moves = true;
}

static char *notice_build(const Project *project) {
    GPtrArray *ignored = project->ignored;
    if (project_is_trusted(project) || (!project->text && !project->vouched) || (project->text && ignored->len == 0))
        return NULL;
    if (!project->text)
        return g_strdup(PROJECT_FILE " is gone, and its restrictions stay until `sandboxctl trust --revoke`");
    GString *text = g_string_new(PROJECT_FILE);
    g_string_append_printf(text, " %s, so only what tightens applies, and not ",
                           project->vouched ? "has changed since you trusted it" : "is not trusted");
    for (unsigned i = 0; i < MIN(ignored->len, LINES_NAMED); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (const char *)ignored->pdata[i]);
    if (ignored->len > LINES_NAMED)
        g_string_append_printf(text, " and %u more", ignored->len - LINES_NAMED);
    return g_string_free(g_string_append(text, "; review it with `sandboxctl trust`"), false);
}

static char *text_hash(const GString *text) {
    return text ? g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)text->str, text->len) : NULL;
}

static GVariant *project_describe(const Project *project) {
    g_autofree char *hash = text_hash(project->text);
    g_autofree char *vouched = text_hash(project->vouched);
    g_autofree char *notice = notice_build(project);
    return g_variant_ref_sink(dict_new("hash", value_text(hash), "trusted-hash", value_text(vouched), "trusted",
                                       value_flag(project_is_trusted(project)), "notice", value_text(notice), NULL));
}

/* Sets plan->project, from the workspace's file and the top's, which may be empty. */
static void projects_describe(Planner *planner, const Project *project, bool readable, const Project *top,
                              bool top_readable) {
    g_autoptr(GVariant) described = project_describe(project);
    g_autofree char *top_hash = top_readable ? text_hash(top->text) : g_strdup("unreadable");
    g_autofree char *top_vouched = text_hash(top->vouched);
    planner->project = g_variant_ref_sink(dict_with(described, "hash", value_text(readable ? NULL : "unreadable"),
                                                    "trust-moves", project->trust_moves ? value_flag(true) : NULL,
                                                    "top", value_bytes(top->folder), "top-hash", value_text(top_hash),
                                                    "top-trusted-hash", value_text(top_vouched), NULL));
}

void project_examine(Planner *planner) {
    g_auto(Project) project;
    g_auto(Project) top = {0};
    bool readable = project_read(planner, planner->workspace, &project, NULL);
    bool top_readable = !top_folder(planner) || project_read(planner, planner->top, &top, NULL);
    projects_describe(planner, &project, readable, &top, top_readable);
}

/* A file that may only tighten was held against the usual default, and a VM's can be lower. */
static void memory_hold_to_default(Template *template) {
    if (template->settings[SETTING_MEMORY] <= setting_default_in(SETTING_MEMORY, template->planner->isolation))
        return;
    template->settings[SETTING_MEMORY] = 0;
    g_variant_dict_remove(template->origins, SETTING_NAMES[SETTING_MEMORY]);
}

bool templates_apply(Planner *planner, GVariant *options, GError **error) {
    const char *name = dict_string(options, "template");
    g_auto(Template) template = template_new(planner);
    g_auto(Project) project;
    g_auto(Project) top = {0};
    if (!project_read(planner, planner->workspace, &project, error))
        return false;
    if (top_folder(planner) && !project_read(planner, planner->top, &top, error))
        return false;
    trust_follow(planner, &project);
    bool bare = dict_flag(options, "bare");
    bool trusted = project_is_trusted(&project) && !bare;
    if (!defaults_apply(&template, bare, error))
        return false;
    if ((name || !trusted) && !template_choose(&template, name ? name : "base", error)) {
        if (!name && project.text)
            g_prefix_error(error, PROJECT_FILE " is not trusted yet (`sandboxctl trust`), and ");
        return false;
    }
    if (trusted && !project_apply(&template, &project, error))
        return false;
    bool memory_granted = template.settings[SETTING_MEMORY] != 0;
    if (!trusted && !project_tighten(&template, &project, error))
        return false;
    if (top.folder && !top_tighten(&template, &top, error))
        return false;
    if (dict_has(options, "network-template") &&
        !template_take_network(&template, dict_string(options, "network-template"), bare, error))
        return false;
    if (!template_settle_isolation(&template, options, error))
        return false;
    if (!memory_granted)
        memory_hold_to_default(&template);
    template_commit(&template);
    projects_describe(planner, &project, true, &top, true);
    value_set(&planner->project, dict_with(planner->project, "asks", template_describe_isolation(&template), NULL));
    return true;
}

/* A file that would fail once it is trusted is refused now. */
GVariant *job_project(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    g_auto(Project) project = {0};
    g_autoptr(GVariant) options = dict_child(job->request, "options");
    if (!planner_set_workspace(&planner, options, error))
        return NULL;
    if (dict_flag(options, "revoke"))
        return dict_new("workspace", value_bytes(planner.workspace), NULL);
    if (!project_read(&planner, planner.workspace, &project, error))
        return NULL;
    if (!project.text) {
        g_autofree char *shown = text_quote(planner.workspace);
        error_format(error, ERROR_NOT_FOUND, "%s has no " PROJECT_FILE, shown);
        return NULL;
    }
    g_auto(Template) trusted = template_new(&planner);
    g_auto(Template) untrusted = template_new(&planner);
    g_auto(GStrv) lines = ini_split_lines(project.text, project.path, error);
    /* Which template it will be used with is not known yet. */
    planner.template = g_strdup("");
    if (!lines || !project_apply(&trusted, &project, error) ||
        !text_tighten(&untrusted, project.text, project.path, project.ignored, error))
        return NULL;
    g_autoptr(GVariant) described = project_describe(&project);
    g_auto(GStrv) earlier = project.vouched ? ini_split_lines(project.vouched, project.path, NULL) : NULL;
    return dict_with(
        described, "text", g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, project.text->str, project.text->len, 1),
        "trusted-lines", value_bytes_list((const char *const *)earlier), "workspace", value_bytes(planner.workspace),
        "path", value_bytes(project.path), "lines", value_bytes_list((const char *const *)lines), "widens",
        value_texts(list_strv(project.ignored)), NULL);
}
