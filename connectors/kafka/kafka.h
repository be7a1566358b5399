/* connectors/kafka/kafka.h: USING kafka. docs/kafka.md describes its options. */
#pragma once

#include "connectors/connector.h"

extern const mr_connector mr_kafka_connector;
