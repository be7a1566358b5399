/* connectors/options.h: a connector's options, declared as data. Names match in any letter case. */
#pragma once

#include "connectors/connector.h"

typedef enum {
    MR_OPTION_TEXT,
    MR_OPTION_BOOLEAN,
    MR_OPTION_INTEGER,
    MR_OPTION_DURATION,
    MR_OPTION_CHOICE,
    MR_OPTION_IGNORED, /* Spark's tuning: accepted with a note. */
    MR_OPTION_PREFIX,  /* Any name that starts so. The connector checks it. */
    MR_OPTION_INCLUDE, /* Not an option: stands for those in `included`. */
} mr_option_kind;

/* The class of an error about an option that is unknown or would have no effect. The error's `name` is the option's. */
#define MR_UNUSED_OPTION "UNUSED_OPTION"

typedef enum { MR_FOR_READING = 1, MR_FOR_WRITING = 2 } mr_option_use;

/* A list ends with a zeroed entry. An entry says when its option has an effect, so that none is ignored in silence.
 * What an MR_OPTION_INCLUDE says in `needs` and `only` holds for all that it includes. */
struct mr_option_spec {
    mr_option_kind kind;
    const char *name;
    const char *choices; /* "skip|pass" */
    const mr_option_spec *included;
    const char *needs;    /* Other options, of which one must be given: "format=avro|protobuf keyFormat". */
    const char *excludes; /* Another option, which must not be given with it. */
    mr_option_use only;   /* Zero for both directions. */
    bool is_harmless;     /* In the other direction the option cannot mislead, so it gets a note and no error. */
};

/* Refuses an unknown name, suggesting the nearest; a repeated one; a value of the wrong kind; and an option that the
 * others leave without effect. */
MR_MUST_USE bool mr_options_check(mr_plan *plan, const mr_table *table, const mr_option_spec *specs, mr_error *err);

/* Refuses an option for the other direction, of a table that the pipeline only reads or only writes. */
MR_MUST_USE bool mr_options_check_use(mr_plan *plan, const mr_table *table, const mr_option_spec *specs,
                                      mr_option_use use, mr_error *err);

const mr_option *mr_option_find(const mr_table *table, const char *name); /* Or NULL. */
const char *mr_option_text(const mr_table *table, const char *name, const char *otherwise);
bool mr_option_bool(const mr_table *table, const char *name, bool otherwise);
int64_t mr_option_int(const mr_table *table, const char *name, int64_t otherwise);
int64_t mr_option_duration_us(const mr_table *table, const char *name, int64_t otherwise);

mr_span mr_option_where(const mr_table *table, const char *name); /* Its value, or else the table's name. */
void mr_plan_add_note(mr_plan *plan, mr_span where, const char *format, ...) MR_PRINTF(3, 4);

/* A USAGE error: option "NAME" of table "TABLE" COMPLAINT. Returns false. */
bool mr_option_refuse(const mr_table *table, const char *name, const char *complaint, mr_error *err);
bool mr_table_refuse_no_columns(const mr_table *table, mr_error *err); /* For one that is read. Returns false. */
MR_MUST_USE bool mr_option_check_range(const mr_table *table, const char *name, int64_t low, int64_t high,
                                       mr_error *err);
void mr_option_hide(const mr_table *table, const char *name); /* Keeps its value, if it has one, out of messages. */
