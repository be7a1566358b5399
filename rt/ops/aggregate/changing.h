/* rt/ops/aggregate/changing.h: GROUP BY over a changing input. Its windows are plain keys, which the planner assigns.
 */
#pragma once

#include "rt/op.h"

enum { MR_CHANGING_GROUP_COUNTS = 4 }; /* In a group's head, between its results and its slots. */

extern const mr_op_class mr_changing_groups_class;
