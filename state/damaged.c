#include "state/damaged.h"

void mr_error_damaged(mr_error *err, const char *directory)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "checkpoint directory \"%s\" is damaged", directory);
    mr_error_hint(err, "Restore the whole directory from a copy, or start over with an empty one.");
}
