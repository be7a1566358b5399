/* expr/aggregates/accumulator.h: how an aggregate function summarises rows. Binding puts one in the call's `data`.
 *
 * A summary is a few typed values, its slots. Most functions are mergeable: `lift` makes the summary of one row, and
 * `merge` joins two summaries. Merging is associative and cannot fail, so an operator may join panes, sessions and
 * frames in any grouping, and an overflow shows only in `result`. The other functions hold elements, which the
 * operator stores one by one and lends to `result`.
 *
 * Over a changing table, rows also leave. A function that holds elements needs nothing more for that. A mergeable one
 * has a `retraction`, or else is computed again from its arguments whenever a row leaves.
 *
 * Slots start as null. A mergeable summary whose first slot is null has no rows, and no hook is called on it. */
#pragma once

#include "expr/bind.h"

typedef enum {
    MR_HOLDS_NOTHING,
    MR_HOLDS_LIST, /* Its arguments, in the order of their rows. */
    MR_HOLDS_BAG,  /* Each different argument and how often it came, in the order of their values. */
} mr_holding;

typedef struct {
    mr_value value;
    int64_t count;
    int64_t place; /* In a list over a changing table: later rows have greater places. */
} mr_element;

/* A purge subtracts the median count from every element of a bag, as in the Misra-Gries algorithm for frequent items.
 * The operator keeps these BIGINT slots: the number of distinct elements, and the sum of those medians. */
enum { MR_PURGE_ELEMENTS, MR_PURGE_OFFSET };

/* Reading may suspend the caller. */
typedef struct mr_elements mr_elements;
struct mr_elements {
    int64_t size; /* The sum of the counts. Never 0. */
    /* Goes to the first element, or to a bag's first at or after `from`. If there is none, stands past the last.
     * Over a changing table, `from` may also be a place in a list. */
    bool (*seek)(mr_elements *elements, const mr_value *from, mr_element *found);
    bool (*step)(mr_elements *elements, bool forward, mr_element *found);
};

typedef struct {
    const mr_expr *call;
    mr_eval *eval;
    mr_value *slots;
    mr_elements *elements; /* For `result`, if it holds any. */
} mr_summary;

/* How a mergeable function takes rows back: it keeps other slots, from which its usual ones can be made. */
typedef struct {
    /* Adds the element `count` times, which is negative when it leaves. `is_gone` says that no equal one is left.
     * The summary's elements have changed already, and stand where this one is or was. */
    void (*apply)(const mr_summary *summary, const mr_element *element, bool is_gone);
    void (*summarize)(const mr_summary *summary, int64_t rows, mr_value *usual); /* There is at least one row. */
    const mr_type *slot_type;
    uint32_t slot_count;
    mr_holding holds;
    /* Makes the element of a row, or null to leave the row out. Without this hook, the element is the only argument, or
     * a struct of them all. */
    bool (*element_of)(const mr_summary *summary, const mr_value *args, mr_value *element);
    const mr_type *element_type;
} mr_retraction;

typedef struct {
    mr_holding holds;
    uint32_t arity;      /* How many of the first arguments come from the row. The others are settings. */
    uint32_t weight_arg; /* The BIGINT argument that says how often the element counts, or 0. */
    const mr_type *const *slots;
    uint32_t slot_count;
    bool takes_nulls;     /* Otherwise a row with a null argument is left out. */
    bool ignores_repeats; /* DISTINCT changes nothing. */
    bool distinct;        /* DISTINCT is implied. */
    bool counts;          /* The result is the number of rows. */
    bool overflows;       /* A mergeable `result` may fail, so it is tried before a row is kept. */
    bool lists;           /* The result grows with the elements, so there may be only MR_VALUE_ITEMS_MAX. */
    uint32_t capacity;    /* Unless 0, a bag with more different elements may be purged, and has the MR_PURGE_ slots. */
    mr_value empty;       /* The result for no rows. */

    /* Makes the summary of one row. Without this hook, the argument goes in the only slot. Where the order of rows
     * matters, `arrival` decides it, and between equal arrivals the order of `merge`'s operands does. */
    bool (*lift)(const mr_summary *summary, const mr_value *args, int64_t arrival);
    void (*merge)(const mr_summary *summary, const mr_value *later);
    /* Called when the count of an element has changed. The slots that it sets must not point to other memory. */
    void (*note)(const mr_summary *summary, const mr_value *element, int64_t change);
    bool (*result)(const mr_summary *summary, mr_value *out); /* NULL gives the first slot. */
    mr_retraction retraction;                                 /* Zeroed if it has none. */
    const void *data;
} mr_accumulator;

static inline const mr_accumulator *mr_accumulator_of(const mr_expr *call)
{
    return call->data;
}

/* For operators. Both are false after an error. A null weight comes out as 0. */
MR_MUST_USE bool mr_accumulator_weight(const mr_expr *call, mr_eval *eval, mr_value *weight);
MR_MUST_USE bool mr_accumulator_check_length(const mr_expr *call, mr_eval *eval, int64_t elements);

/* For `bind` hooks: gives the call an accumulator to fill in: one argument, these slots, and null for no rows. */
mr_accumulator *mr_accumulator_attach(mr_binder *binder, mr_expr *call, const mr_type *const *slots, uint32_t count);
#define MR_ACCUMULATOR(binder, call, ...)                                                                              \
    mr_accumulator_attach(binder, call, (const mr_type *[]){ __VA_ARGS__ },                                            \
                          MR_COUNT(((const mr_type *[]){ __VA_ARGS__ })))

/* For `bind` hooks: refuses unless argument `index` is a constant other than null. */
MR_MUST_USE bool mr_accumulator_setting(mr_binder *binder, const mr_expr *call, uint32_t index, mr_value *out);

/* For `bind` hooks: leaves a year-month or day-time interval as it is, and makes anything else a number:
 * a TIMESTAMP counts in seconds. */
MR_MUST_USE bool mr_accumulator_amount(mr_binder *binder, mr_expr *call);
const mr_type *mr_accumulator_widest_interval(const mr_type *type); /* NULL if it is no such interval. */
