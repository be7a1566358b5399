/* Runs a plan over Avro's binary encoding. */
#include "expr/avro/plan.h"
#include "expr/binary/wire.h"

enum { SKIP_DEPTH_MAX = 2000 };

static __attribute__((cold)) bool refuse(mr_decoding *in, const mr_avro_step *step, const char *flaw)
{
    return mr_error_set(in->err, MR_FAULT_RECORD, MR_NO_SPAN,
                        "the record does not match its Avro schema: field \"%s\" %s", step->name, flaw);
}

static __attribute__((noinline)) bool convert_variable_decimal(mr_decoding *in, const mr_avro_step *step, mr_value *out)
{
    const mr_value *scale = out->list.items, *bytes = scale + 1;
    return (!scale->null && !bytes->null &&
            mr_logical_decimal(step->column, bytes->bytes, scale->integer, in->arena, out)) ||
           refuse(in, step, "holds a decimal that does not fit its column");
}

static inline bool take_number(mr_decoding *in, const mr_avro_step *step, int64_t *out)
{
    return mr_zigzag_take(&in->rest, out) || refuse(in, step, "is cut short");
}

static inline bool take_fixed(mr_decoding *in, const mr_avro_step *step, uint64_t size, mr_bytes *out)
{
    return mr_bytes_read(&in->rest, size, out) || refuse(in, step, "is longer than the record");
}

static inline bool take_bytes(mr_decoding *in, const mr_avro_step *step, mr_bytes *out)
{
    int64_t size;
    return take_number(in, step, &size) && take_fixed(in, step, (uint64_t)size, out);
}

static inline bool take_choice(mr_decoding *in, const mr_avro_step *step, size_t count, int64_t *out)
{
    return take_number(in, step, out) &&
           ((uint64_t)*out < count || refuse(in, step, "picks a choice that it does not have"));
}

/* Gives how many items the next block of an array or map has. */
static bool take_block(mr_decoding *in, const mr_avro_step *step, size_t so_far, size_t *out)
{
    int64_t block, size;
    if (!take_number(in, step, &block))
        return false;
    *out = block < 0 ? -(size_t)block : (size_t)block;
    if (*out > MR_VALUE_ITEMS_MAX - so_far)
        return refuse(in, step, "has too many items");
    return block >= 0 || take_number(in, step, &size);
}

static bool skip(const mr_avro_step *step, const mr_avro_node *node, uint32_t depth, mr_decoding *in);

static bool skip_blocks(const mr_avro_step *step, const mr_avro_node *node, uint32_t depth, mr_decoding *in)
{
    for (size_t count; take_block(in, step, 0, &count) && mr_decoding_count(in, count);) {
        if (!count)
            return true;
        for (mr_bytes key; count > 0; count--)
            if ((node->kind == MR_AVRO_MAP && !take_bytes(in, step, &key)) ||
                !skip(step, node->items[0], depth + 1, in))
                return false;
    }
    return false;
}

/* A record's last field is skipped by the loop, so a linked list may have any length. */
static bool skip(const mr_avro_step *step, const mr_avro_node *node, uint32_t depth, mr_decoding *in)
{
    int64_t number;
    mr_bytes bytes;
    while (depth < SKIP_DEPTH_MAX) {
        switch (node->kind) {
        case MR_AVRO_NULL:
            return true;
        case MR_AVRO_BOOLEAN:
            return take_fixed(in, step, 1, &bytes);
        case MR_AVRO_INT:
        case MR_AVRO_LONG:
        case MR_AVRO_ENUM:
            return take_number(in, step, &number);
        case MR_AVRO_FLOAT:
        case MR_AVRO_DOUBLE:
            return take_fixed(in, step, node->kind == MR_AVRO_FLOAT ? 4 : 8, &bytes);
        case MR_AVRO_BYTES:
        case MR_AVRO_STRING:
            return take_bytes(in, step, &bytes);
        case MR_AVRO_FIXED:
            return take_fixed(in, step, node->count, &bytes);
        case MR_AVRO_ARRAY:
        case MR_AVRO_MAP:
            return skip_blocks(step, node, depth, in);
        case MR_AVRO_UNION:
            if (!take_choice(in, step, node->count, &number))
                return false;
            node = node->items[number];
            break;
        case MR_AVRO_RECORD:
            if (!node->count || !mr_decoding_count(in, node->count))
                return !node->count;
            for (size_t i = 0; i + 1 < node->count; i++)
                if (!skip(step, node->items[i], depth + 1, in))
                    return false;
            node = node->items[node->count - 1];
        }
    }
    return refuse(in, step, "is nested too deeply");
}

static bool decode_record(const mr_avro_step *step, mr_decoding *in, mr_value *out);
static bool decode_rest(const mr_avro_step *step, mr_decoding *in, mr_value *out);

/* Turns a decimal's bytes into its value. */
static inline bool read_unscaled(const mr_avro_step *step, mr_decoding *in, mr_value *value)
{
    return (mr_unscaled_read(value->bytes, &value->decimal) && value->decimal < step->decimal_limit &&
            value->decimal > -step->decimal_limit) ||
           refuse(in, step, "has too many digits");
}

