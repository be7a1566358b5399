/* expr/time/calendar.h: the proleptic Gregorian calendar, and moving a timestamp along it in a zone. */
#pragma once

#include "base/clock.h"
#include "expr/time/time.h"

#define MR_US_PER_MINUTE (60 * MR_US_PER_SECOND)
#define MR_US_PER_HOUR (60 * MR_US_PER_MINUTE)
enum { MR_SECONDS_PER_DAY = 86400 };

typedef struct {
    int64_t year; /* 0 is 1 BC. */
    int month, day;
} mr_date;

/* A reading of a wall clock. In two parts, since an offset can carry the last timestamps past 64 bits. */
typedef struct {
    int64_t days;
    int64_t day_us;
} mr_wall_time;

static inline int mr_month_days(int64_t year, int month)
{
    if (month == 2)
        return 28 + (year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
    return 30 + ((month + month / 8) & 1);
}

static inline bool mr_date_is_valid(mr_date date)
{
    return date.month >= 1 && date.month <= 12 && date.day >= 1 && date.day <= mr_month_days(date.year, date.month);
}

static inline int mr_weekday(int64_t days) /* Monday is 0. */
{
    return (int)mr_floor_mod(days + 3, 7);
}

int64_t mr_date_to_days(mr_date date);
mr_date mr_date_of_days(int64_t days);
int mr_day_of_year(int64_t days);                         /* From 1. */
int64_t mr_days_add_months(int64_t days, int64_t months); /* Stops at the end of a shorter month. */

static inline mr_wall_time mr_wall_time_at_offset(int64_t instant_us, int32_t offset_s)
{
    int64_t day_us = instant_us % MR_US_PER_DAY + offset_s * MR_US_PER_SECOND;
    return (mr_wall_time){ instant_us / MR_US_PER_DAY + mr_floor_div(day_us, MR_US_PER_DAY),
                           mr_floor_mod(day_us, MR_US_PER_DAY) };
}

static inline mr_wall_time mr_wall_time_at(const mr_zone *zone, int64_t instant_us)
{
    return mr_wall_time_at_offset(instant_us, mr_zone_offset_s(zone, instant_us));
}

/* The zone in which a value of this type is read: TIMESTAMP_NTZ and DATE have none, which comes to UTC. */
static inline const mr_zone *mr_zone_for(const mr_type *type, const mr_zone *session_zone)
{
    return type->kind == MR_TIMESTAMP ? session_zone : mr_zone_utc();
}

/* These are false when the result does not fit a timestamp. */
MR_MUST_USE bool mr_wall_time_to_instant(const mr_zone *zone, mr_wall_time wall, int64_t *instant_us);
/* As above, but an hour that the zone repeats is taken at the offset that `near_us` has. */
MR_MUST_USE bool mr_wall_time_to_instant_near(const mr_zone *zone, mr_wall_time wall, int64_t near_us,
                                              int64_t *instant_us);
/* Months and then days move the wall clock; microseconds elapse. */
MR_MUST_USE bool mr_timestamp_add(const mr_zone *zone, int64_t instant_us, int64_t months, int64_t days, int64_t us,
                                  int64_t *out);
