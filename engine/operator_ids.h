/* engine/operator_ids.h: reads a checkpoint's operator ids and gives them to a plan, before that is run or checked. */
#pragma once

#include "sql/plan.h"

/* As mr_plan_settle_operator_ids. A checkpoint that is missing or unreadable changes nothing here. */
MR_MUST_USE bool mr_settle_operator_ids(mr_plan *plan, const char *directory, mr_error *err);
