/* Runs a plan over Protobuf's binary encoding. */
#include "base/clock.h"
#include "expr/numbers/decimal.h"
#include "expr/protobuf/plan.h"
#include "expr/time/calendar.h"

static __attribute__((cold)) bool refuse(mr_decoding *in, const mr_proto_step *step, const char *flaw)
{
    return mr_error_set(in->err, MR_FAULT_RECORD, MR_NO_SPAN,
                        "the record does not match its Protobuf schema: field \"%s\" %s", step->name, flaw);
}

static mr_bytes symbol_of(const mr_proto_step *step, int32_t number, mr_arena *arena)
{
    for (size_t version = 0; version < MR_COUNT(step->enums) && step->enums[version]; version++) {
        const mr_proto_type *type = step->enums[version];
        for (size_t i = 0; i < type->count; i++)
            if (type->symbols[i].number == number)
                return type->symbols[i].name;
    }
    return mr_bytes_of(mr_arena_format(arena, "UNKNOWN_ENUM_VALUE_%.100s_%d", step->enums[0]->short_name, number));
}

static inline __attribute__((always_inline)) void store(const mr_proto_step *step, uint64_t bits, mr_bytes bytes,
                                                        mr_arena *arena, mr_value *out)
{
    out->null = false;
    switch (step->form) {
    case MR_PROTO_AS_BOOLEAN:
        out->integer = bits != 0;
        return;
    case MR_PROTO_AS_INT32:
        out->integer = (int32_t)bits;
        return;
    case MR_PROTO_AS_UINT32:
        out->integer = (uint32_t)bits;
        return;
    case MR_PROTO_AS_INT64:
        out->integer = (int64_t)bits;
        return;
    case MR_PROTO_AS_UINT64:
        out->decimal = bits;
        return;
    case MR_PROTO_AS_SINT32:
        out->integer = mr_unzigzag((uint32_t)bits);
        return;
    case MR_PROTO_AS_SINT64:
        out->integer = mr_unzigzag(bits);
        return;
    case MR_PROTO_AS_FLOAT:
        out->real = mr_real_of_bits(bits, true);
        return;
    case MR_PROTO_AS_DOUBLE:
        out->real = mr_real_of_bits(bits, false);
        return;
    case MR_PROTO_AS_SYMBOL:
        out->bytes = symbol_of(step, (int32_t)bits, arena);
        return;
    default:
        out->bytes = bytes;
    }
}

mr_value mr_proto_scalar(const mr_proto_step *step, uint64_t bits, mr_arena *arena)
{
    mr_value value;
    store(step, bits, (mr_bytes){ 0 }, arena, &value);
    return value;
}

static bool decode_message(const mr_proto_step *message, mr_bytes bytes, mr_decoding *in, mr_value *out);

/* A message is held as its bytes until here. */
static bool finish_value(const mr_proto_step *step, mr_decoding *in, mr_value *value)
{
    return (step->form != MR_PROTO_AS_MESSAGE || decode_message(step, value->bytes, in, value)) &&
           (!step->fit || value->null || mr_fit_apply(step->fit, value, in->arena, in->err));
}

/* The list has room up to the next power of two. */
static bool append(const mr_proto_step *step, const mr_proto_item *item, mr_decoding *in, mr_value *list)
{
    size_t width = step->role == MR_PROTO_MAP_ENTRY ? 2 : 1, count = list->null ? 0 : list->list.count;
    mr_value *items = count ? (mr_value *)list->list.items : NULL;
    if (count == MR_VALUE_ITEMS_MAX)
        return refuse(in, step, "has too many items");
    if (!(count & (count - 1))) {
        mr_value *larger = mr_decoding_values(in, MR_MAX(2 * count, 1) * width);
        if (!larger)
            return false;
        mr_copy(larger, items, count * width * sizeof *items);
        items = larger;
    }
    mr_value *added = &items[count * width];
    store(step, item->integer, item->bytes, in->arena, added);
    if (!finish_value(step, in, added))
        return false;
    if (width == 2)
        mr_copy(added, added->list.items, 2 * sizeof *added);
    *list = MR_LIST(items, count + 1);
    return true;
}

/* A message that is being read. */
typedef struct {
    const mr_proto_step *message;
    mr_value *values;
    mr_buf *merged; /* For each slot, once a message in any of them has come twice. */
} partial;

