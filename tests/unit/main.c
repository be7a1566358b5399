#include "tests/unit/unit.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    Suite *suite = suite_create(argv[0]);
    TCase *tests = tcase_create("unit");
    tcase_set_timeout(tests, 300);
    add_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner), run = srunner_ntests_run(runner);
    srunner_free(runner);
    return failed == 0 && run > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
