/* Writes Protobuf's binary encoding, by a plan. */
#include "base/clock.h"
#include "expr/numbers/decimal.h"
#include "expr/protobuf/plan.h"
#include "expr/time/calendar.h"

typedef struct {
    mr_buf *out;
    mr_arena *arena;
    mr_error *err;
} encoding;

static __attribute__((cold)) bool misfit(const encoding *e, const mr_proto_step *step, const char *flaw)
{
    return mr_error_set(e->err, MR_FAULT_RECORD, MR_NO_SPAN, "field \"%s\" does not fit its Protobuf schema: %s",
                        step->name, flaw);
}

static bool bits_of(const encoding *e, const mr_proto_step *step, const mr_value *value, uint64_t *out)
{
    switch (step->form) {
    case MR_PROTO_AS_SYMBOL:
        for (size_t i = 0; i < step->enums[0]->count; i++) {
            *out = (uint64_t)step->enums[0]->symbols[i].number;
            if (mr_bytes_equal(step->enums[0]->symbols[i].name, value->bytes))
                return true;
        }
        return misfit(e, step, "it is none of the enum's names");
    case MR_PROTO_AS_UINT64:
        return (*out = (uint64_t)value->decimal) == value->decimal || misfit(e, step, "it is out of range");
    case MR_PROTO_AS_UINT32:
        *out = (uint32_t)value->integer;
        return *out == (uint64_t)value->integer || misfit(e, step, "it is out of range");
    case MR_PROTO_AS_FLOAT:
    case MR_PROTO_AS_DOUBLE:
        *out = mr_bits_of_real(value->real, step->form == MR_PROTO_AS_FLOAT);
        return true;
    default:
        *out =
            step->form == MR_PROTO_AS_INT32 && step->is_unsigned ? (uint32_t)value->integer : (uint64_t)value->integer;
        return true;
    }
}

static void put_bits(const mr_proto_step *step, uint64_t bits, mr_buf *out)
{
    if (step->form == MR_PROTO_AS_SINT32 || step->form == MR_PROTO_AS_SINT64)
        mr_zigzag_put(out, (int64_t)bits);
    else if (step->wire == MR_PROTO_VARINT)
        mr_varint_append(out, bits);
    else
        mr_fixed_put(out, step->wire == MR_PROTO_FIXED32 ? 4 : 8, bits);
}

static size_t begin_sized(const mr_proto_step *step, mr_buf *out)
{
    mr_varint_append(out, (uint64_t)step->number << 3 | MR_PROTO_SIZED);
    return out->size;
}

static void end_sized(mr_buf *out, size_t start)
{
    size_t size = out->size - start;
    char prefix[10];
    mr_varint_append(out, size);
    size_t prefix_size = out->size - start - size;
    memcpy(prefix, out->data + start + size, prefix_size);
    memmove(out->data + start + prefix_size, out->data + start, size);
    memcpy(out->data + start, prefix, prefix_size);
}

static bool encode_fields(const encoding *e, const mr_proto_step *message, const mr_value *values);

static bool encode_message(const encoding *e, const mr_proto_step *step, const mr_value *value)
{
    int64_t us = value->integer;
    switch (step->role) {
    case MR_PROTO_STRUCT:
        return encode_fields(e, step, value->list.items);
    case MR_PROTO_TIMESTAMP:
        return encode_fields(e, step,
                             (mr_value[]){ MR_INTEGER(mr_floor_div(us, MR_US_PER_SECOND)),
                                           MR_INTEGER(mr_floor_mod(us, MR_US_PER_SECOND) * 1000) });
    case MR_PROTO_DURATION: /* Both its parts have its sign. */
        return encode_fields(
            e, step, (mr_value[]){ MR_INTEGER(us / MR_US_PER_SECOND), MR_INTEGER(us % MR_US_PER_SECOND * 1000) });
    case MR_PROTO_DATE: {
        mr_date date = mr_date_of_days(value->integer);
        return encode_fields(e, step,
                             (mr_value[]){ MR_INTEGER(date.year), MR_INTEGER(date.month), MR_INTEGER(date.day) });
    }
    case MR_PROTO_DECIMAL: {
        mr_buf digits = { .arena = e->arena };
        mr_unscaled_put(&digits, mr_unscaled_size(value->decimal), value->decimal);
        return encode_fields(e, step,
                             (mr_value[]){ MR_TEXT(mr_buf_bytes(&digits)),
                                           MR_INTEGER(mr_decimal_digits(value->decimal)), MR_INTEGER(step->scale) });
    }
    default: /* A wrapper's one field, or a map's key and then its value. */
        return encode_fields(e, step, value);
    }
}

static inline __attribute__((always_inline)) bool encode_one(const encoding *e, const mr_proto_step *step,
                                                             const mr_value *value)
{
    uint64_t bits = 0;
    mr_value converted;
    if (value->null)
        return misfit(e, step, "it holds a null");
    if (step->fit) {
        converted = *value;
        value = &converted;
        if (!mr_fit_apply(step->fit, &converted, e->arena, e->err))
            return false;
    }
    if (step->wire != MR_PROTO_SIZED) {
        if (!bits_of(e, step, value, &bits))
            return false;
        if (!bits && step->implicit)
            return true;
        if (!step->packed)
            mr_varint_append(e->out, (uint64_t)step->number << 3 | step->wire);
        put_bits(step, bits, e->out);
        return true;
    }
    if (step->implicit && !value->bytes.size)
        return true;
    size_t start = begin_sized(step, e->out);
    if (step->form != MR_PROTO_AS_MESSAGE) {
        mr_varint_append(e->out, value->bytes.size);
        mr_buf_append(e->out, value->bytes.data, value->bytes.size);
        return true;
    }
    if (!encode_message(e, step, value))
        return false;
    end_sized(e->out, start);
    return true;
}

static bool encode_list(const encoding *e, const mr_proto_step *step, const mr_value *list)
{
    size_t start = step->packed && list->list.count ? begin_sized(step, e->out) : 0;
    for (size_t i = 0; i < list->list.count; i++)
        if (!encode_one(e, step, &list->list.items[i << (step->role == MR_PROTO_MAP_ENTRY)]))
            return false;
    if (start)
        end_sized(e->out, start);
    return true;
}

/* If two members of a oneof were written, a reader would keep only the last. */
static bool has_rival(const mr_proto_step *message, const mr_proto_step *step, const mr_value *values)
{
    for (const mr_proto_step *other = message->steps; other < step; other++)
        if (other->oneof == step->oneof && !values[other->slot].null)
            return true;
    return false;
}

static bool encode_fields(const encoding *e, const mr_proto_step *message, const mr_value *values)
{
    for (size_t i = 0; i < message->count; i++) {
        const mr_proto_step *step = &message->steps[i];
        const mr_value *value = &values[step->slot];
        if (value->null) {
            if (step->required || message->role == MR_PROTO_MAP_ENTRY)
                return misfit(e, step, step->required ? "it is required, but null" : "it holds a null");
            continue;
        }
        if (step->oneof && has_rival(message, step, values))
            return misfit(e, step, "another member of its oneof is set too");
        if (!(step->repeated ? encode_list(e, step, value) : encode_one(e, step, value)))
            return false;
    }
    return true;
}

bool mr_proto_encode(const void *step, const mr_value *value, mr_buf *out, mr_arena *arena, mr_error *err)
{
    return encode_fields(&(encoding){ out, arena, err }, step, value->list.items);
}
