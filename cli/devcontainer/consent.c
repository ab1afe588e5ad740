#include "cli/devcontainer/consent.h"

#include "cli/agent/host.h"
#include "common/base/ini.h"
#include "common/base/text.h"
#include "common/client/print.h"

#define HEAD "sandboxd devcontainer 1"

bool consent_open(Consent *consent, const char *id, bool is_given, GError **error) {
    *consent = (Consent){g_build_filename(g_get_user_state_dir(), "sandboxd", "devcontainers", id, NULL), list_new(),
                         is_given};
    g_autoptr(GPtrArray) untrusted = host_list_writable(error);
    if (!untrusted)
        return false;
    g_autofree char *real = host_trace(consent->path, untrusted);
    g_autoptr(GString) text = real ? file_read(AT_FDCWD, real, INI_LIMIT) : NULL;
    g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);
    for (char **line = lines; str_equal(lines[0], HEAD) && *++line;)
        list_add(consent->agreed, *line);
    return true;
}

static bool consent_save(const Consent *consent, GError **error) {
    g_autofree char *folder = g_path_get_dirname(consent->path);
    g_autofree char *lines = g_strjoinv("\n", (char **)list_strv(consent->agreed));
    g_autofree char *text = g_strconcat(HEAD "\n", lines, NULL);
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return error_errno(error, "cannot make %s", folder);
    return g_file_set_contents(consent->path, text, -1, error);
}

bool consent_ask(Consent *consent, const char *title, GPtrArray *lines, GPtrArray *notes, GError **error) {
    g_autoptr(GString) shown = g_string_new(NULL);
    g_autoptr(GPtrArray) added = list_new();
    for (const char *const *line = list_strv(lines); *line; line++) {
        g_autofree char *escaped = text_escape(*line);
        bool is_new = !list_has(consent->agreed, escaped);
        g_string_append_printf(shown, "%c %s\n", is_new && consent->agreed->len > 0 ? '!' : ' ', escaped);
        if (is_new)
            list_add_unique(added, escaped);
    }
    if (added->len == 0)
        return true;
    for (const char *const *note = notes ? list_strv(notes) : STRV(NULL); *note; note++)
        print_message("%s", *note);
    g_autofree char *heading = text_escape(title);
    (void)fprintf(stderr, "%s%s:\n%s", heading, consent->agreed->len > 0 ? " (! is new)" : "", shown->str);
    if (!consent->is_given && !isatty(STDIN_FILENO))
        return error_set(error, ERROR_DENIED, "that needs your trust: run this on a terminal, or add --yes");
    if (!consent->is_given && !person_agrees("Trust it?"))
        return error_set(error, ERROR_CANCELLED, "it is not trusted, so nothing was built or started");
    g_ptr_array_extend_and_steal(consent->agreed, g_steal_pointer(&added));
    return consent_save(consent, error);
}

void consent_clear(Consent *consent) {
    g_free(consent->path);
    g_clear_pointer(&consent->agreed, g_ptr_array_unref);
}
