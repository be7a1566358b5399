/* expr/text/casing.h: Unicode's full case mappings, in no particular language: ß becomes SS, and a final Σ becomes ς.
 */
#pragma once

#include "base/arena.h"

typedef enum { MR_CASE_LOWER, MR_CASE_UPPER, MR_CASE_TITLE /* Of each word that follows a space. */ } mr_casing;

mr_bytes mr_change_case(mr_arena *arena, mr_bytes text, mr_casing casing);
