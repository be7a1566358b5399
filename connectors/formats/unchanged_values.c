#include "connectors/formats/unchanged_values.h"

#include <openssl/evp.h>

#include "base/encoding.h"
#include "expr/convert.h"
#include "expr/json/json.h"
#include "expr/numbers/decimal.h"
#include "expr/time/time.h"
#include "expr/variant/variant.h"

#define OPTION "unavailableValuePlaceholder"

/* As Java's UUID.nameUUIDFromBytes. */
static mr_bytes uuid_of(mr_bytes name, mr_arena *arena)
{
    unsigned char digest[EVP_MAX_MD_SIZE] = { 0 };
    EVP_Digest(name.data, name.size, digest, NULL, EVP_md5(), NULL);
    digest[6] = (digest[6] & 0x0F) | 0x30;
    digest[8] = (digest[8] & 0x3F) | 0x80;
    return mr_uuid_format(arena, digest);
}

/* A STRING column gets any JSON value as it is written. */
static void add_spellings(mr_unchanged_values *self, mr_arena *arena)
{
    mr_buf quoted = { .arena = arena }, base64 = { .arena = arena }, numbers = { .arena = arena };
    mr_json_write_string(&quoted, self->text);
    mr_base64_encode(&base64, self->text);
    for (size_t i = 0; i < self->text.size; i++)
        mr_buf_printf(&numbers, "%s%d", i ? "," : "", (signed char)self->text.data[i]);
    const char *spellings[] = {
        self->text.data,
        mr_buf_string(&base64),
        mr_arena_format(arena, "[%s]", mr_buf_string(&quoted)),
        mr_arena_format(arena, "[\"%.*s\"]", (int)self->uuid.size, self->uuid.data),
        mr_arena_format(arena, "[%s]", mr_buf_string(&numbers)),
        mr_arena_format(arena, "{%s:%s}", quoted.data, quoted.data),
    };
    for (size_t i = 0; i < MR_COUNT(spellings); i++)
        MR_ARENA_PUSH(arena, self->spellings, self->spelling_count, mr_bytes_of(spellings[i]));
}

bool mr_unchanged_values_plan(mr_plan *plan, const mr_table *table, mr_unchanged_values *out, mr_error *err)
{
    *out = (mr_unchanged_values){ table->declared,
                                  .text = mr_bytes_of(mr_option_text(table, OPTION, "__debezium_unavailable_value")) };
    if (!out->text.size)
        return mr_option_refuse(table, OPTION, "cannot be empty", err);
    out->uuid = uuid_of(out->text, &plan->arena);
    add_spellings(out, &plan->arena);
    for (uint32_t i = 0; i < table->declared->field_count; i++) {
        mr_kind kind = table->declared->fields[i].type->kind;
        bool is_key = false;
        for (uint32_t k = 0; k < table->primary_key_count; k++)
            is_key |= table->primary_key[k] == i;
        if (!is_key && (kind == MR_STRING || kind == MR_BINARY || (kind >= MR_VARIANT && kind != MR_STRUCT)))
            MR_ARENA_PUSH(&plan->arena, out->candidates, out->candidate_count, i);
    }
    return true;
}

static bool is_spelling(const mr_unchanged_values *self, mr_bytes text)
{
    for (uint32_t i = 0; text.size >= self->text.size && i < self->spelling_count; i++)
        if (mr_bytes_equal(text, self->spellings[i]))
            return true;
    return false;
}

static bool is_byte(const mr_type *type, const mr_value *value, int64_t byte)
{
    if (value->null)
        return false;
    if (mr_type_is_real(type))
        return value->real == (double)byte;
    if (type->kind == MR_DECIMAL)
        return type->scale < MR_DECIMAL_DIGITS - 2 && value->decimal == byte * mr_decimal_power_of_ten(type->scale);
    if (type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ || type->kind == MR_TIME ||
        type->kind == MR_DAY_TIME)
        return value->integer == byte || value->integer == byte * MR_US_PER_MS;
    return (mr_type_is_integer(type) || type->kind == MR_DATE) && value->integer == byte;
}

static bool is_placeholder_array(const mr_unchanged_values *self, const mr_type *element, const mr_value *array)
{
    const mr_value *items = array->list.items;
    if (element->kind == MR_STRING || element->kind == MR_BINARY)
        return array->list.count == 1 && !items->null &&
               (is_spelling(self, items->bytes) || mr_bytes_equal(items->bytes, self->uuid));
    bool matches = array->list.count == self->text.size;
    for (size_t i = 0; matches && i < self->text.size; i++)
        matches = is_byte(element, &items[i], (signed char)self->text.data[i]);
    return matches;
}

static bool is_placeholder_variant(const mr_unchanged_values *self, mr_bytes variant, mr_arena *arena)
{
    enum { BYTES_FOR_EACH_BYTE_MAX = 32 };
    mr_type type;
    mr_buf json = { .arena = arena };
    if (mr_variant_kind(variant) == MR_STRING)
        return is_spelling(self, mr_variant_scalar(variant, &type).bytes);
    if (mr_variant_kind(variant) < MR_ARRAY || variant.size > BYTES_FOR_EACH_BYTE_MAX * (self->text.size + 1))
        return false;
    mr_variant_write_json(&json, variant, mr_zone_utc());
    return is_spelling(self, mr_buf_bytes(&json));
}

static bool is_placeholder(const mr_unchanged_values *self, const mr_type *type, const mr_value *value, mr_arena *arena)
{
    switch (type->kind) {
    case MR_ARRAY:
        return is_placeholder_array(self, type->element, value);
    case MR_MAP:
        return type->key->kind == MR_STRING && value->list.count == 1 &&
               mr_bytes_equal(value->list.items[0].bytes, self->text);
    case MR_VARIANT:
        return is_placeholder_variant(self, value->bytes, arena);
    default:
        return is_spelling(self, value->bytes);
    }
}

mr_bytes mr_unchanged_values_take(const mr_unchanged_values *self, mr_value *row, mr_arena *arena)
{
    char *flags = NULL;
    for (uint32_t i = 0; i < self->candidate_count; i++) {
        uint32_t column = self->candidates[i];
        if (row[column].null || !is_placeholder(self, self->columns->fields[column].type, &row[column], arena))
            continue;
        flags = flags ? flags : mr_arena_zalloc(arena, self->columns->field_count);
        flags[column] = 1;
        row[column] = MR_NULL;
    }
    return (mr_bytes){ flags, flags ? self->columns->field_count : 0 };
}
