/* Schema resolution, as the Avro specification has it, from a writer's schema through a reader's to a column.
 *
 * The reader gives names their meaning: aliases, defaults, logical types, and the order of a union's members. Where
 * there is no reader, or it only guides and has nothing to say, the writer's value goes straight to the column. */
#include "expr/avro/plan.h"
#include "expr/numbers/decimal.h"

enum { STEPS_MAX = 10 * MR_SCHEMA_FIELDS_MAX, NS_PER_US = 1000 };

typedef struct {
    mr_arena *arena;
    const mr_schema_options *options;
    bool is_strict;
    size_t steps, matched; /* The last counts the columns that were found, at any depth. */
    mr_translation *out;
    mr_error *err;
} resolver;

/* One value, as the writer's schema, the reader's schema and the column see it. */
typedef struct {
    const mr_avro_node *writer, *reader; /* The reader may be NULL. */
    const mr_type *column;
    const char *name;
} site;

static bool resolve(resolver *r, site at, mr_avro_step *out);

static mr_avro_step *new_steps(resolver *r, mr_avro_step *parent, mr_avro_action action, size_t count)
{
    r->steps += count;
    *parent =
        (mr_avro_step){ action, parent->slot, parent->name, MR_ARENA_ARRAY(r->arena, mr_avro_step, count), count };
    for (size_t i = 0; i < count; i++)
        parent->steps[i].name = parent->name;
    return parent->steps;
}

/* Makes the step the inner one of a new step, in its place. */
static void wrap(resolver *r, mr_avro_step *step, mr_avro_action action)
{
    mr_avro_step inner = *step;
    *new_steps(r, step, action, 1) = inner;
}

static bool give(mr_avro_step *out, mr_value value)
{
    *out = (mr_avro_step){ MR_AVRO_CONSTANT, out->slot, out->name, .constant = value };
    return true;
}

/* Defers the current error until a record has this branch or symbol. */
static bool defer_error(const resolver *r, mr_avro_step *out)
{
    *out = (mr_avro_step){ MR_AVRO_REFUSE, out->slot, out->name,
                           .refusal = mr_arena_string(r->arena, mr_bytes_of(r->err->what)) };
    return r->steps <= STEPS_MAX;
}

static bool refuse_unknown(const resolver *r, const char *field, const char *what, const char *name)
{
    return mr_error_set(r->err, MR_FAULT_USAGE, MR_NO_SPAN,
                        "field \"%s\" has the %s \"%s\", which the reader's schema does not have there", field, what,
                        name);
}

static bool is_promoted(mr_avro_kind from, mr_avro_kind to)
{
    return (from >= MR_AVRO_INT && from < to && to <= MR_AVRO_DOUBLE) ||
           (from == MR_AVRO_STRING && to == MR_AVRO_BYTES) || (from == MR_AVRO_BYTES && to == MR_AVRO_STRING);
}

typedef enum { UNRELATED, RENAMED, PROMOTED, SAME_SHORT_NAME, ALIASED, SAME } likeness;

static likeness compare(const mr_avro_node *writer, const mr_avro_node *reader)
{
    if (writer->kind != reader->kind)
        return is_promoted(writer->kind, reader->kind) ? PROMOTED : UNRELATED;
    if (writer->kind == MR_AVRO_FIXED && writer->count != reader->count)
        return UNRELATED;
    if (strcmp(writer->name, reader->name) == 0)
        return SAME;
    if (mr_name_index_exact(&reader->aliases, writer->name) >= 0 ||
        mr_name_index_exact(&writer->aliases, reader->name) >= 0)
        return ALIASED;
    return strcmp(writer->short_name, reader->short_name) == 0 ||
                   mr_name_index_exact(&reader->short_aliases, writer->short_name) >= 0
               ? SAME_SHORT_NAME
               : RENAMED;
}

