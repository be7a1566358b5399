/* Numbers as text, for expr/convert.h. */
#include <math.h>

#include "expr/convert.h"
#include "expr/numbers/numerals.h"
#include "expr/numbers/real.h"

void mr_format_integer(mr_buf *out, int64_t number)
{
    char text[MR_NUMERAL_ROOM];
    mr_buf_append(out, text, (size_t)(mr_put_integer(text, number) - text));
}

static void format_real(mr_buf *out, double number, bool single)
{
    char text[MR_NUMERAL_ROOM];
    if (isfinite(number))
        mr_buf_append(out, text, (size_t)(mr_put_real(text, number, single) - text));
    else
        mr_buf_text(out, isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
}

void mr_format_double(mr_buf *out, double number)
{
    format_real(out, number, false);
}

void mr_format_float(mr_buf *out, float number)
{
    format_real(out, number, true);
}
