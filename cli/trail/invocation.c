#include "cli/trail/invocation.h"

#define SHELLS STRV("sh", "dash", "bash", "zsh", "ash", "ksh", "mksh", "fish")
#define BUILDERS STRV("make", "gmake", "ninja", "cmake", "ctest", "cargo", "go", "bazel")
#define INTERPRETERS STRV("node", "nodejs", "python", "perl", "ruby", "php", "lua")
/* For these, the first word does decide what runs. */
#define MULTI_CALL STRV("busybox", "toybox", "coreutils")
#define PLAIN_LONG_FLAGS STRV("--", "--login", "--noprofile", "--norc")
#define CUT_MARK "... (cut)"
#define TRIPLET_END "-linux-gnu-"

#define NAME_LENGTH 32
#define PLAIN_PATH G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+/.@"

#define EVAL_START " && eval "
#define EVAL_END "^( \\\\?< /dev/null)? && pwd -P >\\| [\\w/.@+-]+$"
#define EXEC_START "^(__CODEX_SNAPSHOT_|if \\. '[^']*/shell_snapshots/)"
#define SETUP_START                                                                                                    \
    "^(\\{ 'eval' .* && env$|.{0,40}claude-code-snapshot-started|.{0,400}__codex_snapshot_command|"                    \
    "set -e; \\. \"[^\"]*/shell_snapshots/[^\"]*\"$)"
#define LAUNCHER_START "/proc/self/exe --codex-run-as-process-setup "
#define PROBE "^/bin/sh /[\\w/.@+-]+/rm-guard/[0-9a-f]+/rm -f$"

