#include "expr/json/connect.h"

#include <stdatomic.h>

#include "expr/json/decoder.h"

enum { KEPT_MAX = 64, KEPT_BYTES_MAX = 256 << 10 };

/* It lives in its own arena, and never changes once it is in the list. */
typedef struct kept_schema {
    mr_arena arena;
    mr_bytes text;
    const mr_json_decoder *decoder;
    struct kept_schema *older;
} kept_schema;

struct mr_connect_schemas {
    const mr_json_decoder *decoder;
    _Atomic(kept_schema *) newest;
    _Atomic uint32_t count;
};

/* A kept schema is an object or null, so text that starts with one holds that value, or is malformed after it. */
static bool take_schema(mr_json_scan *scan, const kept_schema *kept, mr_connect_envelope *out)
{
    for (size_t left = scan->end - scan->at; kept; kept = kept->older) {
        if (kept->text.size <= left && memcmp(scan->at, kept->text.data, kept->text.size) == 0) {
            out->schema = (mr_bytes){ scan->at, kept->text.size };
            out->decoder = kept->decoder;
            scan->at += kept->text.size;
            return true;
        }
    }
    out->decoder = NULL;
    return mr_json_take_value(scan, &out->schema);
}

static bool find_envelope(const kept_schema *kept, mr_bytes text, mr_arena *arena, mr_connect_envelope *out)
{
    mr_json_scan scan = mr_json_scan_of(mr_without_byte_order_mark(text), MR_JSON_ALLOW_NON_NUMERIC, arena);
    mr_json_token root;
    mr_bytes name;
    *out = (mr_connect_envelope){ 0 };
    if (!mr_json_read_token(&scan, &root) || root.kind != MR_JSON_OBJECT)
        return false;
    for (size_t i = 0; mr_json_next_member(&scan, i, &name); i++) {
        bool is_schema = mr_bytes_equal(name, MR_BYTES("schema"));
        int first = mr_json_peek(&scan);
        if (is_schema ? first != '{' && first != 'n' : !mr_bytes_equal(name, MR_BYTES("payload")))
            return false;
        if (!(is_schema ? take_schema(&scan, kept, out) : mr_json_take_value(&scan, &out->payload)))
            return false;
    }
    return !scan.problem && out->schema.size && out->payload.size && mr_json_expect_end(&scan);
}

static void adapt(mr_json_shape *shape, const mr_json *schema, mr_arena *arena)
{
    mr_logical_type logical =
        mr_logical_type_named(mr_json_member(schema, "name"), mr_json_member(schema, "parameters"));
    if (logical.kind)
        mr_json_shape_set_logical(shape, logical);
    if (!schema || !shape->inside)
        return;
    mr_json_shape *inside = mr_json_shape_copy_inside(shape, arena);
    if (shape->type->kind != MR_STRUCT) {
        adapt(inside, mr_json_member(schema, shape->type->kind == MR_MAP ? "values" : "items"), arena);
        return;
    }
    const mr_json *fields = mr_json_member(schema, "fields"), *values = mr_json_member(schema, "values");
    const mr_json **schemas = MR_ARENA_ARRAY(arena, const mr_json *, shape->type->field_count);
    for (size_t i = 0; fields && i < fields->count; i++) {
        const mr_json *name = mr_json_member(&fields->items[i], "field");
        bool exact = false;
        int index = name ? mr_json_shape_find(shape, name->text, &exact) : -1;
        if (index >= 0 && (exact || !schemas[index]))
            schemas[index] = &fields->items[i];
    }
    for (uint32_t i = 0; i < shape->type->field_count; i++)
        adapt(&inside[i], values ? values : schemas[i], arena); /* A struct may pick its fields from a map. */
}

static bool mentions(mr_bytes text, mr_bytes word)
{
    return memmem(text.data, text.size, word.data, word.size);
}

/* The result lives in `arena`, and needs nothing of `scratch`. */
static const mr_json_decoder *with_schema(const mr_json_decoder *decoder, mr_bytes schema, mr_arena *scratch,
                                          mr_arena *arena)
{
    if (!mentions(schema, MR_BYTES("connect.data.")) && !mentions(schema, MR_BYTES("io.debezium.")))
        return decoder;
    mr_error malformed;
    mr_json_decoder *adapted = mr_arena_copy(arena, decoder, sizeof *decoder);
    adapt(&adapted->root, mr_json_parse(scratch, schema, &malformed), arena);
    return adapted;
}

const mr_json_decoder *mr_connect_decoder(const mr_json_decoder *decoder, mr_bytes schema, mr_arena *arena)
{
    return with_schema(decoder, schema, arena, arena);
}

static void free_schemas(void *object)
{
    mr_connect_schemas *schemas = object;
    for (kept_schema *kept = schemas->newest; kept;) {
        mr_arena arena = kept->arena;
        kept = kept->older;
        mr_arena_free(&arena);
    }
}

mr_connect_schemas *mr_connect_schemas_create(mr_arena *arena, const mr_json_decoder *decoder)
{
    mr_connect_schemas *schemas = MR_ARENA_NEW(arena, mr_connect_schemas);
    schemas->decoder = decoder;
    mr_arena_defer(arena, free_schemas, schemas);
    return schemas;
}

bool mr_connect_schemas_any(const mr_connect_schemas *schemas)
{
    return atomic_load_explicit(&schemas->newest, memory_order_relaxed);
}

bool mr_connect_schemas_find(const mr_connect_schemas *schemas, mr_bytes text, mr_arena *arena,
                             mr_connect_envelope *out)
{
    return find_envelope(schemas->newest, text, arena, out);
}

/* Two workers may keep the same schema at once, which does no harm. */
const mr_json_decoder *mr_connect_schemas_decoder(mr_connect_schemas *schemas, const mr_connect_envelope *envelope,
                                                  mr_arena *arena)
{
    if (envelope->decoder)
        return envelope->decoder;
    mr_bytes text = envelope->schema;
    if (text.size > KEPT_BYTES_MAX || schemas->count >= KEPT_MAX)
        return mr_connect_decoder(schemas->decoder, text, arena);
    schemas->count++;
    mr_arena own = { 0 };
    kept_schema *kept = MR_ARENA_NEW(&own, kept_schema);
    kept->text = (mr_bytes){ mr_arena_copy(&own, text.data, text.size), text.size };
    kept->decoder = with_schema(schemas->decoder, text, arena, &own);
    kept->arena = own;
    while (!atomic_compare_exchange_weak(&schemas->newest, &kept->older, kept))
        continue;
    return kept->decoder;
}