/* The common steps, inlined into the loops over fields and items. */
static inline __attribute__((always_inline)) bool decode(const mr_avro_step *step, mr_decoding *in, mr_value *out)
{
    uint64_t bits;
    for (int64_t choice;; step = &step->steps[choice]) {
        switch (step->action) {
        case MR_AVRO_READ_INT:
            out->null = false;
            return take_number(in, step, &out->integer) &&
                   (out->integer == (int32_t)out->integer || refuse(in, step, "is too large"));
        case MR_AVRO_READ_LONG:
            out->null = false;
            return take_number(in, step, &out->integer);
        case MR_AVRO_READ_DOUBLE:
            if (!mr_fixed_read(&in->rest, 8, &bits))
                return refuse(in, step, "is cut short");
            out->null = false;
            out->real = mr_real_of_bits(bits, false);
            return true;
        case MR_AVRO_READ_BYTES:
            out->null = false;
            return take_bytes(in, step, &out->bytes);
        case MR_AVRO_READ_TIME:
            out->null = false;
            if (!take_number(in, step, &out->integer))
                return false;
            if (step->divisor > 1)
                out->integer = mr_floor_div(out->integer, step->divisor);
            return !__builtin_mul_overflow(out->integer, step->multiplier, &out->integer) ||
                   refuse(in, step, "is too large");
        case MR_AVRO_DECIMAL:
            if (step->steps->action != MR_AVRO_READ_BYTES)
                return decode_rest(step, in, out);
            out->null = false;
            return take_bytes(in, step->steps, &out->bytes) && read_unscaled(step, in, out);
        case MR_AVRO_READ_RECORD:
            return decode_record(step, in, out);
        case MR_AVRO_SKIP:
            return skip(step, step->skipped, 0, in);
        case MR_AVRO_CONSTANT:
            *out = step->constant;
            return true;
        case MR_AVRO_READ_ENUM:
        case MR_AVRO_READ_UNION:
            if (!take_choice(in, step, step->count, &choice))
                return false;
            break;
        default:
            return decode_rest(step, in, out);
        }
    }
}

static __attribute__((noinline)) bool decode_blocks(const mr_avro_step *step, mr_decoding *in, mr_value *out)
{
    size_t width = step->action == MR_AVRO_READ_MAP ? 2 : 1, count = 0, room = 0;
    mr_value *items = NULL;
    for (size_t block; take_block(in, step, count, &block);) {
        if (block == 0) {
            *out = MR_LIST(items, count);
            return true;
        }
        size_t end = count + block;
        if (end > room) {
            mr_value *larger = mr_decoding_values(in, (room = MR_MAX(end, 2 * room)) * width);
            if (!larger)
                return false;
            mr_copy(larger, items, count * width * sizeof *items);
            items = larger;
        }
        for (; count < end; count++)
            if ((width == 2 && !mr_avro_decode(&step->steps[1], in, &items[2 * count])) ||
                !decode(step->steps, in, &items[(count + 1) * width - 1]))
                return false;
    }
    return false;
}

static __attribute__((noinline)) bool decode_record(const mr_avro_step *step, mr_decoding *in, mr_value *out)
{
    if (!mr_decoding_count(in, step->count))
        return false;
    mr_value *fields = mr_values_alloc(in->arena, step->width + 1);
    *out = MR_LIST(fields, step->width);
    for (const mr_avro_step *field = step->steps, *end = field + step->count; field < end; field++)
        if (!decode(field, in, &fields[field->slot]))
            return false;
    return true;
}

static bool decode_member(const mr_avro_step *step, mr_decoding *in, mr_value *out)
{
    mr_value *members = mr_decoding_values(in, step->width);
    for (uint32_t i = 0; members && i < step->width; i++)
        members[i] = MR_NULL;
    *out = MR_LIST(members, step->width);
    return members && mr_avro_decode(step->steps, in, &members[step->steps->slot]);
}

static bool peek(const mr_avro_step *step, mr_decoding *in, mr_value *out)
{
    mr_bytes rest = in->rest;
    bool decoded = mr_avro_decode(step->steps, in, out);
    in->rest = rest;
    return decoded;
}

static bool decode_rest(const mr_avro_step *step, mr_decoding *in, mr_value *out)
{
    uint64_t bits;
    switch (step->action) {
    case MR_AVRO_READ_BOOLEAN:
        *out = MR_INTEGER(mr_fixed_read(&in->rest, 1, &bits) ? (int64_t)bits : 2);
        return out->integer < 2 || refuse(in, step, "is no boolean");
    case MR_AVRO_READ_FLOAT:
        if (!mr_fixed_read(&in->rest, 4, &bits))
            return refuse(in, step, "is cut short");
        *out = MR_REAL(mr_real_of_bits(bits, true));
        return true;
    case MR_AVRO_READ_FIXED:
        out->null = false;
        return take_fixed(in, step, step->count, &out->bytes);
    case MR_AVRO_READ_ARRAY:
    case MR_AVRO_READ_MAP:
        return decode_blocks(step, in, out);
    case MR_AVRO_MEMBER:
        return decode_member(step, in, out);
    case MR_AVRO_PEEK:
        return peek(step, in, out);
    case MR_AVRO_DECIMAL:
        return mr_avro_decode(step->steps, in, out) && read_unscaled(step, in, out);
    case MR_AVRO_VARIABLE_DECIMAL:
        return mr_avro_decode(step->steps, in, out) && convert_variable_decimal(in, step, out);
    case MR_AVRO_FIT:
        return mr_avro_decode(step->steps, in, out) && mr_fit_apply(step->fit, out, in->arena, in->err);
    default:
        return mr_error_set(in->err, MR_FAULT_USAGE, MR_NO_SPAN, "%s", step->refusal);
    }
}

bool mr_avro_decode(const void *step, mr_decoding *in, mr_value *out)
{
    return decode(step, in, out);
}
