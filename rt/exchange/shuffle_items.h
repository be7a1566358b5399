/* rt/exchange/shuffle_items.h: an edge's messages as bytes that outlive the process. Stored format, in which a number
 * is a varint and a text is its size and its bytes. Each item begins with its kind:
 *
 *   0 watermark   the watermark of what follows
 *   1 origin      the source partition of the rows that follow: a text of "TABLE<tab>LABEL", or an empty one
 *   2 row         port, offset, ordinal, arrival, sent, front, text of the key, text of the packed row
 *   3 step end    nothing more
 *   4 progress    the progress (rt/time/reorder.h) of what came before
 *   5 order       the next row's order, and flags: 1 straggler, 2 correction, 4 its id (rt/row_ids.h) follows,
 *                 8 its record's event time follows that
 *   6 times       a text of records' times (rt/time/record_times.h) */
#pragma once

#include "base/varint.h"
#include "connectors/connector.h"

typedef enum {
    MR_ITEM_WATERMARK,
    MR_ITEM_ORIGIN,
    MR_ITEM_ROW,
    MR_ITEM_STEP_END,
    MR_ITEM_PROGRESS,
    MR_ITEM_ORDER,
    MR_ITEM_TIMES
} mr_item_kind;

enum { MR_ORDER_HAS_ID = 4, MR_ORDER_HAS_EVENT_TIME = 8, MR_ORDER_IS_PART = 16 };

typedef struct {
    mr_item_kind kind;
    int64_t watermark_us;
    mr_bytes origin, times;
    int64_t port, offset, ordinal, arrival_us, sent_us, front_us; /* The ordinal counts the rows of one record. */
    mr_bytes key, row;
    int64_t order_us, order_flags; /* The first is also the progress. */
    uint64_t row_id;               /* With MR_ORDER_HAS_ID. */
    int64_t event_us;              /* With MR_ORDER_HAS_EVENT_TIME. */
} mr_shuffle_item;

void mr_item_append(mr_buf *items, const mr_shuffle_item *item);
void mr_item_append_order(mr_buf *items, const mr_origin *origin); /* Appends nothing if the origin has no order. */
void mr_item_read_order(const mr_shuffle_item *item, mr_origin *origin);
bool mr_item_take(mr_bytes *items, mr_shuffle_item *item); /* Advances `items`, and gives false at their end. */

static inline void mr_item_put_text(mr_buf *out, mr_bytes text)
{
    mr_varint_append(out, text.size);
    mr_buf_append(out, text.data, text.size);
}

static inline bool mr_item_take_text(mr_bytes *in, mr_bytes *text)
{
    uint64_t size;
    return mr_varint_read(in, &size) && mr_bytes_read(in, size, text);
}

static inline bool mr_item_take_signed(mr_bytes *in, int64_t *number)
{
    return mr_varint_read(in, (uint64_t *)number);
}
