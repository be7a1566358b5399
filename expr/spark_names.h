/* expr/spark_names.h: the names of Spark's built-in functions, to tell one that millrace lacks from a typo. */
#pragma once

#include <stdbool.h>

bool mr_spark_has_function(const char *name); /* In any letter case. */