/* The first of the best matches, or -1. As in Java, a name counts only where there is a choice. */
static int find_branch(const mr_avro_node *writer_union, const mr_avro_node *writer, const mr_avro_node *reader)
{
    bool has_choice = mr_avro_member_count(writer_union) > 1 || mr_avro_member_count(reader) > 1;
    likeness best = has_choice ? RENAMED : UNRELATED;
    int found = -1;
    for (size_t i = 0; i < mr_avro_branch_count(reader) && best < SAME; i++) {
        likeness each = compare(writer, mr_avro_branch(reader, i));
        if (each > best) {
            best = each;
            found = (int)i;
        }
    }
    return found;
}

bool mr_avro_check_members(const mr_union_member *a, const mr_union_member *b, mr_error *err)
{
    if (a->member != b->member || compare(a->branch, b->branch) > RENAMED || compare(b->branch, a->branch) > RENAMED)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "\"%s.%s\" is %s in one version of the schema, and %s in another",
                 a->column, a->member->name, a->branch->name, b->branch->name);
    return mr_error_hint(err, "Name the union's members after their types, as in member_%s, or give 'avroSchema'.",
                         a->branch->short_name);
}

static bool add_fit(resolver *r, const mr_type *from, const mr_type *to, mr_avro_step *step)
{
    const mr_fit *fit;
    if (!mr_fit_create(r->arena, step->name, from, to, &fit, r->err))
        return false;
    if (fit) {
        wrap(r, step, MR_AVRO_FIT);
        step->fit = fit;
    }
    return true;
}

static void set_unit(mr_avro_step *step, int64_t from_ns, int64_t to_ns)
{
    if (!from_ns || !to_ns || from_ns == to_ns)
        return;
    step->action = MR_AVRO_READ_TIME;
    step->multiplier = MR_MAX(from_ns / to_ns, 1);
    step->divisor = MR_MAX(to_ns / from_ns, 1);
}

/* Debezium gives its dates and times no logical type of Avro's. They stay counts, as in Spark, unless the column asks
 * for a time. They count in UTC, so a TIMESTAMP_NTZ gets the database's own time back. */
static const mr_avro_node *with_connect_type(resolver *r, const mr_avro_node *node, const mr_type *column)
{
    mr_logical_type logical = node->connect_type;
    bool is_date = logical.kind == MR_LOGICAL_DATE && node->kind == MR_AVRO_INT;
    bool is_time = logical.kind == MR_LOGICAL_TIMESTAMP && node->kind == MR_AVRO_LONG;
    bool is_duration =
        logical.kind == MR_LOGICAL_TIME && mr_type_is_integer(node->plain_type) && column->kind == MR_DAY_TIME;
    if (!is_duration && (!(is_date || is_time) || node->type != node->plain_type || !mr_type_is_datetime(column)))
        return node;
    mr_avro_node *typed = mr_arena_copy(r->arena, node, sizeof *node);
    typed->type = is_date                                       ? &mr_type_date
                  : column->kind == MR_TIMESTAMP || is_duration ? column
                                                                : &mr_type_timestamp_ntz;
    typed->unit_ns = is_date ? 0 : (int64_t)mr_decimal_power_of_ten(9 - logical.scale);
    return typed;
}

/* A declared column may round, since the user chose its scale. One that has the reader's own type may not. */
static bool check_scale(const resolver *r, site at)
{
    const mr_type *written = at.writer->type;
    if (!at.reader || at.column != at.reader->type || at.column->kind != MR_DECIMAL || written->kind != MR_DECIMAL ||
        written->scale <= at.column->scale)
        return true;
    mr_error_set(r->err, MR_FAULT_USAGE, MR_NO_SPAN, "field \"%s\" is %s, which the reader's %s would round", at.name,
                 mr_type_sql(r->arena, written), mr_type_sql(r->arena, at.column));
    return mr_error_hint(r->err, "Declare the table's columns, with the scale that you want.");
}

