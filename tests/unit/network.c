#include "common/rules/standin.h"
#include "helpers/gateway/passage/sniff.h"
#include "helpers/gateway/serve/dns-message.h"
#include "tests/unit/tests.h"

#include <sys/mman.h>

#define QUERY_FOR(name) "\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00" name "\x00\x00\x01\x00\x01"

static void test_dns_answer(void) {
    static const guint8 query[] = QUERY_FOR("\001a\004test");
    static const guint8 expected[] = "\x12\x34\x85\x80\x00\x01\x00\x01\x00\x00\x00\x00\001a\004test\x00\x00\x01\x00\x01"
                                     "\xc0\x0c\x00\x01\x00\x01\x00\x00\x00\x3c\x00\x04\xc6\x12\x00\x07";
    DnsQuestion question;
    Address address;
    g_auto(DnsAnswer) answer = {0};
    address_parse("198.18.0.7", &address);
    g_assert_true(dns_question_parse(query, sizeof query - 1, &question));
    g_assert_cmpstr(question.name, ==, "a.test");
    dns_answer_add_address(&answer, &address);
    g_autoptr(GByteArray) reply = dns_reply_build(query, &question, &answer, NS_PACKETSZ);
    g_assert_cmpmem(reply->data, reply->len, expected, sizeof expected - 1);
    for (size_t cut = 0; cut < sizeof query - 1; cut++)
        g_assert_false(dns_question_parse(query, cut, &question));
}

static void test_dns_records_are_copied(void) {
    /* A CNAME record, and an MX record whose name ends in a pointer to the question. */
    static const guint8 response[] = "\x12\x34\x81\x80\x00\x01\x00\x02\x00\x00\x00\x00\001a\004test\x00\x00\x0f\x00\x01"
                                     "\xc0\x0c\x00\x05\x00\x01\x00\x00\x00\x00\x00\x02\xc0\x0e"
                                     "\xc0\x0e\x00\x0f\x00\x01\x00\x00\x00\x00\x00\x06\x00\x0a\001m\xc0\x0c";
    static const guint8 expected[] = "\x00\x0a\001m\001a\004test";
    g_auto(DnsAnswer) answer = {0};
    g_assert_true(dns_answer_copy(&answer, ns_t_mx, response, sizeof response - 1));
    g_assert_cmpuint(answer.records->len, ==, 1);
    const GByteArray *data = answer.records->pdata[0];
    g_assert_cmpmem(data->data, data->len, expected, sizeof expected);
    for (size_t cut = 0; cut < sizeof response - 1; cut++)
        g_assert_false(dns_answer_copy(&answer, ns_t_mx, response, cut));
}

static void test_dns_odd_names(void) {
    static const guint8 dotted[] = QUERY_FOR("\006a.test");
    static const guint8 pointer[] = QUERY_FOR("\xc0\x0c");
    DnsQuestion question;
    g_assert_true(dns_question_parse(dotted, sizeof dotted - 1, &question));
    g_assert_cmpstr(question.name, ==, "a?test");
    g_assert_false(dns_question_parse(pointer, sizeof pointer - 1, &question));
}

static Sniff sniff(const void *data, size_t size) {
    g_autofree char *other = NULL;
    return sniff_check(data, size, "a.test", true, &other);
}

