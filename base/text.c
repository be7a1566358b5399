#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

typedef struct {
    const char *names; /* Each name is followed by a space. */
    double factor;
} unit;

bool mr_parse_bool(const char *text, bool *out)
{
    *out = strcasecmp(text, "true") == 0;
    return *out || strcasecmp(text, "false") == 0;
}

bool mr_parse_int(const char *text, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return end != text && *end == '\0' && errno == 0;
}

static double unit_factor(const unit *units, const char *name, size_t size)
{
    for (; units->names; units++)
        for (const char *known = units->names; *known; known = strchr(known, ' ') + 1)
            if (strncasecmp(known, name, size) == 0 && known[size] == ' ')
                return units->factor;
    return 0;
}

/* Adds up pairs of a number and a unit. */
static bool parse_quantity(const char *text, const unit *units, int64_t *out)
{
    double total = 0;
    text += strspn(text, " ");
    do {
        char *end;
        double number = strtod(text, &end);
        if (end == text || end != text + strspn(text, "0123456789."))
            return false;
        text = end + strspn(end, " ");
        size_t size = 0;
        while (isalpha((unsigned char)text[size]))
            size++;
        double factor = unit_factor(units, text, size);
        if (factor == 0 && (size > 0 || number != 0))
            return false;
        total += number * factor;
        text += size + strspn(text + size, " ");
    } while (*text);
    *out = total < 4e18 ? llround(total) : 0;
    return total < 4e18;
}

bool mr_parse_size(const char *text, int64_t *bytes)
{
    static const unit units[] = { { " b byte bytes ", 1 }, { "k kb kib ", 0x1p10 }, { "m mb mib ", 0x1p20 },
                                  { "g gb gib ", 0x1p30 }, { "t tb tib ", 0x1p40 }, { 0 } };
    return parse_quantity(text, units, bytes);
}

bool mr_parse_duration(const char *text, int64_t *us)
{
    static const unit units[] = { { "us microsecond microseconds ", 1 }, { "ms millisecond milliseconds ", 1e3 },
                                  { "s sec secs second seconds ", 1e6 }, { "m min mins minute minutes ", 60e6 },
                                  { "h hour hours ", 3600e6 },           { "d day days ", 86400e6 },
                                  { "week weeks ", 7 * 86400e6 },        { 0 } };
    return parse_quantity(text, units, us);
}

enum { NAME_MAX_COMPARED = 96 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours each count 1. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t rows[3][NAME_MAX_COMPARED + 1] = { 0 };
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            size_t changed = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            row[j] = MR_MIN(changed, MR_MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                row[j] = MR_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void mr_nearest_offer(mr_nearest *nearest, const char *candidate)
{
    size_t wanted_size = strlen(nearest->wanted), size = strlen(candidate);
    size_t longer = MR_MAX(wanted_size, size), shorter = MR_MIN(wanted_size, size);
    if (longer > NAME_MAX_COMPARED)
        return;
    size_t distance = edit_distance(nearest->wanted, wanted_size, candidate, size);
    bool is_prefix = shorter >= 4 && strncasecmp(nearest->wanted, candidate, shorter) == 0;
    bool is_near = distance < longer && distance <= (longer + 2) / 3;
    if ((is_near || is_prefix) && (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

const char *mr_environment(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}