/* Protobuf merges a message that comes twice. Reading the two encodings joined together does that. */
static void merge(partial *held, uint32_t slot, mr_bytes more, mr_arena *arena)
{
    if (!held->merged)
        held->merged = MR_ARENA_ARRAY(arena, mr_buf, held->message->slot_count);
    mr_buf *joined = &held->merged[slot];
    mr_bytes *so_far = &held->values[slot].bytes;
    if (joined->data != so_far->data) {
        *joined = (mr_buf){ .arena = arena };
        mr_buf_append(joined, so_far->data, so_far->size);
    }
    mr_buf_append(joined, more.data, more.size);
    *so_far = mr_buf_bytes(joined);
}

static bool take_item(partial *held, const mr_proto_step *step, mr_proto_item item, mr_decoding *in)
{
    const mr_proto_step *message = held->message;
    mr_value *value = &held->values[step->slot];
    if (item.wire == MR_PROTO_SIZED && step->wire != MR_PROTO_SIZED && step->repeated) {
        for (mr_proto_item each = { .wire = step->wire }; item.bytes.size;)
            if (!(mr_proto_take_payload(&item.bytes, &each) || refuse(in, step, "is cut short")) ||
                !append(step, &each, in, value))
                return false;
        return true;
    }
    if (item.wire != step->wire)
        return step->slot >= message->width || refuse(in, step, "has another type");
    if (step->repeated)
        return append(step, &item, in, value);
    for (size_t i = 0; step->oneof && value->null && i < message->count; i++)
        if (message->steps[i].oneof == step->oneof && message->steps[i].number != step->number)
            held->values[message->steps[i].slot].null = true;
    if (step->form == MR_PROTO_AS_MESSAGE && !value->null)
        merge(held, step->slot, item.bytes, in->arena);
    else
        store(step, item.integer, item.bytes, in->arena, value);
    return true;
}

static bool read_decimal(const mr_value *parts, mr_arena *arena, mr_value *out)
{
    mr_int128 unscaled, limit = mr_decimal_power_of_ten(MR_DECIMAL_DIGITS);
    int64_t scale = parts[2].integer;
    if (!mr_unscaled_read(parts[0].bytes, &unscaled) || unscaled >= limit || unscaled <= -limit)
        return false;
    mr_buf text = { .arena = arena };
    bool has_point = scale >= 0 && scale <= MR_DECIMAL_DIGITS;
    mr_decimal_format(&text, unscaled, has_point ? (int)scale : 0);
    if (!has_point)
        mr_buf_printf(&text, "E%" PRId64, -scale);
    *out = MR_TEXT(mr_buf_bytes(&text));
    return true;
}

/* An empty date is Google's way to say that there is none. */
static bool read_date(const mr_value *parts, mr_value *out)
{
    int64_t year = parts[0].integer, month = parts[1].integer, day = parts[2].integer;
    mr_date date = { (int)year, (int)month, (int)day };
    bool is_whole = year >= 1 && year <= 9999 && mr_date_is_valid(date);
    *out = is_whole ? MR_INTEGER(mr_date_to_days(date)) : MR_NULL;
    return is_whole || !(year || month || day);
}

static bool play_role(const mr_proto_step *message, const mr_value *parts, mr_decoding *in, mr_value *out)
{
    switch (message->role) {
    case MR_PROTO_TIMESTAMP:
    case MR_PROTO_DURATION:
        out->null = false;
        return (!__builtin_mul_overflow(parts[0].integer, MR_US_PER_SECOND, &out->integer) &&
                !__builtin_add_overflow(out->integer, parts[1].integer / 1000, &out->integer)) ||
               refuse(in, message, "is too large");
    case MR_PROTO_WRAPPER:
        *out = parts[0];
        return true;
    case MR_PROTO_DATE:
        return read_date(parts, out) || refuse(in, message, "is no whole date");
    case MR_PROTO_DECIMAL:
        return read_decimal(parts, in->arena, out) || refuse(in, message, "has too many digits");
    default:
        *out = MR_LIST(parts, message->width);
        return message->role != MR_PROTO_MAP_ENTRY || !parts[0].null || refuse(in, message, "has an entry with no key");
    }
}

