/* state/damaged.h: the one error for a checkpoint with a damaged file. */
#pragma once

#include "base/error.h"

/* Starts the error for a damaged directory, to which the caller adds the cause. */
void mr_error_damaged(mr_error *err, const char *directory);
