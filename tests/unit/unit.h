/* tests/unit/unit.h: each NAME_test.c is one Check program, which adds its tests to the case it is given. */
#pragma once

#include <check.h>

void add_tests(TCase *tests);