static bool resolve_scalar(resolver *r, site at, mr_avro_step *out)
{
    static const mr_avro_action actions[MR_AVRO_UNION + 1] = {
        [MR_AVRO_BOOLEAN] = MR_AVRO_READ_BOOLEAN, [MR_AVRO_INT] = MR_AVRO_READ_INT,
        [MR_AVRO_LONG] = MR_AVRO_READ_LONG,       [MR_AVRO_FLOAT] = MR_AVRO_READ_FLOAT,
        [MR_AVRO_DOUBLE] = MR_AVRO_READ_DOUBLE,   [MR_AVRO_BYTES] = MR_AVRO_READ_BYTES,
        [MR_AVRO_STRING] = MR_AVRO_READ_BYTES,    [MR_AVRO_FIXED] = MR_AVRO_READ_FIXED,
    };
    const mr_avro_node *writer = with_connect_type(r, at.writer, at.column), *reader = at.reader ? at.reader : writer;
    out->action = actions[writer->kind];
    out->count = writer->count;
    /* The writer's logical type wins. If it has none, the value takes the reader's. */
    const mr_avro_node *meant = writer->type != writer->plain_type || writer->kind == MR_AVRO_STRING ? writer : reader;
    bool wants_plain = meant->type->kind == MR_DECIMAL ? at.column->kind == MR_BINARY : mr_type_is_number(at.column);
    if (meant->type == meant->plain_type || wants_plain) {
        set_unit(out, writer->unit_ns, reader->unit_ns);
        const mr_type *promoted = at.column->kind == MR_STRING ? reader->plain_type : writer->plain_type;
        return add_fit(r, writer->plain_type, promoted, out) && add_fit(r, promoted, at.column, out);
    }
    set_unit(out, meant->unit_ns, NS_PER_US);
    if (meant->type->kind == MR_DECIMAL) {
        wrap(r, out, MR_AVRO_DECIMAL);
        out->decimal_limit = mr_decimal_power_of_ten(meant->type->precision);
    }
    return add_fit(r, meant->type, at.column, out);
}

static bool resolve_enum(resolver *r, site at, mr_avro_step *out)
{
    mr_avro_step *symbols = new_steps(r, out, MR_AVRO_READ_ENUM, at.writer->count);
    for (size_t i = 0; i < at.writer->count; i++) {
        mr_bytes symbol = at.writer->symbols[i];
        bool is_known = !at.reader || mr_name_index_exact(&at.reader->names, symbol.data) >= 0;
        if (is_known || (!r->is_strict && !at.reader->default_symbol))
            give(&symbols[i], MR_TEXT(symbol));
        else if (at.reader->default_symbol)
            give(&symbols[i], MR_TEXT(mr_bytes_of(at.reader->default_symbol)));
        else if (!refuse_unknown(r, at.name, "symbol", symbol.data))
            defer_error(r, &symbols[i]);
    }
    return add_fit(r, &mr_type_string, at.column, out);
}

static bool resolve_items(resolver *r, site at, mr_avro_step *out)
{
    bool is_map = at.writer->kind == MR_AVRO_MAP;
    mr_avro_step *steps = new_steps(r, out, is_map ? MR_AVRO_READ_MAP : MR_AVRO_READ_ARRAY, 1 + is_map);
    if (is_map) {
        steps[1].action = MR_AVRO_READ_BYTES;
        if (!add_fit(r, &mr_type_string, at.column->key, &steps[1]))
            return false;
    }
    site item = { at.writer->items[0], at.reader ? at.reader->items[0] : NULL, at.column->element, at.name };
    return resolve(r, item, steps);
}

/* For each of the reader's fields, the writer's or -1. Names go first, and then aliases take what is left. */
static const int *pair_fields(resolver *r, const mr_avro_node *writer, const mr_avro_node *reader)
{
    int *sources = MR_ARENA_ARRAY(r->arena, int, reader->count);
    r->steps += reader->count;
    for (size_t i = 0; i < reader->count; i++)
        sources[i] = mr_name_index_exact(&writer->names, reader->fields[i].name);
    for (size_t i = 0; i < writer->count; i++) {
        const char *name = writer->fields[i].name;
        if (mr_name_index_exact(&reader->names, name) >= 0)
            continue;
        int target = mr_name_index_exact(&reader->field_aliases, name);
        if (target < 0 && !r->is_strict)
            target = mr_name_index_find(&reader->names, name);
        if (target >= 0 && sources[target] < 0)
            sources[target] = (int)i;
    }
    /* A field that was renamed after the reader's version has the old name among the writer's aliases. */
    for (size_t i = 0; !r->is_strict && i < reader->count; i++)
        if (sources[i] < 0)
            sources[i] = mr_name_index_exact(&writer->field_aliases, reader->fields[i].name);
    return sources;
}