static const char *base_of(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* Reads one word of quoted parts and plain characters, and stops at all else. A line that was cut may end in a quote.
 */
static char *word_take(const char **text) {
    GString *word = g_string_new(NULL);
    const char *at = *text;
    while (*at) {
        if (*at == '\'') {
            size_t length = strcspn(at + 1, "'");
            g_string_append_len(word, at + 1, (gssize)length);
            at += 1 + length + (at[1 + length] != '\0');
        } else if (g_str_has_prefix(at, "\\'") || g_str_has_prefix(at, "\"'\"")) {
            g_string_append_c(word, '\'');
            at += *at == '"' ? 3 : 2;
        } else if (g_ascii_isalnum(*at) || strchr("_-+=/.,:@%", *at)) {
            g_string_append_c(word, *at++);
        } else {
            break;
        }
    }
    *text = at;
    return g_string_free(word, false);
}

/* NULL after the last. */
static char *word_next(const char **text) {
    if (**text != ' ')
        return NULL;
    ++*text;
    return word_take(text);
}

/* A login shell has a dash before its name. */
static char *first_name(const char *line) {
    g_autofree char *first = word_take(&line);
    return g_strdup(base_of(first + (first[0] == '-')));
}

static bool word_is_flags(const char *word) {
    return word[0] == '-' && word[1] && !word[1 + strspn(word + 1, G_CSET_a_2_z)];
}

/* If script is not NULL, it gets the file of a KIND_SHELL_SCRIPT. */
static ProgramKind shell_kind(const char *line, char **script) {
    g_free(word_take(&line));
    bool is_value = false;
    for (char *next; (next = word_next(&line));) {
        g_autofree char *word = next;
        if (word_is_flags(word) && strchr(word, 'c'))
            return KIND_SHELL_COMMAND;
        if (!is_value && word[0] != '-' && word[0] != '+') {
            if (script)
                *script = g_steal_pointer(&word);
            return KIND_SHELL_SCRIPT;
        }
        is_value = g_strv_contains(STRV("-O", "+O", "+o", "--rcfile", "--init-file"), word) ||
                   (word_is_flags(word) && g_str_has_suffix(word, "o"));
    }
    return KIND_SHELL_INPUT;
}

ProgramKind invocation_kind(const char *file, const char *line) {
    g_autofree char *applet = g_strv_contains(MULTI_CALL, base_of(file)) ? first_name(line) : NULL;
    const char *name = applet ? applet : base_of(file);
    if (g_strv_contains(SHELLS, name))
        return shell_kind(line, NULL);
    return g_strv_contains(BUILDERS, name) ? KIND_BUILDER : KIND_OTHER;
}

bool file_is_systems(const char *file) {
    return g_str_has_prefix(file, "/usr/") || g_str_has_prefix(file, "/bin/") || g_str_has_prefix(file, "/sbin/");
}

/* The system's links lead from python3 to python3.11, and from gcc to x86_64-linux-gnu-gcc-12. */
static bool name_fits(const char *name, const char *file) {
    const char *base = base_of(file);
    const char *bare = strstr(base, TRIPLET_END) ? strstr(base, TRIPLET_END) + strlen(TRIPLET_END) : base;
    if (str_equal(name, base) || (str_equal(name, "sh") && g_strv_contains(SHELLS, base)))
        return true;
    if (*name && g_strv_contains(MULTI_CALL, base))
        return true;
    if (!*name || !g_str_has_prefix(bare, name))
        return false;
    const char *version = bare + strlen(name);
    return version[strspn(version, G_CSET_DIGITS ".-")] == '\0';
}

bool invocation_fits(const char *file, const char *line, const char *cwd) {
    if (file_is_systems(file)) {
        g_autofree char *name = first_name(line);
        return name_fits(name, file);
    }
    g_autofree char *first = word_take(&line);
    g_autofree char *path = strchr(first, '/') ? g_canonicalize_filename(first, cwd && *cwd == '/' ? cwd : "/") : NULL;
    return str_equal(path, file);
}

static char *path_shorten(const char *path) {
    return strlen(path) <= NAME_LENGTH ? g_strdup(path) : g_strconcat(".../", base_of(path), NULL);
}

char *invocation_name(const char *file, const char *line) {
    if (!file_is_systems(file))
        return path_shorten(file);
    g_autofree char *name = first_name(line);
    return g_strdup(name_fits(name, file) ? name : base_of(file));
}

static char *script_file_find(const char *file, const char *line) {
    char *script = NULL;
    if (invocation_kind(file, line) == KIND_SHELL_SCRIPT) {
        shell_kind(line, &script);
        return script;
    }
    g_autofree char *language = g_strndup(base_of(file), strcspn(base_of(file), G_CSET_DIGITS));
    g_free(word_take(&line));
    return g_strv_contains(INTERPRETERS, language) ? word_next(&line) : NULL;
}

char *invocation_script_name(const char *file, const char *line) {
    g_autofree char *script = script_file_find(file, line);
    /* Any other name could pass for more of the list in which it stands. */
    if (!script || !*script || *script == '-' || script[strspn(script, PLAIN_PATH)] ||
        strlen(base_of(script)) > NAME_LENGTH)
        return NULL;
    return file_is_systems(script) && !strstr(script, "..") ? g_strdup(base_of(script)) : path_shorten(script);
}

/* Compiles the pattern at its first use. */
static bool text_matches(const char *text, const char *pattern, GRegex **compiled) {
    if (!*compiled)
        *compiled = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    return g_regex_match(*compiled, text, 0, NULL);
}

bool invocation_is_launcher(const char *line) {
    return g_str_has_prefix(line, LAUNCHER_START);
}

bool invocation_is_probe(const char *line) {
    static GRegex *probe;
    return text_matches(line, PROBE, &probe);
}

static char *eval_find(const char *script, bool is_cut) {
    static GRegex *end;
    for (const char *at = script; (at = strstr(at, EVAL_START)); at++) {
        const char *rest = at + strlen(EVAL_START);
        g_autofree char *word = word_take(&rest);
        if (text_matches(rest, EVAL_END, &end) || (is_cut && !*rest && g_str_has_prefix(script, "source ")))
            return g_steal_pointer(&word);
    }
    return NULL;
}

static Wrapping wrapping_find(const char *script) {
    static GRegex *exec;
    static GRegex *setup;
    if (text_matches(script, EXEC_START, &exec))
        return WRAPPING_EXEC;
    return text_matches(script, SETUP_START, &setup) ? WRAPPING_SETUP : WRAPPING_NONE;
}

static char *script_find(const char *line) {
    g_free(word_take(&line));
    for (char *next; (next = word_next(&line));) {
        g_autofree char *word = next;
        if (!word_is_flags(word) && !g_strv_contains(PLAIN_LONG_FLAGS, word))
            return *line || !*word ? NULL : g_steal_pointer(&word);
    }
    return NULL;
}

char *invocation_script(const char *line, Wrapping *wrapping) {
    const char *mark = g_str_has_suffix(line, CUT_MARK) ? CUT_MARK : "";
    g_autofree char *kept = g_strndup(line, strlen(line) - strlen(mark));
    g_autofree char *script = script_find(kept);
    if (!script)
        return NULL;
    g_autofree char *evaluated = eval_find(script, *mark);
    if (wrapping)
        *wrapping = evaluated ? WRAPPING_EVAL : wrapping_find(script);
    return g_strconcat(evaluated ? evaluated : script, mark, NULL);
}

char *line_shorten(const char *line, long length) {
    long whole = g_utf8_strlen(line, -1);
    if (whole <= length)
        return g_strdup(line);
    long tail = length / 3;
    g_autofree char *start = g_utf8_substring(line, 0, length - tail);
    return g_strdup_printf("%s ...[%ld characters]... %s", start, whole - length,
                           g_utf8_offset_to_pointer(line, whole - tail));
}
