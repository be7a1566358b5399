/* expr/time/zone.c: zone ids as Java reads them, and the table that keeps each zone once it is found.
 * A zone may come from a record, so finding a known one takes no lock. Only valid ids are kept, each in one spelling,
 * which bounds the table. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "expr/time/calendar.h"
#include "expr/time/cursor.h"
#include "expr/time/tzdb.h"

enum { ID_SIZE_MAX = 48, BUCKET_COUNT = 1024, OFFSET_MAX_S = 18 * 3600 };

struct mr_zone {
    const mr_tzdb_rules *rules; /* NULL for a fixed offset. */
    int32_t offset_s;
    const mr_zone *next;
    char id[ID_SIZE_MAX];
};

static const mr_zone utc = { .id = "UTC" }, zulu = { .id = "Z" };
static _Atomic(const mr_zone *) buckets[BUCKET_COUNT];

static const char *const short_ids[][2] = {
    { "ACT", "Australia/Darwin" },
    { "AET", "Australia/Sydney" },
    { "AGT", "America/Argentina/Buenos_Aires" },
    { "ART", "Africa/Cairo" },
    { "AST", "America/Anchorage" },
    { "BET", "America/Sao_Paulo" },
    { "BST", "Asia/Dhaka" },
    { "CAT", "Africa/Harare" },
    { "CNT", "America/St_Johns" },
    { "CST", "America/Chicago" },
    { "CTT", "Asia/Shanghai" },
    { "EAT", "Africa/Addis_Ababa" },
    { "ECT", "Europe/Paris" },
    { "EST", "-05:00" },
    { "HST", "-10:00" },
    { "IET", "America/Indiana/Indianapolis" },
    { "IST", "Asia/Kolkata" },
    { "JST", "Asia/Tokyo" },
    { "MIT", "Pacific/Apia" },
    { "MST", "-07:00" },
    { "NET", "Asia/Yerevan" },
    { "NST", "Pacific/Auckland" },
    { "PLT", "Asia/Karachi" },
    { "PNT", "America/Phoenix" },
    { "PRT", "America/Puerto_Rico" },
    { "PST", "America/Los_Angeles" },
    { "SST", "Pacific/Guadalcanal" },
    { "VST", "Asia/Ho_Chi_Minh" },
};

static _Atomic(const mr_zone *) *bucket_of(mr_bytes id)
{
    uint32_t hash = 0;
    for (size_t i = 0; i < id.size; i++)
        hash = hash * 31 + (unsigned char)id.data[i];
    return &buckets[hash % BUCKET_COUNT];
}

static const mr_zone *find_kept(mr_bytes id)
{
    const mr_zone *zone = atomic_load(bucket_of(id));
    while (zone && !mr_bytes_equal(mr_bytes_of(zone->id), id))
        zone = zone->next;
    return zone;
}

/* Two threads may keep the same zone at once, which does no harm. */
static const mr_zone *keep(mr_bytes id, const mr_tzdb_rules *rules, int32_t offset_s)
{
    mr_zone *zone = MR_NEW(mr_zone);
    *zone = (mr_zone){ .rules = rules, .offset_s = offset_s };
    mr_copy(zone->id, id.data, id.size);
    while (!atomic_compare_exchange_weak(bucket_of(id), &zone->next, zone))
        continue;
    return zone;
}

/* +h, +hh, +hhmm, +hhmmss, +h:m and +h:mm:ss. */
static bool parse_offset(mr_bytes rest, int32_t *offset_s)
{
    int sign = mr_cursor_sign(&rest);
    int64_t hours, minutes = 0, seconds = 0;
    if (!mr_cursor_number(&rest, 1, 2, &hours))
        return false;
    if (mr_cursor_char(&rest, ':')) {
        if (!mr_cursor_number(&rest, rest.size == 1 ? 1 : 2, 2, &minutes) ||
            (mr_cursor_char(&rest, ':') && !mr_cursor_number(&rest, 2, 2, &seconds)))
            return false;
    } else if (mr_cursor_number(&rest, 2, 2, &minutes)) {
        mr_cursor_number(&rest, 2, 2, &seconds);
    }
    int64_t total_s = hours * 3600 + minutes * 60 + seconds;
    *offset_s = (int32_t)(sign * total_s);
    return !rest.size && minutes < 60 && seconds < 60 && total_s <= OFFSET_MAX_S;
}