static int field_for_column(const mr_avro_node *record, const char *name)
{
    int index = mr_name_index_find(&record->names, name);
    return index >= 0 ? index : mr_name_index_find(&record->field_aliases, name);
}

static bool resolve_default(resolver *r, const mr_avro_node *reader, size_t field, const mr_field *column,
                            mr_avro_step *out)
{
    mr_decoding in = { .arena = r->arena, .err = r->err };
    if (r->is_strict && !reader->fields[field].otherwise)
        return mr_error_set(r->err, MR_FAULT_USAGE, MR_NO_SPAN,
                            "the writer's schema has no field \"%s\", and the reader's gives it no default",
                            reader->fields[field].name);
    /* Avro's own libraries let an invalid default pass. */
    if (!mr_avro_encode_default(reader, field, r->arena, &in.rest))
        return give(out, MR_NULL);
    mr_value value;
    bool decoded = resolve(r, (site){ reader->items[field], reader->items[field], column->type, column->name }, out) &&
                   mr_avro_decode(out, &in, &value);
    r->steps += in.values;
    if (!decoded)
        r->err->fault = MR_FAULT_USAGE;
    return decoded && give(out, value);
}

/* Gives the writer's field that the column reads, or -1 if its step reads nothing. */
static bool resolve_column(resolver *r, site at, const int *sources, const mr_field *column, mr_avro_step *out,
                           int *source)
{
    int known = at.reader ? field_for_column(at.reader, column->name) : -1;
    *source = known >= 0 ? sources[known] : field_for_column(at.writer, column->name);
    /* A field that the reader has only as an alias, or in another case, may still be the writer's by its very name. */
    if (*source < 0 && !r->is_strict && (*source = mr_name_index_exact(&at.writer->names, column->name)) >= 0)
        known = -1;
    r->matched += known >= 0 || *source >= 0;
    mr_translation_note(r->out, r->arena, column, known >= 0 || *source >= 0, &at.writer->names);
    out->name = column->name;
    if (*source < 0)
        return known < 0 ? give(out, MR_NULL) : resolve_default(r, at.reader, (size_t)known, column, out);
    site field = { at.writer->items[*source], known < 0 ? NULL : at.reader->items[known], column->type, column->name };
    return resolve(r, field, out);
}

/* A common scalar is quicker to read into the spare slot than to skip. */
static void drop(resolver *r, const mr_avro_node *node, mr_avro_step *out)
{
    mr_avro_kind kind = node->kind;
    if (kind == MR_AVRO_UNION && node->count == 2) {
        mr_avro_step *branches = new_steps(r, out, MR_AVRO_READ_UNION, 2);
        drop(r, node->items[0], &branches[0]);
        drop(r, node->items[1], &branches[1]);
        return;
    }
    out->skipped = node;
    out->action = kind == MR_AVRO_INT || kind == MR_AVRO_LONG || kind == MR_AVRO_ENUM ? MR_AVRO_READ_LONG
                  : kind == MR_AVRO_STRING || kind == MR_AVRO_BYTES                   ? MR_AVRO_READ_BYTES
                  : kind == MR_AVRO_DOUBLE                                            ? MR_AVRO_READ_DOUBLE
                                                                                      : MR_AVRO_SKIP;
}

