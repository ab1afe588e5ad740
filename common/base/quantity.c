#include "common/base/quantity.h"

#include "common/base/text.h"

#define MINUTE (60 * SECONDS)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define YEAR (31557600 * SECONDS)
#define TIMESPAN_LIMIT (100 * YEAR)

typedef struct {
    const char *names; /* each between spaces */
    gint64 factor;
} Unit;

static const Unit time_units[] = {
    {" us usec ", 1},
    {" ms msec ", MSEC},
    {"  s sec second seconds ", SECONDS},
    {" m min minute minutes ", MINUTE},
    {" h hr hour hours ", HOUR},
    {" d day days ", DAY},
    {" w week weeks ", 7 * DAY},
    {" M month months ", YEAR / 12},
    {" y year years ", YEAR},
    {NULL, 0},
};

/* Reads one number with its unit, and the spaces after it. */
static bool term_parse(const char **text, const Unit *units, double *value) {
    size_t digits = strspn(*text, G_CSET_DIGITS ".");
    g_autofree char *number = g_strndup(*text, digits);
    char *end = NULL;
    *value = g_ascii_strtod(number, &end);
    if (digits == 0 || *end)
        return false;
    const char *word = *text + digits + strspn(*text + digits, " ");
    size_t letters = strspn(word, G_CSET_a_2_z G_CSET_A_2_Z);
    g_autofree char *name = g_strdup_printf(" %.*s ", (int)letters, word);
    *text = word + letters + strspn(word + letters, " ");
    for (; units->names; units++) {
        if (strstr(units->names, name)) {
            *value *= (double)units->factor;
            return true;
        }
    }
    return false;
}

bool timespan_parse(const char *text, guint64 *usec, GError **error) {
    if (g_ascii_strcasecmp(text, "never") == 0 || str_equal(text, "infinity")) {
        *usec = QUANTITY_NONE;
        return true;
    }
    g_autofree char *shown = text_quote(text);
    double total = 0;
    text += strspn(text, " ");
    do {
        double term = 0;
        if (!term_parse(&text, time_units, &term))
            return error_set(error, ERROR_INVALID,
                             "%s is not a time span: write it like 30s, 10min, 1h30min, 7d or never", shown);
        total += term;
    } while (*text);
    if (total < 1 || total > (double)TIMESPAN_LIMIT)
        return error_set(error, ERROR_INVALID,
                         "the time span %s must be above zero and at most 100 years; "
                         "write never for no limit",
                         shown);
    *usec = (guint64)total;
    return true;
}

char *timespan_format(guint64 usec) {
    static const Unit units[] = {{"d", DAY}, {"h", HOUR}, {"min", MINUTE}, {"s", SECONDS}, {"ms", MSEC}};
    if (usec == QUANTITY_NONE)
        return g_strdup("never");
    for (size_t i = 0; i + 1 < G_N_ELEMENTS(units); i++) {
        guint64 whole = usec / (guint64)units[i].factor;
        guint64 rest = usec % (guint64)units[i].factor / (guint64)units[i + 1].factor;
        if (whole > 0 && rest > 0)
            return g_strdup_printf("%" G_GUINT64_FORMAT "%s %" G_GUINT64_FORMAT "%s", whole, units[i].names, rest,
                                   units[i + 1].names);
        if (whole > 0)
            return g_strdup_printf("%" G_GUINT64_FORMAT "%s", whole, units[i].names);
    }
    return usec < MSEC ? g_strdup("0s") : g_strdup_printf("%" G_GUINT64_FORMAT "ms", usec / MSEC);
}

char *moment_format(gint64 usec) {
    g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(usec / SECONDS);
    g_autofree char *start = second ? g_date_time_format(second, "%FT%T") : NULL;
    return g_strdup_printf("%s.%06dZ", start ? start : "", (int)(usec % SECONDS));
}

bool size_parse(const char *text, guint64 *bytes, GError **error) {
    static const Unit units[] = {{"  b ", 1},
                                 {" k kb kib ", 1 << 10},
                                 {" m mb mib ", 1 << 20},
                                 {" g gb gib ", 1 << 30},
                                 {" t tb tib ", (gint64)1 << 40},
                                 {NULL, 0}};
    g_autofree char *lower = g_ascii_strdown(text, -1);
    g_autofree char *shown = text_quote(text);
    const char *rest = lower;
    double value = 0;
    *bytes = QUANTITY_NONE;
    if (g_strv_contains(UNLIMITED, lower))
        return true;
    if (!term_parse(&rest, units, &value) || *rest || value >= (double)((gint64)1 << 62))
        return error_set(error, ERROR_INVALID, "%s is not a size: write it like 512M, 4G or unlimited", shown);
    *bytes = (guint64)value;
    return true;
}

char *size_format(guint64 bytes) {
    double value = (double)bytes;
    const char *unit = "BKMGT";
    for (; value >= 1024 && unit[1]; unit++)
        value /= 1024;
    return bytes == QUANTITY_NONE ? g_strdup("unlimited")
                                  : g_strdup_printf(value < 1000 ? "%.3g%c" : "%.0f%c", value, *unit);
}

static GDateTime *date_parse(const char *text) {
    g_autoptr(GTimeZone) zone = g_str_has_suffix(text, " UTC") ? g_time_zone_new_utc() : g_time_zone_new_local();
    g_autoptr(GDateTime) now = g_date_time_new_now(zone);
    g_autoptr(GDateTime) day = g_date_time_add_days(now, str_equal(text, "yesterday") ? -1 : 0);
    g_autofree char *date = g_date_time_format(day, "%F ");
    g_autoptr(GString) whole = g_string_new(str_equal(text, "today") || str_equal(text, "yesterday") ? "00:00" : text);
    g_string_replace(whole, " UTC", "", 1);
    if (whole->len > 2 && whole->str[2] == ':')
        g_string_prepend(whole, date);
    if (whole->len == strlen("2026-01-31"))
        g_string_append(whole, " 00:00");
    if (whole->len == strlen("2026-01-31 14:00"))
        g_string_append(whole, ":00");
    return g_date_time_new_from_iso8601(whole->str, zone);
}

bool moment_parse(const char *text, guint64 *usec, GError **error) {
    g_autofree char *shown = text_quote(text);
    g_autofree char *span = g_strndup(text + (text[0] == '-' || text[0] == '@'), strlen(text));
    g_autoptr(GDateTime) date = date_parse(text);
    guint64 now = (guint64)g_get_real_time();
    guint64 length = 0;
    if (g_str_has_suffix(span, " ago"))
        span[strlen(span) - strlen(" ago")] = '\0';
    if (date)
        *usec = (guint64)MAX(g_date_time_to_unix(date), 0) * SECONDS + (guint64)g_date_time_get_microsecond(date);
    else if (text[0] == '@' && g_ascii_isdigit(*span) && span[strspn(span, G_CSET_DIGITS ".")] == '\0' &&
             strcspn(span, ".") <= 12)
        *usec = (guint64)(g_ascii_strtod(span, NULL) * (double)SECONDS);
    else if (str_equal(text, "now") || (text[0] != '@' && timespan_parse(span, &length, NULL)))
        *usec = now - MIN(now, length);
    else
        return error_set(error, ERROR_INVALID,
                         "%s is not a time: write it like '10min ago', today, 14:00 or '2026-01-31 14:00'", shown);
    return true;
}
