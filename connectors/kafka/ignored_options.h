/* connectors/kafka/ignored_options.h: options that are valid, but have no effect beside the table's others or in its
 * use. */
#pragma once

#include "connectors/kafka/subscription.h"

void mr_kafka_note_ignored_security(mr_plan *plan, const mr_table *table);

/* A table that says both what to read and where to write keeps the client properties of either use. */
void mr_kafka_note_ignored_in_reading(mr_plan *plan, const mr_input *input, const mr_kafka_subscription *subscription);
void mr_kafka_note_ignored_in_writing(mr_plan *plan, const mr_output *output);
