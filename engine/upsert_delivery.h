/* engine/upsert_delivery.h: makes exactly-once the default for upsert sinks in a cluster, or with a checkpoint in a
 * bucket. Their rows wait for the checkpoint there anyway (rt/changes/held_upserts.h), since another machine may resume
 * from it. A sink that sets 'delivery', or has no transactions, is left alone. */
#pragma once

#include "sql/plan.h"

/* Call before the sinks open. A cluster has transactions only in the Kafka of its `home` table; otherwise pass NULL. */
void mr_upserts_deliver_exactly_once(mr_plan *plan, const mr_table *home);