static void test_sniff_text(void) {
    static const struct {
        const char *opening;
        Sniff verdict;
    } cases[] = {
        {"GET / HTTP/1.1\r\nHost: A.test.:8080\r\n\r\n", SNIFF_HTTP1},
        {"GET http://a.test/x HTTP/1.1\nHost: a.test\n\n", SNIFF_HTTP1},
        {"PRI * HTTP/2.0\r\n\r\nSM", SNIFF_HTTP2},
        {"M1.x / HTTP/1.1\r\nHost: a.test\r\n\r\n", SNIFF_HTTP1},
        {" GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", SNIFF_MISMATCH},
        {"\x80\x2e\x01\x03\x01", SNIFF_NAMELESS},
        {"GET / HTTP/1.1\r\nHost: a.test\r\n", SNIFF_MORE},
        {"GE", SNIFF_MORE},
        {"SSH-2.0-x\r\n", SNIFF_PASS},
        {"EHLO b.test\r\n", SNIFF_PASS},
        {"*1\r\n$4\r\nPING\r\n", SNIFF_PASS},
        {"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", SNIFF_MISMATCH},
        {"\r\nGET / HTTP/1.1\r\nhOsT :b.test\r\n\r\n", SNIFF_MISMATCH},
        {"GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n", SNIFF_MISMATCH},
        {"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", SNIFF_MISMATCH},
        {"GET http://a.test:80@b.test/ HTTP/1.1\r\n\r\n", SNIFF_MISMATCH},
        {"CONNECT b.test:443 HTTP/1.1\r\n\r\n", SNIFF_MISMATCH},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_assert_cmpint(sniff(cases[i].opening, strlen(cases[i].opening)), ==, cases[i].verdict);
}

static void test_sniff_tls_in_one_byte_records(void) {
    guint8 hello[] = "\x01\x00\x00\x3a\x03\x03"
                     "01234567890123456789012345678901"
                     "\x00\x00\x02\x13\x01\x01\x00"
                     "\x00\x0f\x00\x00\x00\x0b\x00\x09\x00\x00\x06"
                     "a.test";
    for (int wrong = 0; wrong < 2; wrong++) {
        g_autoptr(GByteArray) records = g_byte_array_new();
        hello[sizeof hello - 7] = wrong ? 'b' : 'a';
        for (size_t i = 0; i < sizeof hello - 1; i++) {
            g_assert_cmpint(sniff(records->data, records->len), ==, SNIFF_MORE);
            g_byte_array_append(records, (guint8[]){22, 3, 1, 0, 1, hello[i]}, 6);
        }
        g_assert_cmpint(sniff(records->data, records->len), ==, wrong ? SNIFF_MISMATCH : SNIFF_PASS);
    }
}

static void test_stand_ins_are_capped(void) {
    auto_fd int fd = memfd_create("names", 0);
    Range range;
    range_parse("198.18.0.0/15", &range);
    Address last = stand_in_address(&range, STAND_IN_LIMIT - 1);
    Address unused = stand_in_address(&range, 5);
    g_assert_true(stand_ins_write(fd, STAND_IN_LIMIT - 1, "a.test", NULL));
    g_assert_false(stand_ins_write(fd, stand_ins_count(fd), "b.test", NULL));
    assert_made(stand_in_name(fd, &range, &last, NULL), "a.test");
    assert_made(stand_in_name(fd, &range, &unused, NULL), NULL);
}

static void test_stand_ins_of_version_1_move_to_a_new_range(void) {
    auto_fd int fd = memfd_create("names", 0);
    Range range;
    g_assert_false(stand_ins_range(fd, &range));
    g_assert_true(stand_ins_write(fd, 0, "sandboxd stand-ins 1", NULL));
    g_assert_true(stand_ins_write(fd, 1, "a.test", NULL));
    g_assert_true(stand_ins_range(fd, &range));
    assert_made(range_format(&range), "198.18.0.0/15");

    g_assert_true(stand_in_range_parse("10.64.0.0/18", &range, NULL));
    g_assert_true(stand_ins_prepare(fd, &range, false));
    Range stored;
    g_assert_true(stand_ins_range(fd, &stored));
    assert_made(range_format(&stored), "10.64.0.0/18");
    assert_made(stand_ins_read(fd, 1, NULL), "a.test");
}

void network_tests_add(void) {
    g_test_add_func("/dns/answer", test_dns_answer);
    g_test_add_func("/dns/records-are-copied", test_dns_records_are_copied);
    g_test_add_func("/dns/odd-names", test_dns_odd_names);
    g_test_add_func("/sniff/text", test_sniff_text);
    g_test_add_func("/sniff/tls-in-one-byte-records", test_sniff_tls_in_one_byte_records);
    g_test_add_func("/stand-ins/capped", test_stand_ins_are_capped);
    g_test_add_func("/stand-ins/version-1", test_stand_ins_of_version_1_move_to_a_new_range);
}
