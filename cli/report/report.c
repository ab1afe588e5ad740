#include "cli/report/report.h"

#include "cli/report/gather.h"
#include "cli/report/html.h"
#include "cli/report/summary.h"
#include "cli/report/timeline-view.h"
#include "cli/report/view.h"
#include "cli/trail/entries.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#include <sys/stat.h>

static void summary_print(GVariant *report) {
    g_autoptr(GPtrArray) answers = report_summarize(report);
    for (unsigned i = 0; i < answers->len; i++) {
        g_autofree char *examples = value_show(answers->pdata[i], "examples");
        printf("%12s: %s", dict_string(answers->pdata[i], "label"), dict_string(answers->pdata[i], "headline"));
        printf(*examples ? " (%s)\n" : "\n", examples);
    }
}

static void gaps_print(GVariant *report) {
    g_autoptr(GPtrArray) gaps = dict_children(report, "gaps");
    for (unsigned i = 0; i < gaps->len; i++) {
        g_autofree char *reason = value_show(gaps->pdata[i], "reason");
        printf("%s%s: %s\n", i == 0 ? "\nNot in this report\n" : "", dict_string(gaps->pdata[i], "part"), reason);
    }
}

static void report_print(GVariant *report) {
    g_autoptr(GVariant) sandbox = dict_child(report, "sandbox");
    g_autofree char *subtitle = report_subtitle(report);
    g_autofree char *shown = text_escape(subtitle);
    printf("Sandbox report: %s\n%s\n\n", dict_string(sandbox, "name"), shown);
    summary_print(report);
    timeline_print(report);
    gaps_print(report);
    for (const Section *section = REPORT_SECTIONS; section->part; section++) {
        if (!section_applies(section, report))
            continue;
        g_autoptr(GPtrArray) rows = section_rows(section, report);
        printf("\n%s\n", section->title);
        if (rows->len > 0)
            print_table(rows, section->columns);
        else
            puts(section_blank(section, report));
    }
}

/* Root's rename would replace /dev/null, or the link /dev/stdout, for the whole machine. */
static bool destination_check(const char *path, GError **error) {
    if (str_equal(path, "-"))
        return true;
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *real = realpath(folder, NULL);
    g_autofree char *shown = text_quote(path);
    struct stat st;
    bool special = lstat(path, &st) == 0 && !S_ISREG(st.st_mode) && !S_ISLNK(st.st_mode);
    if (!*path || special || str_equal(real, "/dev"))
        return error_set(error, ERROR_INVALID, "--html needs the name of an ordinary file, and %s is not one", shown);
    return true;
}

/* The sandbox may have planted a link at path, or at any name that it can guess. */
static bool page_write(const char *path, const GString *page, GError **error) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_build_filename(folder, ".report-XXXXXX", NULL);
    auto_fd int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, 0666);
    if (fd >= 0 && fd_write_all(fd, page->str, page->len) && fsync(fd) == 0 && rename(draft, path) == 0)
        return true;
    error_format_errno(error, "cannot write %s", path);
    if (fd >= 0)
        unlink(draft);
    return false;
}

static bool page_print(const GString *page, GError **error) {
    if (fd_write_all(STDOUT_FILENO, page->str, page->len))
        return true;
    error_format_errno(error, "cannot write the page");
    return false;
}

static GVariant *subject_find(const char *name, GError **error) {
    GVariant *sandbox = sandbox_find(name, error);
    if (!sandbox && error_is(*error, ERROR_NOT_FOUND) && entries_exist(name)) {
        g_clear_error(error);
        error_format(error, ERROR_NOT_FOUND,
                     "%s has been removed, so it has no report; `sandboxctl log %s --tree` shows what ran in it", name,
                     name);
    }
    return sandbox;
}

int verb_report(const Arguments *arguments, GError **error) {
    const char *path = arguments_value(arguments, OPTION_HTML);
    bool json = arguments_flag(arguments, OPTION_JSON);
    const char *when = arguments_value(arguments, OPTION_SINCE);
    guint64 since = 0;
    if (when && !moment_parse(when, &since, error))
        return error_prefix(error, "--since: ");
    bool valid = !path || (json ? error_set(error, ERROR_INVALID, "--json and --html contradict each other")
                                : destination_check(path, error));
    g_autoptr(GVariant) sandbox = valid ? subject_find(arguments_name(arguments), error) : NULL;
    if (!sandbox)
        return STATUS_FAILURE;
    auto_fd int patch = -1;
    g_autoptr(GVariant) report = report_gather(sandbox, (gint64)since, path ? &patch : NULL);
    g_autoptr(GString) page = path ? report_html_render(report, patch) : NULL;
    if (page && str_equal(path, "-"))
        return page_print(page, error) ? EXIT_SUCCESS : STATUS_FAILURE;
    if (page)
        return page_write(path, page, error) ? EXIT_SUCCESS : STATUS_FAILURE;
    (json ? print_json : report_print)(report);
    return EXIT_SUCCESS;
}
