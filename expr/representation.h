/* expr/representation.h: which member of an mr_value a type uses, for the encodings of expr/encode.h. */
#pragma once

#include "expr/types/type.h"

static inline bool mr_is_held_as_integer(const mr_type *type)
{
    const uint32_t others = 1U << MR_FLOAT | 1U << MR_DOUBLE | 1U << MR_DECIMAL | 1U << MR_STRING | 1U << MR_BINARY |
                            1U << MR_VARIANT | 1U << MR_CALENDAR | 1U << MR_ARRAY | 1U << MR_MAP | 1U << MR_STRUCT;
    return !(others >> type->kind & 1);
}