static bool resolve_record(resolver *r, site at, mr_avro_step *out)
{
    const mr_avro_node *writer = at.writer;
    uint32_t width = at.column->field_count;
    const int *sources = at.reader ? pair_fields(r, writer, at.reader) : NULL;
    mr_avro_step *columns = MR_ARENA_ARRAY(r->arena, mr_avro_step, width);
    /* The columns of each of the writer's fields are chained, counting from 1. The last chain has those with none. */
    uint32_t *first = MR_ARENA_ARRAY(r->arena, uint32_t, writer->count + 1);
    uint32_t *next = MR_ARENA_ARRAY(r->arena, uint32_t, width);
    size_t count = width + writer->count;
    for (uint32_t i = 0; i < width; i++) {
        int source;
        columns[i].slot = i;
        if (!resolve_column(r, at, sources, &at.column->fields[i], &columns[i], &source))
            return false;
        uint32_t *chain = &first[source < 0 ? writer->count : (size_t)source];
        count -= source >= 0 && !*chain;
        next[i] = *chain;
        *chain = i + 1;
    }
    mr_avro_step *step = new_steps(r, out, MR_AVRO_READ_RECORD, count);
    out->width = width;
    for (size_t i = 0; i <= writer->count; i++) {
        if (i < writer->count && !first[i]) {
            *step = (mr_avro_step){ .slot = width, .name = writer->fields[i].name };
            drop(r, writer->items[i], step++);
        }
        for (uint32_t link = first[i]; link; link = next[link - 1], step++) {
            *step = columns[link - 1];
            if (i < writer->count && next[link - 1])
                wrap(r, step, MR_AVRO_PEEK);
        }
    }
    return true;
}

static bool resolve_variable_decimal(resolver *r, site at, mr_avro_step *out)
{
    static const mr_field parts[] = { { "scale", &mr_type_int }, { "value", &mr_type_binary } };
    static const mr_type record = { .kind = MR_STRUCT, .fields = parts, .field_count = MR_COUNT(parts) };
    if (!resolve_record(r, (site){ at.writer, NULL, &record, at.name }, out))
        return false;
    wrap(r, out, MR_AVRO_VARIABLE_DECIMAL);
    out->column = at.column;
    return true;
}

/* Neither the writer nor the reader is a union here. */
static bool resolve_value(resolver *r, site at, mr_avro_step *out)
{
    mr_avro_kind kind = at.writer->kind;
    mr_kind wanted = kind == MR_AVRO_RECORD ? MR_STRUCT : kind == MR_AVRO_MAP ? MR_MAP : MR_ARRAY;
    if (kind == MR_AVRO_ENUM)
        return resolve_enum(r, at, out);
    if (at.writer->type)
        return check_scale(r, at) && resolve_scalar(r, at, out);
    if (kind == MR_AVRO_RECORD && at.writer->connect_type.kind == MR_LOGICAL_VARIABLE_DECIMAL &&
        at.column->kind <= MR_STRING)
        return resolve_variable_decimal(r, at, out);
    if (at.column->kind != wanted)
        return mr_fit_refuse(at.name, mr_avro_describe(at.writer, r->arena), mr_type_sql(r->arena, at.column), r->err);
    return kind == MR_AVRO_RECORD ? resolve_record(r, at, out) : resolve_items(r, at, out);
}

/* For each of a union's branches, the column's field that shows it, counting from 1. */
static const uint32_t *find_members(resolver *r, const mr_avro_node *node, site at, bool is_numbering)
{
    uint32_t *slots = MR_ARENA_ARRAY(r->arena, uint32_t, mr_avro_branch_count(node));
    size_t numbered = 0;
    for (uint32_t i = 0; i < at.column->field_count; i++) {
        const mr_field *member = &at.column->fields[i];
        bool has_number = mr_avro_member_number(member->name) >= 0;
        int branch = has_number && !is_numbering ? -1 : mr_avro_branch_named(node, member->name, r->options);
        numbered += has_number && is_numbering;
        if (branch < 0)
            continue;
        slots[branch] = i + 1;
        r->matched++;
        if (has_number)
            MR_ARENA_PUSH(r->arena, r->out->members, r->out->member_count,
                          (mr_union_member){ member, at.name, mr_avro_branch(node, (size_t)branch) });
    }
    r->out->wants_earlier_versions |= numbered && numbered != mr_avro_member_count(node);
    return slots;
}

typedef struct {
    const uint32_t *of_reader, *of_writer; /* From find_members. NULL if the column does not show members. */
} member_slots;