static bool finish_message(const mr_proto_step *message, mr_value *values, mr_decoding *in, mr_value *out)
{
    for (size_t i = 0; i < message->unfinished_count; i++) {
        const mr_proto_step *step = &message->steps[message->unfinished[i]];
        mr_value *value = &values[step->slot];
        if (value->null && step->required)
            return refuse(in, step, "is required, but missing");
        if (value->null)
            *value = step->absent;
        else if (!step->repeated && !finish_value(step, in, value))
            return false;
    }
    return play_role(message, values, in, out);
}

/* The first step whose number is not lower. */
static const mr_proto_step *search(const mr_proto_step *steps, size_t count, uint32_t number)
{
    while (count) {
        size_t half = count / 2;
        bool is_later = steps[half].number < number;
        steps += is_later ? half + 1 : 0;
        count = is_later ? count - half - 1 : half;
    }
    return steps;
}

static inline bool take(mr_bytes *bytes, mr_proto_item *item)
{
    mr_bytes rest = *bytes;
    uint64_t tag, size;
    if (!mr_varint_take(&rest, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    item->number = (uint32_t)(tag >> 3);
    item->wire = (mr_proto_wire)(tag & 7);
    bool taken = item->wire == MR_PROTO_VARINT ? mr_varint_take(&rest, &item->integer)
                 : item->wire == MR_PROTO_SIZED
                     ? mr_varint_take(&rest, &size) && mr_bytes_read(&rest, size, &item->bytes)
                     : item->wire == MR_PROTO_FIXED64 && mr_fixed_read(&rest, 8, &item->integer);
    if (MR_LIKELY(taken)) {
        *bytes = rest;
        return true;
    }
    /* These copies let the compiler keep the originals in registers. */
    mr_bytes again = *bytes;
    mr_proto_item rare = { 0 };
    taken = mr_proto_take(&again, &rare);
    *bytes = again;
    *item = rare;
    return taken;
}

/* Takes fields for as long as each is plain and is the next step's, as most are. Returns the step after them. */
static inline __attribute__((always_inline)) const mr_proto_step *
take_in_order(const mr_proto_step *step, const mr_proto_step *end, mr_bytes *bytes, mr_value *values, mr_decoding *in)
{
    for (; step != end && bytes->size && (uint8_t)*bytes->data == step->plain_tag; step++) {
        mr_bytes rest = { bytes->data + 1, bytes->size - 1 }, text;
        mr_value *value = &values[step->slot];
        uint64_t bits;
        if (step->wire == MR_PROTO_SIZED) {
            if (!mr_varint_take(&rest, &bits) || !mr_bytes_read(&rest, bits, &text))
                break;
            value->bytes = text;
            value->null = false;
        } else if (step->wire == MR_PROTO_VARINT ? mr_varint_take(&rest, &bits)
                   : step->wire == MR_PROTO_FIXED64
                       ? mr_fixed_read(&rest, 8, &bits)
                       : step->wire == MR_PROTO_FIXED32 && mr_fixed_read(&rest, 4, &bits)) {
            store(step, bits, (mr_bytes){ 0 }, in->arena, value);
        } else {
            break;
        }
        *bytes = rest;
    }
    return step;
}

static bool decode_message(const mr_proto_step *message, mr_bytes bytes, mr_decoding *in, mr_value *out)
{
    mr_value *values = mr_decoding_values(in, message->slot_count);
    if (!values)
        return false;
    mr_copy(values, message->initial, message->slot_count * sizeof *values);
    partial held = { message, values };
    const mr_proto_step *step = message->steps, *end = message->count ? step + message->count : step;
    for (;;) {
        step = take_in_order(step, end, &bytes, values, in);
        if (!bytes.size)
            break;
        mr_proto_item item = { 0 };
        if (!take(&bytes, &item))
            return refuse(in, message, "is malformed");
        if (message->count && item.number > end[-1].number)
            continue;
        if (step == end || step->number != item.number)
            step = search(message->steps, message->count, item.number);
        if (step != end && step->number == item.number && step->is_plain && step->wire == item.wire) {
            store(step, item.integer, item.bytes, in->arena, &values[step->slot]);
            step++;
            continue;
        }
        for (; step != end && step->number == item.number; step++)
            if (!take_item(&held, step, item, in))
                return false;
    }
    return finish_message(message, values, in, out);
}

bool mr_proto_decode(const void *step, mr_decoding *in, mr_value *out)
{
    mr_bytes all = in->rest;
    in->rest.size = 0;
    return decode_message(step, all, in, out);
}
