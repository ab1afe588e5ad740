#include "common/base/ini.h"
#include "tests/unit/tests.h"

#include <sys/mman.h>

/* "line:section:key=value|...", or the error without its path. */
static char *ini_summary(const char *text, size_t size) {
    auto_fd int fd = memfd_create("ini", 0);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(GError) error = NULL;
    g_assert_true(fd_write_all(fd, text, size));
    g_autoptr(GPtrArray) entries = ini_read(path, &error);
    if (!entries)
        return g_strndup(error->message + strlen(path), 14);
    GString *summary = g_string_new(NULL);
    for (unsigned i = 0; i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        if (entry->key)
            g_string_append_printf(summary, "%u:%s:%s=%s|", entry->line, entry->section, entry->key, entry->value);
    }
    return g_string_free(summary, false);
}
#define SUMMARY(literal) ini_summary(literal, sizeof(literal) - 1)

static void test_saved_forms(void) {
    assert_made(SUMMARY("[S]\nK=v\n"), "2:S:K=v|");
    assert_made(SUMMARY("\xef\xbb\xbf [ S ] \r\n\tK = v\xc2\xa0"), "2:S:K=v|");
    assert_made(SUMMARY("[S]\rK=v\r"), "2:S:K=v|");
    assert_made(SUMMARY("\xff\xfe[\0S\0]\0\r\0\n\0K\0=\0v\0"), "2:S:K=v|");
    assert_made(SUMMARY("[S]\n\n; c\nK=a \\ \r\n# c\n b\nL=\n"), "4:S:K=a  b|7:S:L=|");
}

static void test_broken_forms(void) {
    assert_made(SUMMARY("[S]\n\nwords\n"), ":3: expected K");
    assert_made(SUMMARY("[S\nK=v\n"), ":1: expected K");
    assert_made(SUMMARY("[S]\nK=v\0\n"), " is not a text");
}

static char *words_summary(const char *value) {
    g_autoptr(GPtrArray) words = ini_words(value, NULL);
    return words ? g_strjoinv("|", (char **)list_strv(words)) : NULL;
}

static void test_words(void) {
    assert_made(words_summary("a  \"b c\" D='e \"f' g\\ h i#j # comment"), "a|b c|D=e \"f|g h|i#j");
    assert_made(words_summary("\"open"), NULL);
}

void files_tests_add(void) {
    g_test_add_func("/ini/saved-forms", test_saved_forms);
    g_test_add_func("/ini/broken-forms", test_broken_forms);
    g_test_add_func("/ini/words", test_words);
}