static bool resolve_branch(resolver *r, site whole, size_t index, member_slots slots, mr_avro_step *out)
{
    site at = { mr_avro_branch(whole.writer, index), NULL, whole.column, whole.name };
    int known = whole.reader ? find_branch(whole.writer, at.writer, whole.reader) : -1;
    uint32_t slot = !slots.of_writer ? 0 : known >= 0 ? slots.of_reader[known] : slots.of_writer[index];
    bool is_null = at.writer->kind == MR_AVRO_NULL;
    if (known >= 0)
        at.reader = mr_avro_branch(whole.reader, (size_t)known);
    else if (whole.reader && (r->is_strict || (slots.of_writer && !slot && !is_null)))
        return refuse_unknown(r, at.name, "type", at.writer->name);
    if (is_null)
        return give(out, MR_NULL);
    if (!slots.of_writer)
        return resolve_value(r, at, out);
    mr_avro_step *inner = new_steps(r, out, MR_AVRO_MEMBER, 1);
    out->width = whole.column->field_count;
    if (!slot) {
        *inner = (mr_avro_step){ MR_AVRO_SKIP, .name = at.name, .skipped = at.writer };
        return true;
    }
    inner->slot = slot - 1;
    at.column = whole.column->fields[slot - 1].type;
    return resolve_value(r, at, inner);
}

/* Resolving fails only if none of the writer's branches other than null can be read. */
static bool resolve_union(resolver *r, site at, member_slots slots, mr_avro_step *out)
{
    mr_avro_step *branches = new_steps(r, out, MR_AVRO_READ_UNION, at.writer->count);
    size_t refused = 0;
    r->steps += at.writer->count * (at.reader ? mr_avro_branch_count(at.reader) : 1) / 16;
    for (size_t i = 0; i < at.writer->count; i++) {
        if (resolve_branch(r, at, i, slots, &branches[i]))
            continue;
        refused += (int)i != at.writer->null_branch;
        if ((refused && refused == mr_avro_member_count(at.writer)) || !defer_error(r, &branches[i]))
            return false;
    }
    return true;
}

static bool resolve(resolver *r, site at, mr_avro_step *out)
{
    if (++r->steps > STEPS_MAX)
        return mr_error_set(r->err, MR_FAULT_USAGE, MR_NO_SPAN, "the Avro schema has over %d fields",
                            MR_SCHEMA_FIELDS_MAX);
    member_slots slots = { 0 };
    if (mr_avro_shows_members(at.reader ? at.reader : at.writer, at.column, r->options))
        slots = (member_slots){ at.reader ? find_members(r, at.reader, at, true) : NULL,
                                find_members(r, at.writer, at, !at.reader) };
    return at.writer->kind == MR_AVRO_UNION ? resolve_union(r, at, slots, out) : resolve_branch(r, at, 0, slots, out);
}

/* Whether two records have other names, and the writer's is not just the reader's renamed. */
static bool is_other_record(const mr_avro_node *writer, const mr_avro_node *reader)
{
    if (writer->kind != MR_AVRO_RECORD || compare(writer, reader) != RENAMED)
        return false;
    size_t shared = 0;
    for (size_t i = 0; i < writer->count; i++)
        shared += field_for_column(reader, writer->fields[i].name) >= 0;
    return shared < MR_MIN(writer->count, reader->count);
}

bool mr_avro_plan_reading(const mr_resolution *resolution, mr_arena *arena, mr_translation *out, mr_error *err)
{
    const mr_schema *writer = resolution->writer;
    mr_avro_step *root = MR_ARENA_NEW(arena, mr_avro_step);
    *out = (mr_translation){ root, mr_avro_decode };
    resolver r = { arena, &writer->options, resolution->is_strict, .out = out, .err = err };
    site at = { writer->root, resolution->reader_count ? resolution->readers[0]->root : NULL, resolution->type,
                "value" };
    root->name = at.name;
    /* A reader's schema for an unrelated record is ignored, since its defaults would invent values. */
    if (!r.is_strict && at.reader && is_other_record(at.writer, at.reader))
        at.reader = NULL;
    if (!resolve(&r, at, root))
        return false;
    out->is_unrelated = at.column->field_count && !r.matched;
    return true;
}
