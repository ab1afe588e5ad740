#include "cli/report/html.h"

#include "cli/report/markup.h"
#include "cli/report/patch.h"
#include "cli/report/summary.h"
#include "cli/report/timeline-view.h"
#include "cli/report/view.h"
#include "common/base/bytes.h"
#include "common/client/print.h"

/* A longer table starts folded, as the commands and the policy do, so that it doesn't bury the patch. */
#define OPEN_ROWS_LIMIT 30

static const char STYLE[] =
    ":root{color-scheme:light dark;--page:#fff;--panel:#f5f6f8;--text:#1c2128;--dim:#59626d;--line:#d5dae0;"
    "--good:#17722f;--warning:#8a5a00;--bad:#c0232c;--add:#e0f7e5;--del:#fde8e8}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#111418;--panel:#1b2027;--text:#e4e8ed;--dim:#9ba5b1;"
    "--line:#353d47;--good:#5ccb73;--warning:#e5b143;--bad:#ff8078;--add:#14301d;--del:#3c1b1e}}\n"
    "body{max-width:64rem;margin:0 auto;padding:1.5rem 1rem 3rem;background:var(--page);color:var(--text);"
    "font:15px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}\n"
    "h1{margin:0;font-size:1.6rem}h2{display:inline;font-size:1.1rem}p{margin:.4rem 0}\n"
    "header "
    "p,footer,small,th,.blank,.meta,.time,.first,.started{color:var(--dim)}small{font-size:.85rem;white-space:nowrap}\n"
    "code,pre,.answer li,.path,.command,.host,.target,.value,.hash,.tip,.ref,.branch,.lines{"
    "font:13px/1.55 ui-monospace,monospace;unicode-bidi:isolate}\n"
    ".good{--tone:var(--good)}.warning{--tone:var(--warning)}.bad{--tone:var(--bad)}\n"
    "#summary{display:grid;grid-template-columns:repeat(4,1fr);gap:.75rem;margin:1.25rem 0}\n"
    ".answer,#gaps{padding:.7rem .9rem;background:var(--panel);border-radius:6px;"
    "border-left:4px solid var(--tone,var(--dim))}\n"
    ".answer a{color:var(--dim);font-size:.85rem}.answer ul{margin:.3rem 0 0;padding:0;list-style:none}\n"
    ".answer strong{display:block;font-size:1.25rem;color:var(--tone)}.answer li{font-size:12px;margin-top:.2rem}\n"
    "#gaps{margin-top:1.4rem}#gaps h2{font-size:1rem}#gaps ul{margin:.3rem 0 0;padding-left:1.1rem}\n"
    "main>details{margin-top:1.4rem}summary{cursor:pointer}.blank{margin-left:1.1rem}\n"
    "table{width:100%;margin-top:.4rem;border-collapse:collapse;font-size:14px}\n"
    "th,td{padding:.35rem .6rem;border-bottom:1px solid var(--line);text-align:left;vertical-align:baseline}\n"
    "th{font-size:.8rem;white-space:nowrap}th::first-letter{text-transform:uppercase}\n"
    "td.status,td.lines,td.result,td.diff,td.hash,td.tip,td.time,td.first,td.started,td.exit,td.kind,td.count,"
    "td.verdict,td.sent,td.received{width:1%;white-space:nowrap}td.command{white-space:pre-wrap}\n"
    "tr[class] td:first-child{color:var(--tone);font-weight:600}td.risk,.file strong{color:var(--tone)}\n"
    ".file{margin-top:.5rem;border:1px solid var(--tone,var(--line));border-radius:6px;overflow:hidden}\n"
    ".file summary{padding:.4rem .7rem;background:var(--panel)}.file strong{font-size:.85rem}\n"
    "pre{margin:0;white-space:pre-wrap;tab-size:4}pre span{display:block;padding:0 .7rem 0 calc(.7rem + 1ch);"
    "text-indent:-1ch}\n"
    ".add{background:var(--add)}.del{background:var(--del)}em{color:var(--warning)}\n"
    "h3{margin:.6rem 0 .2rem;font-size:.8rem;color:var(--dim)}\n"
    ".d1{--depth:1}.d2{--depth:2}.d3{--depth:3}.d4{--depth:4}.d0{--depth:0}\n"
    ".step{--gutter:9.4rem;margin-left:calc(var(--depth)*1rem);padding:.3rem .6rem;border-left:2px solid var(--line)}\n"
    ".step.d0{margin-top:.5rem;border:0;border-radius:6px;background:var(--panel)}\n"
    ".step>details>summary{display:grid;grid-template-columns:.9rem 3.9rem 4.6rem 1fr;align-items:baseline}\n"
    ".step>details>summary::before{content:'\\25b8';color:var(--dim)}.step>[open]>summary::before{content:'\\25be'}\n"
    ".step .time{font-size:.8rem}.step .command{white-space:pre-wrap;min-width:0}\n"
    ".step .exit{padding-right:.7rem;text-align:right;white-space:nowrap;font-size:.8rem;font-weight:600;"
    "color:var(--tone,var(--dim))}\n"
    ".step>:not([open])>summary>.command{display:-webkit-box;-webkit-box-orient:vertical;-webkit-line-clamp:3;"
    "overflow:hidden}\n"
    "summary>.exit.good::before,summary>.exit.bad::before{content:'exit '}\n"
    ".ran{grid-column:4}.ran,.contact,.tree{font-size:.85rem;color:var(--tone,var(--dim))}\n"
    ".contact,.tree{margin:0 0 0 var(--gutter)}.contact.warning{font-weight:600}\n"
    ".tree{margin-block:.3rem;padding:.4rem .6rem;border:1px solid var(--line);border-radius:6px}\n"
    ".setup>*>summary>.command{color:var(--dim)}.whole .command{font-size:12px}\n"
    ".row{display:flex;align-items:baseline}.row .exit{flex:0 0 1.6rem}\n"
    ".row .command{padding-left:calc(var(--depth)*1.5ch);font-size:12px;color:var(--text)}\n"
    "footer{margin-top:2rem;font-size:.8rem}\n"
    "@media(max-width:52rem){#summary{grid-template-columns:1fr 1fr}}\n"
    "@media(max-width:40rem){thead,td:empty{display:none}table,tbody{display:block}"
    "tr{display:flex;flex-wrap:wrap;align-items:baseline;gap:0 .8rem;padding:.45rem 0;"
    "border-bottom:1px solid var(--line)}td[class]{width:auto;padding:0;border:0}td.command,td.risk{flex-basis:100%}"
    "td.exit::before,td.count::before,td.sent::before,td.received::before,td.origin::before,td.diff::before,"
    "td.branch::before{content:attr(class) ' ';color:var(--dim);font:.8rem system-ui,sans-serif}"
    ".step{--gutter:.9rem;margin-left:calc(var(--depth)*.5rem);padding-inline:.4rem}"
    ".step>details>summary{grid-template-columns:.9rem 3.9rem 1fr}.step>details>summary>.exit{text-align:left}"
    ".step>details>summary>.command,.ran{grid-column:2/4}"
    ".answer strong{font-size:1.05rem}}\n";

