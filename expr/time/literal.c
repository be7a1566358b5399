/* expr/time/literal.c: binds the literals of dates, timestamps and intervals. */
#include "expr/time/interval.h"

enum { QUOTED_SIZE_MAX = 80 };

static mr_expr *refuse(mr_binder *binder, const char *code, mr_bytes text, const char *type_name, mr_span where)
{
    mr_bind_fail(binder, where, code, "\"%.*s\" is not a valid %s", (int)MR_MIN(text.size, QUOTED_SIZE_MAX),
                 text.size ? text.data : "", type_name);
    return NULL;
}

mr_expr *mr_bind_time_literal(mr_binder *binder, const mr_type *type, mr_bytes text, mr_span where)
{
    mr_value value;
    if (mr_time_parse(text, type, binder->session->zone, &value))
        return mr_bind_constant(binder, type, value, where);
    mr_expr *named = type->kind == MR_TIME ? NULL : mr_bind_named_time(binder, type, text, where);
    if (named)
        return named;
    refuse(binder, "INVALID_TYPED_LITERAL", text, mr_type_sql(binder->arena, type), where);
    mr_error_hint(binder->error, "Write it as in '%s'.",
                  type->kind == MR_DATE   ? "2024-01-31"
                  : type->kind == MR_TIME ? "12:00:00"
                                          : "2024-01-31 12:00:00");
    return NULL;
}

mr_expr *mr_bind_interval_units(mr_binder *binder, mr_bytes text, bool quoted, mr_span where)
{
    mr_value sum;
    unsigned units = 0;
    const char *problem = mr_interval_parse_units(text, &sum, &units);
    if (problem) {
        refuse(binder, quoted ? "INVALID_TYPED_LITERAL" : problem, text, "INTERVAL", where);
        mr_error_hint(binder->error, "Write it as in '1 day 2 hours'. Only seconds may have a fraction.");
        return NULL;
    }
    mr_interval_unit first = __builtin_ctz(units), last = 31 - __builtin_clz(units);
    if (first < MR_DAY && last >= MR_DAY) {
        mr_bind_fail(binder, where, NULL, "an interval cannot mix years or months with days or smaller units");
        mr_error_hint(binder->error, "Add two intervals one after the other, or use make_interval.");
        return NULL;
    }
    mr_int128 total = sum.calendar.months + (mr_int128)sum.calendar.days * MR_US_PER_DAY + sum.calendar.us;
    if (total != (int64_t)total)
        return refuse(binder, "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION", text, "INTERVAL: it is too long",
                      where);
    return mr_bind_constant(binder, mr_type_interval(binder->arena, first, last), MR_INTEGER((int64_t)total), where);
}

mr_expr *mr_bind_interval_range(mr_binder *binder, mr_bytes text, bool negate, mr_interval_unit first,
                                mr_interval_unit last, mr_span where)
{
    const mr_type *type = mr_type_interval(binder->arena, first, last);
    int64_t total;
    const char *problem = mr_interval_parse_range(text, negate, first, last, &total);
    if (problem)
        return refuse(binder, problem, text, mr_type_sql(binder->arena, type), where);
    return mr_bind_constant(binder, type, MR_INTEGER(total), where);
}