void mr_zone_format_offset(mr_buf *out, int32_t offset_s)
{
    mr_buf_byte(out, offset_s == 0 ? 'Z' : offset_s < 0 ? '-' : '+');
    if (!offset_s)
        return;
    int size_s = abs(offset_s);
    mr_put_digits(out, size_s / 3600, 2);
    mr_buf_byte(out, ':');
    mr_put_digits(out, size_s / 60 % 60, 2);
    if (size_s % 60) {
        mr_buf_byte(out, ':');
        mr_put_digits(out, size_s % 60, 2);
    }
}

static const mr_zone *find_fixed(mr_bytes prefix, mr_bytes offset)
{
    int32_t offset_s = 0;
    if (offset.size && !parse_offset(offset, &offset_s))
        return NULL;
    char storage[ID_SIZE_MAX];
    mr_buf id = { .data = storage, .capacity = sizeof storage };
    mr_buf_append(&id, prefix.data, prefix.size);
    if (offset_s || !prefix.size)
        mr_zone_format_offset(&id, offset_s);
    const mr_zone *zone = find_kept(mr_buf_bytes(&id));
    return zone ? zone : keep(mr_buf_bytes(&id), NULL, offset_s);
}

/* Each part starts with a capital, which shuts out "..", and the database's files that are not zones. */
static bool is_region_name(mr_bytes name)
{
    for (size_t i = 0; i < name.size; i++) {
        unsigned char c = name.data[i];
        if (i == 0 || name.data[i - 1] == '/' ? !isupper(c) : !isalnum(c) && (!c || !strchr("/_+-", c)))
            return false;
    }
    return !mr_bytes_equal(name, MR_BYTES("Factory")) && !mr_bytes_equal(name, MR_BYTES("ROC"));
}

static const mr_zone *load_region(mr_bytes name)
{
    if (!is_region_name(name))
        return NULL;
    const char *directory = getenv("TZDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%.*s", directory && *directory ? directory : "/usr/share/zoneinfo", (int)name.size,
             name.data);
    /* cctz remembers for ever each name that it is asked for, so it is asked only for files that exist. */
    struct stat status;
    const mr_tzdb_rules *rules = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? mr_tzdb_load(path) : NULL;
    return rules ? keep(name, rules, 0) : NULL;
}

const mr_zone *mr_zone_find(mr_bytes name)
{
    if (!name.size || name.size >= ID_SIZE_MAX)
        return NULL;
    if (mr_bytes_equal(name, MR_BYTES("Z")))
        return &zulu;
    if (mr_bytes_equal(name, MR_BYTES("UTC")))
        return &utc;
    for (size_t i = 0; name.size == 3 && i < MR_COUNT(short_ids); i++)
        if (mr_bytes_equal(name, mr_bytes_of(short_ids[i][0])))
            name = mr_bytes_of(short_ids[i][1]);
    const mr_zone *zone = find_kept(name);
    if (zone)
        return zone;
    static const char *const prefixes[] = { "", "UTC", "GMT", "UT" };
    for (size_t i = 0; i < MR_COUNT(prefixes); i++) {
        size_t size = strlen(prefixes[i]);
        if (size <= name.size && memcmp(name.data, prefixes[i], size) == 0 &&
            (size == name.size || name.data[size] == '+' || name.data[size] == '-'))
            return find_fixed((mr_bytes){ name.data, size }, (mr_bytes){ name.data + size, name.size - size });
    }
    return load_region(name);
}

const mr_zone *mr_zone_utc(void)
{
    return &utc;
}

const char *mr_zone_id(const mr_zone *zone)
{
    return zone->id;
}

const char *mr_zone_abbreviation(const mr_zone *zone, int64_t instant_us)
{
    return zone->rules ? mr_tzdb_abbreviation_at(zone->rules, mr_floor_div(instant_us, MR_US_PER_SECOND)) : zone->id;
}

int32_t mr_zone_offset_s(const mr_zone *zone, int64_t instant_us)
{
    return zone->rules ? mr_tzdb_offset_at(zone->rules, mr_floor_div(instant_us, MR_US_PER_SECOND)) : zone->offset_s;
}

int32_t mr_zone_local_offset_s(const mr_zone *zone, int64_t local_s)
{
    return zone->rules ? mr_tzdb_offset_of_local(zone->rules, local_s) : zone->offset_s;
}

int64_t mr_zone_to_local(const mr_zone *zone, int64_t instant_us)
{
    return mr_add_saturating(instant_us, mr_zone_offset_s(zone, instant_us) * MR_US_PER_SECOND);
}

int64_t mr_zone_to_instant(const mr_zone *zone, int64_t local_us)
{
    int32_t offset_s = mr_zone_local_offset_s(zone, mr_floor_div(local_us, MR_US_PER_SECOND));
    return mr_add_saturating(local_us, -offset_s * MR_US_PER_SECOND);
}