/* The policy admits that one style sheet by its hash, and nothing else. */
static void head_render(GString *page, const char *title) {
    g_autofree char *hash = sha256_base64(STYLE, strlen(STYLE));
    g_string_append_printf(page,
                           "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                           "style-src 'sha256-%s'; base-uri 'none'; form-action 'none'\">\n"
                           "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
                           hash);
    markup_element(page, "title", NULL, title);
    g_string_append_printf(page, "\n<style>%s</style>\n</head>\n", STYLE);
}

static void answer_render(GString *page, GVariant *answer) {
    g_auto(GStrv) examples = dict_strings(answer, "examples");
    const char *tone = dict_string(answer, "tone");
    g_string_append_printf(page, "<div class=\"answer %s\"><a href=\"#%s\">%s</a>", tone ? tone : "plain",
                           dict_string(answer, "part"), dict_string(answer, "label"));
    markup_element(page, "strong", NULL, dict_string(answer, "headline"));
    g_string_append(page, "<ul>");
    for (char **example = examples; *example; example++)
        markup_element(page, "li", NULL, *example);
    g_string_append(page, "</ul></div>\n");
}

static void summary_render(GString *page, GVariant *report) {
    g_autoptr(GPtrArray) answers = report_summarize(report);
    g_string_append(page, "<section id=\"summary\">\n");
    for (unsigned i = 0; i < answers->len; i++)
        answer_render(page, answers->pdata[i]);
    g_string_append(page, "</section>\n");
}

