#include "rt/exchange/shuffle_items.h"

void mr_item_append(mr_buf *items, const mr_shuffle_item *item)
{
    mr_varint_append(items, item->kind);
    if (item->kind == MR_ITEM_WATERMARK) {
        mr_varint_append(items, (uint64_t)item->watermark_us);
    } else if (item->kind == MR_ITEM_ORIGIN) {
        mr_item_put_text(items, item->origin);
    } else if (item->kind == MR_ITEM_TIMES) {
        mr_item_put_text(items, item->times);
    } else if (item->kind == MR_ITEM_ROW) {
        const int64_t numbers[] = { item->port,       item->offset,  item->ordinal,
                                    item->arrival_us, item->sent_us, item->front_us };
        for (size_t i = 0; i < MR_COUNT(numbers); i++)
            mr_varint_append(items, (uint64_t)numbers[i]);
        mr_item_put_text(items, item->key);
        mr_item_put_text(items, item->row);
    } else if (item->kind != MR_ITEM_STEP_END) {
        mr_varint_append(items, (uint64_t)item->order_us);
        if (item->kind == MR_ITEM_ORDER)
            mr_varint_append(items, (uint64_t)item->order_flags);
        if (item->kind == MR_ITEM_ORDER && (item->order_flags & MR_ORDER_HAS_ID))
            mr_varint_append(items, item->row_id);
        if (item->kind == MR_ITEM_ORDER && (item->order_flags & MR_ORDER_HAS_EVENT_TIME))
            mr_varint_append(items, (uint64_t)item->event_us);
    }
}

void mr_item_append_order(mr_buf *items, const mr_origin *origin)
{
    if (origin->order_us || origin->is_correction || origin->is_part || origin->id)
        mr_item_append(items, &(mr_shuffle_item){ MR_ITEM_ORDER, .order_us = origin->order_us,
                                                  .order_flags = origin->is_straggler | origin->is_correction << 1 |
                                                                 (origin->is_part ? MR_ORDER_IS_PART : 0) |
                                                                 (origin->id ? MR_ORDER_HAS_ID : 0) |
                                                                 (origin->event_us ? MR_ORDER_HAS_EVENT_TIME : 0),
                                                  .row_id = origin->id, .event_us = origin->event_us });
}

void mr_item_read_order(const mr_shuffle_item *item, mr_origin *origin)
{
    origin->order_us = item->order_us;
    origin->is_straggler = item->order_flags & 1;
    origin->is_correction = item->order_flags & 2;
    origin->is_part = item->order_flags & MR_ORDER_IS_PART;
    origin->id = item->order_flags & MR_ORDER_HAS_ID ? item->row_id : 0;
    origin->event_us = item->order_flags & MR_ORDER_HAS_EVENT_TIME ? item->event_us : 0;
}

bool mr_item_take(mr_bytes *items, mr_shuffle_item *item)
{
    uint64_t kind;
    if (!mr_varint_read(items, &kind))
        return false;
    item->kind = (mr_item_kind)kind;
    switch (kind) {
    case MR_ITEM_WATERMARK:
        return mr_item_take_signed(items, &item->watermark_us);
    case MR_ITEM_ORIGIN:
        return mr_item_take_text(items, &item->origin);
    case MR_ITEM_TIMES:
        return mr_item_take_text(items, &item->times);
    case MR_ITEM_ROW:
        return mr_item_take_signed(items, &item->port) && mr_item_take_signed(items, &item->offset) &&
               mr_item_take_signed(items, &item->ordinal) && mr_item_take_signed(items, &item->arrival_us) &&
               mr_item_take_signed(items, &item->sent_us) && mr_item_take_signed(items, &item->front_us) &&
               mr_item_take_text(items, &item->key) && mr_item_take_text(items, &item->row);
    case MR_ITEM_PROGRESS:
        return mr_item_take_signed(items, &item->order_us);
    case MR_ITEM_ORDER:
        return mr_item_take_signed(items, &item->order_us) && mr_item_take_signed(items, &item->order_flags) &&
               (!(item->order_flags & MR_ORDER_HAS_ID) || mr_varint_read(items, &item->row_id)) &&
               (!(item->order_flags & MR_ORDER_HAS_EVENT_TIME) || mr_item_take_signed(items, &item->event_us));
    default:
        return kind == MR_ITEM_STEP_END;
    }
}
