/* connectors/kafka/kafka.h: USING kafka. docs/kafka.md describes its options. */
#pragma once

#include "connectors/connector.h"

extern const mr_connector mr_kafka_connector;

/* Checks a table that no SQL declared, and whose name is its topic: for connectors/kafka/blocking_client.h. */
MR_MUST_USE bool mr_kafka_check_topic(mr_plan *plan, const mr_table *table, mr_error *err);
