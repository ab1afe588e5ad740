#include "tests/unit/tests.h"

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_set_nonfatal_assertions();
    codec_tests_add();
    corpus_tests_add();
    dispatch_tests_add();
    files_tests_add();
    guest_tests_add();
    marshal_tests_add();
    model_tests_add();
    network_tests_add();
    rules_tests_add();
    spawn_tests_add();
    values_tests_add();
    web_tests_add();
    return g_test_run();
}
