/* engine/upsert_delivery.h: where another machine may go on from the checkpoint, upserts wait for it in any case
 * (rt/changes/held_upserts.h). So there a sink that names no delivery gets exactly once if it can. */
#pragma once

#include "sql/plan.h"

/* Call before the sinks open. A cluster has transactions only in the Kafka of its `home` table; otherwise pass NULL. */
void mr_upserts_deliver_exactly_once(mr_plan *plan, const mr_table *home);
