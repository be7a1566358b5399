#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define FORMAT_INTO(field, format)                                                                                     \
    do {                                                                                                               \
        va_list args;                                                                                                  \
        va_start(args, format);                                                                                        \
        format_into(field, sizeof(field), format, args);                                                               \
        va_end(args);                                                                                                  \
    } while (0)

/* The arguments may point into the field. Text that does not fit is cut between characters. */
static void format_into(char *field, size_t capacity, const char *format, va_list args)
{
    char text[sizeof((mr_error *)0)->hint + 1];
    size_t size = (size_t)vsnprintf(text, capacity + 1, format, args);
    if (size >= capacity) {
        size = capacity - sizeof "...";
        while (size > 0 && (text[size] & 0xC0) == 0x80)
            size--;
        memcpy(text + size, "...", sizeof "...");
        size += 3;
    }
    memcpy(field, text, size + 1);
}

static bool begin(mr_error *err, mr_fault fault, mr_span where, const char *code)
{
    err->fault = fault;
    err->where = where;
    err->code = code;
    err->is_outage = false;
    err->cause[0] = err->hint[0] = err->name[0] = err->suggestion[0] = '\0';
    return false;
}

bool mr_error_set(mr_error *err, mr_fault fault, mr_span where, const char *format, ...)
{
    FORMAT_INTO(err->what, format);
    return begin(err, fault, where, NULL);
}

bool mr_error_raise(mr_error *err, mr_fault fault, mr_span where, const char *code, const char *format, ...)
{
    FORMAT_INTO(err->what, format);
    return begin(err, fault, where, code);
}

bool mr_error_cause(mr_error *err, const char *format, ...)
{
    FORMAT_INTO(err->cause, format);
    return false;
}

bool mr_error_cause_errno(mr_error *err, int number)
{
    char text[128];
    return mr_error_cause(err, "%s.", strerror_r(number, text, sizeof text));
}

bool mr_error_hint(mr_error *err, const char *format, ...)
{
    FORMAT_INTO(err->hint, format);
    return false;
}

bool mr_error_name(mr_error *err, const char *name)
{
    snprintf(err->name, sizeof err->name, "%s", name);
    return false;
}

bool mr_error_suggest(mr_error *err, const char *name)
{
    if (!name)
        return false;
    snprintf(err->suggestion, sizeof err->suggestion, "%s", name);
    return mr_error_hint(err, "Did you mean \"%s\"?", name);
}

bool mr_error_system(mr_error *err, const char *format, ...)
{
    int number = errno;
    FORMAT_INTO(err->what, format);
    begin(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, NULL);
    return mr_error_cause_errno(err, number);
}
