/* connectors/kafka/event_hubs.h: Azure Event Hubs. */
#pragma once

#include "connectors/kafka/client.h"

/* Adds the options that `connectionString` stands for, and refuses features that Event Hubs lacks. */
MR_MUST_USE bool mr_event_hubs_declare(mr_plan *plan, mr_table *table, mr_error *err);
bool mr_kafka_is_event_hubs(const mr_table *table);
extern const mr_kafka_default mr_event_hubs_defaults[];
