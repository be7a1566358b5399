/* Takes the characters of a pattern, one at a time. */
#include <ctype.h>

#include "expr/text/regex_syntax.h"

int32_t mr_regex_peek(mr_regex_reader *r)
{
    for (bool in_comment = false; !r->problem && r->at < r->size; r->at++) {
        int32_t c = r->text[r->at];
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (!r->flags.comments || !(in_comment || (c < 128 && isspace(c))))
            return c;
    }
    return MR_REGEX_END;
}

int32_t mr_regex_take_raw(mr_regex_reader *r)
{
    return !r->problem && r->at < r->size ? r->text[r->at++] : MR_REGEX_END;
}

int32_t mr_regex_take(mr_regex_reader *r)
{
    mr_regex_peek(r);
    return mr_regex_take_raw(r);
}

bool mr_regex_accept(mr_regex_reader *r, int32_t wanted)
{
    bool found = mr_regex_peek(r) == wanted;
    r->at += found;
    return found;
}

void mr_regex_refuse(mr_regex_reader *r, const char *problem)
{
    if (!r->problem)
        r->problem = mr_arena_format(r->arena, "%s, near character %zu.", problem, MR_MAX(r->at, 1));
}
