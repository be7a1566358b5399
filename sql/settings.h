/* sql/settings.h: SET and --set. */
#pragma once

#include "sql/plan.h"

mr_settings mr_settings_default(void);

/* Changes the plan's settings. One of Spark's that means nothing here adds a note instead. */
MR_MUST_USE bool mr_settings_apply(mr_plan *plan, const mr_option *option, mr_error *err);

/* The same for NAME=VALUE, from --set. */
MR_MUST_USE bool mr_settings_apply_flag(mr_plan *plan, const char *assignment, mr_error *err);