static void gaps_render(GString *page, GPtrArray *gaps) {
    if (gaps->len == 0)
        return;
    g_string_append(page, "<section id=\"gaps\" class=\"warning\"><h2>Not in this report</h2><ul>");
    for (unsigned i = 0; i < gaps->len; i++) {
        g_autofree char *text =
            g_strconcat(dict_string(gaps->pdata[i], "part"), ": ", dict_string(gaps->pdata[i], "reason"), NULL);
        markup_element(page, "li", NULL, text);
    }
    g_string_append(page, "</ul></section>\n");
}

static void row_render(GString *page, GVariant *row, const char *const *columns) {
    if (dict_has(row, "tone"))
        g_string_append_printf(page, "<tr class=\"%s\">", dict_string(row, "tone"));
    else
        g_string_append(page, "<tr>");
    for (; *columns; columns++) {
        g_autofree char *text = value_show(row, *columns);
        markup_element(page, "td", *columns, text);
    }
    g_string_append(page, "</tr>\n");
}

static void table_render(GString *page, GPtrArray *rows, const char *const *columns) {
    g_string_append(page, "<table><thead><tr>");
    for (const char *const *column = columns; *column; column++)
        markup_element(page, "th", NULL, *column);
    g_string_append(page, "</tr></thead><tbody>\n");
    for (unsigned i = 0; i < rows->len; i++)
        row_render(page, rows->pdata[i], columns);
    g_string_append(page, "</tbody></table>");
}

static void section_render(GString *page, const Section *section, GVariant *report) {
    g_autoptr(GPtrArray) rows = section_rows(section, report);
    bool folded = rows->len > OPEN_ROWS_LIMIT || g_strv_contains(STRV("commands", "policy"), section->part);
    g_string_append_printf(page, "<details id=\"%s\"%s><summary><h2>%s</h2>", section->part, folded ? "" : " open",
                           section->title);
    if (rows->len > 0) {
        g_string_append_printf(page, " <small>%u</small></summary>", rows->len);
        table_render(page, rows, section->columns);
    } else {
        markup_element(g_string_append(page, "</summary>"), "p", "blank", section_blank(section, report));
    }
    g_string_append(page, "</details>\n");
}

GString *report_html_render(GVariant *report, int patch) {
    g_autoptr(GVariant) sandbox = dict_child(report, "sandbox");
    g_autoptr(GPtrArray) gaps = dict_children(report, "gaps");
    g_autoptr(GPtrArray) files = dict_children(report, "files");
    g_autoptr(GString) parts = patch >= 0 ? report_patch_render(patch, files, gaps) : g_string_new(NULL);
    g_autofree char *title = g_strconcat("Sandbox report: ", dict_string(sandbox, "name"), NULL);
    g_autofree char *subtitle = report_subtitle(report);
    GString *page = g_string_new(NULL);
    head_render(page, title);
    markup_element(g_string_append(page, "<body>\n<header>"), "h1", NULL, title);
    markup_element(page, "p", NULL, subtitle);
    g_string_append(page, "</header>\n<main>\n");
    summary_render(page, report);
    timeline_render(page, report);
    gaps_render(page, gaps);
    for (const Section *section = REPORT_SECTIONS; section->part; section++)
        if (section_applies(section, report))
            section_render(page, section, report);
    if (parts->len > 0)
        g_string_append_printf(page, "<details id=\"patch\" open><summary><h2>Patch</h2></summary>\n%s</details>\n",
                               parts->str);
    g_autoptr(GVariant) diff = dict_child(report, "diff");
    g_string_append(page, "</main>\n<footer>Made by sandboxctl " VERSION ".");
    if (dict_has(diff, "hash"))
        markup_element(g_string_append(page, " The diff's hash is "), "code", NULL, dict_string(diff, "hash"));
    return g_string_append(page, "</footer>\n</body>\n</html>\n");
}
