/* connectors/formats/debezium.h: Debezium's change events, in JSON or Avro, as changes to the row of a PRIMARY KEY.
 *
 *     op c, r or u     the key's row is `after`. If `before` has another key, that key's row is deleted first
 *     op d             the row of the key in `before` is deleted
 *     a tombstone      the row of the message's key is deleted
 *     op t             stops the pipeline, unless the table says to ignore truncates
 *
 * Only the key is read from `before`, which PostgreSQL by default leaves out of updates. Each change says what the row
 * becomes, so events that a restarted connector repeats lead to the same table.
 * A reader lives in the plan, and may be used by all workers at once. */
#pragma once

#include "connectors/formats/message.h"

#define MR_DEBEZIUM_FORMATS "debezium-json|debezium-avro"

typedef struct mr_debezium mr_debezium;

typedef struct {
    bool is_delete; /* Then only the key's columns are not null. */
    /* If PostgreSQL has left out large values that did not change: a byte for each column, 1 for those, which are null
     * in the row. Otherwise NULL data. */
    mr_bytes unchanged;
} mr_debezium_change;

extern const mr_option_spec mr_debezium_options[];

mr_debezium *mr_debezium_create(mr_plan *plan, const mr_table *table, mr_error *err);
void mr_debezium_expect_gaps(mr_debezium *self); /* As mr_message_decoder_expect_gaps. */

/* Fills the declared columns. It gives what mr_message_decode does, and uses `next_row` likewise. */
mr_read mr_debezium_read(mr_debezium *self, mr_message *message, mr_arena *arena, mr_value *row,
                         mr_debezium_change *change, mr_error *err);
