#include "cli/describe/infer.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "connectors/printable.h"
#include "expr/json/logical.h"
#include "expr/json/scalar.h"
#include "expr/time/informal_date.h"
#include "expr/time/time.h"

enum {
    DEPTH_MAX = 20,
    DOUBLE_DIGITS = 17,
    EXACT_DOUBLE_DIGITS = 15,
    MAP_NAMES_MIN = 30, /* An object with more names is a map, if most of them are rare. */
    COLUMNS_MAX = 2000,
    SECONDS_TO_1990 = 631152000,
    SECONDS_TO_2015 = 1420070400,
    SECONDS_IN_A_YEAR = 31622400,
};

#define SECONDS_TO_2100 INT64_C(4102444800)

/* Where in a record some values were found. */
typedef struct {
    const char *path, *name;
    const mr_json *schema;
    uint32_t depth;
} place;

typedef struct {
    const mr_json *json;
    uint32_t owner, number; /* Its object, and its place among all members. */
} member;

typedef struct {
    mr_json_list values;
    uint32_t first_number;
    bool is_repeated; /* One object has the name twice, in some letter case. */
} named_values;

static const mr_type *type_of(const mr_column_inference *self, place at, mr_json_list all);

void mr_json_list_add(mr_json_list *list, const mr_json *value, mr_arena *arena)
{
    list->items = mr_arena_grow(arena, (void *)list->items, list->count, sizeof(const mr_json *));
    list->items[list->count++] = value;
}

bool mr_json_list_add_record(mr_json_list *list, mr_bytes text, mr_arena *arena)
{
    mr_json_scan scan = mr_json_scan_of(mr_without_byte_order_mark(text), MR_JSON_ALLOW_NON_NUMERIC, arena);
    mr_error malformed;
    mr_bytes raw;
    do {
        const mr_json *value = mr_json_take_value(&scan, &raw) ? mr_json_parse(arena, raw, &malformed) : NULL;
        if (!value || value->kind < MR_JSON_ARRAY)
            return false;
        for (size_t i = 0; i < (value->kind == MR_JSON_ARRAY ? value->count : 1); i++) {
            const mr_json *object = value->kind == MR_JSON_ARRAY ? &value->items[i] : value;
            if (object->kind != MR_JSON_OBJECT)
                return false;
            mr_json_list_add(list, object, arena);
        }
    } while (mr_json_peek(&scan) >= 0);
    return true;
}

const mr_json *mr_json_list_unwrap(mr_json_list *list)
{
    const mr_json *last = NULL;
    for (uint32_t i = 0; i < list->count; i++) {
        const mr_json *object = list->items[i];
        const mr_json *schema = mr_json_member(object, "schema"), *payload = mr_json_member(object, "payload");
        if (object->count != 2 || !schema || !payload ||
            (schema->kind != MR_JSON_NULL && !mr_json_member(schema, "type")))
            continue;
        list->items[i] = payload;
        last = schema->kind == MR_JSON_OBJECT ? schema : last;
    }
    return last;
}

static bool member_is(const mr_json *object, const char *name, const char *text)
{
    const mr_json *found = mr_json_member(object, name);
    return found && strcmp(found->text.data, text) == 0;
}

const mr_json *mr_connect_field(const mr_json *schema, const char *name)
{
    const mr_json *fields = mr_json_member(schema, "fields");
    for (size_t i = 0; fields && i < fields->count; i++)
        if (member_is(&fields->items[i], "field", name))
            return &fields->items[i];
    return NULL;
}

/* The type that Kafka Connect's schema gives, or NULL if it has to be inferred from the values. */
static const mr_type *type_in_schema(const mr_json *schema, bool has_values, mr_arena *arena)
{
    static const struct {
        const char *name;
        const mr_type *type;
    } plain[] = { { "int8", &mr_type_bigint },
                  { "int16", &mr_type_bigint },
                  { "int32", &mr_type_bigint },
                  { "int64", &mr_type_bigint },
                  { "boolean", &mr_type_boolean } };
    mr_logical_type logical =
        mr_logical_type_named(mr_json_member(schema, "name"), mr_json_member(schema, "parameters"));
    if (logical.kind == MR_LOGICAL_DECIMAL && logical.scale >= 0 && logical.scale <= MR_DECIMAL_DIGITS)
        return mr_type_decimal(arena, MR_DECIMAL_DIGITS, logical.scale);
    if (logical.kind == MR_LOGICAL_DATE || logical.kind == MR_LOGICAL_TIMESTAMP)
        return logical.kind == MR_LOGICAL_DATE ? &mr_type_date : &mr_type_timestamp;
    if (logical.kind)
        return &mr_type_string;
    if (member_is(schema, "type", "double") || member_is(schema, "type", "float"))
        return &mr_type_double;
    for (size_t i = 0; !has_values && i < MR_COUNT(plain); i++)
        if (member_is(schema, "type", plain[i].name))
            return plain[i].type;
    return NULL;
}

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool names_a_time(const char *name)
{
    return matches("@(*time*|*date*|*epoch*|t|?(*[_.-])@(ts|at|on|when|since|until)?([_.-]*)|"
                   "*@(created|updated|modified|expires|sent|received|started|ended|seen)*)",
                   name) ||
           fnmatch("*[a-z]@(At|Ts)?([A-Z]*)", name, FNM_EXTMATCH) == 0;
}

/* The unit in which all the numbers are plausible times, or NULL. Under a name that does not suggest a time, only
 * recent ones in a fraction of a second are. */
static const char *unit_of_counts(const char *name, mr_json_list values)
{
    static const char *const units[] = { "seconds", "milliseconds", "microseconds", "nanoseconds" };
    bool is_named = names_a_time(name);
    if (matches("*[_.-]@(id|ids|key|number|code|count|phone)", name) || fnmatch("*[a-z]I[Dd]", name, 0) == 0)
        return NULL; /* The last word says what it is, as in candidate_id or updateId. */
    if (!is_named &&
        matches("*@(id|ids|key|number|no|code|seq*|offset|lsn|bytes|size|count|total|phone|account)", name))
        return NULL;
    int64_t next_year = mr_wall_clock_us() / MR_US_PER_SECOND + SECONDS_IN_A_YEAR;
    double low = is_named ? SECONDS_TO_1990 : SECONDS_TO_2015, high = (double)(is_named ? SECONDS_TO_2100 : next_year);
    double least = high * 1e9, most = 0;
    for (uint32_t i = 0; i < values.count; i++) {
        if (values.items[i]->kind != MR_JSON_NUMBER)
            continue;
        double count = strtod(values.items[i]->text.data, NULL);
        least = MR_MIN(least, count);
        most = MR_MAX(most, count);
    }
    double scale = 1;
    for (size_t i = 0; i < MR_COUNT(units); i++, scale *= 1000)
        if (least >= low * scale && most >= least && most <= high * scale && (is_named || i > 0))
            return units[i];
    return NULL;
}

/* A table has one unit, which the first column of counts sets. */
static bool takes_as_times(const mr_column_inference *self, place at, mr_json_list values)
{
    const char *unit = self->keeps_numbers ? NULL : unit_of_counts(at.name, values);
    if (!unit || mr_ddl_get(self->table, "timestampFormat"))
        return false;
    mr_ddl_set(self->table, "timestampUnit", unit);
    if (strcasecmp(mr_ddl_get(self->table, "timestampUnit"), unit) == 0)
        return true;
    mr_ddl_remark(self->table, "%s seems to count %s since 1970. Read it as timestamp_%s(%s%s).", at.path, unit,
                  *unit == 's'                        ? "seconds"
                  : strcmp(unit, "milliseconds") == 0 ? "millis"
                                                      : "micros",
                  at.path, *unit == 'n' ? " DIV 1000" : "");
    return false;
}

/* A DOUBLE, unless that would lose digits. */
static const mr_type *type_of_numbers(mr_json_list values, mr_arena *arena)
{
    size_t whole_max = 0, scale_max = 0;
    bool are_integers = true, are_plain = true, needs_digits = false, has_long_integer = false;
    for (uint32_t i = 0; i < values.count; i++) {
        const char *text = values.items[i]->text.data, *digits = text + (*text == '-');
        size_t whole = strspn(digits, "0123456789");
        size_t scale = digits[whole] == '.' ? strspn(digits + whole + 1, "0123456789") : 0;
        size_t zeros = strspn(digits, "0.");
        int64_t integer;
        are_plain &= !digits[whole + (scale ? scale + 1 : 0)];
        are_integers &= !digits[whole] && mr_parse_int(text, &integer);
        needs_digits |= whole + scale > (scale ? DOUBLE_DIGITS + zeros : EXACT_DOUBLE_DIGITS);
        has_long_integer |= !digits[whole] && whole > EXACT_DOUBLE_DIGITS;
        whole_max = MR_MAX(whole_max, whole);
        scale_max = MR_MAX(scale_max, scale);
    }
    if (are_integers)
        return &mr_type_bigint;
    if (needs_digits && are_plain && whole_max + scale_max <= MR_DECIMAL_DIGITS)
        return mr_type_decimal(arena, MR_DECIMAL_DIGITS, (int)scale_max);
    if (needs_digits && (are_plain || has_long_integer))
        return &mr_type_string;
    for (uint32_t i = 0; i < values.count; i++)
        if (isdigit((unsigned char)values.items[i]->text.data[values.items[i]->text.size - 1]) &&
            __builtin_isinf(strtod(values.items[i]->text.data, NULL)))
            return &mr_type_string;
    return &mr_type_double;
}

static const mr_time_pattern *pattern_of(const mr_ddl *table, const char *option)
{
    const char *text = mr_ddl_get(table, option);
    return text ? mr_time_pattern_compile(table->arena, mr_bytes_of(text), true, &(mr_error){ 0 }) : NULL;
}

/* A column would also take text such as 2024-075, which is more often something else. */
static bool looks_like_a_date(mr_bytes text, mr_arena *arena)
{
    return fnmatch("[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*", text.data, 0) == 0 ||
           (text.size > 8 && strspn(text.data, "0123456789") == 8 && text.data[8] == 'T') ||
           mr_informal_date_to_iso(text, &(mr_buf){ .arena = arena });
}

/* DATE or TIMESTAMP if all the strings are such. Otherwise STRING. */
static const mr_type *type_of_strings(const mr_column_inference *self, place at, mr_json_list values)
{
    const mr_json_options options = { .strict = true,
                                      .zone = mr_zone_utc(),
                                      .date_pattern = pattern_of(self->table, "dateFormat"),
                                      .timestamp_pattern = pattern_of(self->table, "timestampFormat") };
    mr_arena scratch = { 0 };
    bool are_dates = true, are_times = true;
    for (uint32_t i = 0; i < values.count && (are_dates || are_times); i++) {
        if (values.items[i]->kind != MR_JSON_STRING)
            continue;
        mr_bytes text = values.items[i]->text;
        mr_value value;
        mr_arena_reset(&scratch);
        bool is_date = looks_like_a_date(text, &scratch);
        are_dates &=
            (options.date_pattern || (is_date && !strchr(text.data, ':') && !matches("*[0-9]T*", text.data))) &&
            mr_scalar_read_strictly(&options, &mr_type_date, text, &scratch, &value);
        are_times &= (options.timestamp_pattern || is_date) &&
                     mr_scalar_read_strictly(&options, &mr_type_timestamp, text, &scratch, &value);
        if (!are_dates && !are_times &&
            matches("[0-9]?([0-9])[/.-][0-9]?([0-9])[/.-][0-9][0-9]?([0-9][0-9])?( *)", text.data))
            mr_ddl_remark(self->table,
                          "%s may hold dates, whose order of day and month is not plain. To read them, pass "
                          "an option such as --option dateFormat=dd/MM/yyyy, or timestampFormat.",
                          at.path);
    }
    mr_arena_free(&scratch);
    return are_dates ? &mr_type_date : are_times ? &mr_type_timestamp : &mr_type_string;
}

static int by_name(const void *a, const void *b)
{
    const member *first = a, *second = b;
    int order = strcasecmp(first->json->name.data, second->json->name.data);
    return order ? order : MR_ORDER(first->number, second->number);
}

static int by_first_appearance(const void *a, const void *b)
{
    return MR_ORDER(((const named_values *)a)->first_number, ((const named_values *)b)->first_number);
}

/* Names that differ only in letter case are one, as they are to a table. */
static uint32_t group_by_name(mr_json_list objects, mr_arena *arena, named_values **out)
{
    mr_buf all = { 0 };
    uint32_t count = 0, group_count = 0;
    for (uint32_t i = 0; i < objects.count; i++)
        for (size_t own = 0; objects.items[i]->kind == MR_JSON_OBJECT && own < objects.items[i]->count; own++)
            mr_buf_append(&all, &(member){ &objects.items[i]->items[own], i, count++ }, sizeof(member));
    member *members = (member *)mr_buf_string(&all);
    named_values *groups = NULL;
    qsort(members, count, sizeof *members, by_name);
    for (uint32_t i = 0; i < count; i++) {
        if (!i || strcasecmp(members[i].json->name.data, members[i - 1].json->name.data) != 0)
            MR_ARENA_PUSH(arena, groups, group_count, (named_values){ .first_number = members[i].number });
        else
            groups[group_count - 1].is_repeated |= members[i].owner == members[i - 1].owner;
        mr_json_list_add(&groups[group_count - 1].values, members[i].json, arena);
    }
    mr_buf_free(&all);
    if (groups)
        qsort(groups, group_count, sizeof *groups, by_first_appearance);
    *out = groups;
    return group_count;
}

bool mr_can_be_column_name(mr_bytes name)
{
    mr_buf printable = { 0 };
    mr_append_printable(&printable, name, "");
    bool can = name.size && printable.size == name.size && !strstr(name.data, "${");
    mr_buf_free(&printable);
    return can;
}

static const mr_type *struct_of(const mr_column_inference *self, place at, const named_values *groups, uint32_t count)
{
    mr_arena *arena = self->table->arena;
    mr_field *fields = NULL;
    uint32_t field_count = 0;
    for (const named_values *group = groups; group != groups + MR_MIN(count, (uint32_t)COLUMNS_MAX); group++) {
        mr_bytes name = group->values.items[0]->name;
        place inside = { mr_arena_format(arena, "%s%s%s", at.path, at.depth ? "." : "",
                                         mr_quoted_name(arena, name.data)),
                         name.data, mr_connect_field(at.schema, name.data), at.depth + 1 };
        bool is_hidden = !at.depth && !strcasecmp(name.data, "_metadata") && !strcmp(self->table->connector, "kafka");
        if (is_hidden || !mr_can_be_column_name(name)) {
            mr_ddl_remark(self->table, "The field %s is left out: no column can have its name.", inside.path);
            continue;
        }
        if (group->is_repeated)
            mr_ddl_remark(self->table, "Some records have %s twice, in some letter case. One is read.", inside.path);
        const mr_type *type = type_of(self, inside, group->values);
        MR_ARENA_PUSH(arena, fields, field_count, (mr_field){ name.data, type });
    }
    if (count > COLUMNS_MAX)
        mr_ddl_remark(self->table, "Only the first %d of %" PRIu32 " fields have columns.", COLUMNS_MAX, count);
    return mr_type_struct(arena, fields, field_count);
}

static mr_json_list items_of(mr_json_list values, mr_arena *arena)
{
    mr_json_list items = { 0 };
    for (uint32_t i = 0; i < values.count; i++)
        for (size_t own = 0; own < values.items[i]->count; own++)
            mr_json_list_add(&items, &values.items[i]->items[own], arena);
    return items;
}

/* An object is a map if its names are data, or cannot all be those of a struct's fields. */
static const mr_type *type_of_objects(const mr_column_inference *self, place at, mr_json_list objects)
{
    mr_arena *arena = self->table->arena;
    named_values *groups;
    uint32_t count = group_by_name(objects, arena, &groups), rare = 0;
    bool is_map = count == 0 || count > COLUMNS_MAX || member_is(at.schema, "type", "map");
    for (uint32_t i = 0; i < count; i++) {
        rare += (uint64_t)groups[i].values.count * 10 <= objects.count;
        is_map |= groups[i].is_repeated || !mr_can_be_column_name(groups[i].values.items[0]->name);
    }
    if (!is_map && (count <= MAP_NAMES_MIN || rare * 10 < count * 9))
        return struct_of(self, at, groups, count);
    place inside = { mr_arena_format(arena, "%s[…]", at.path), "", mr_json_member(at.schema, "values"), at.depth + 1 };
    return mr_type_map(arena, &mr_type_string, type_of(self, inside, items_of(objects, arena)));
}

static const mr_json *first_word(mr_json_list values)
{
    for (uint32_t i = 0; i < values.count; i++)
        if (values.items[i]->kind == MR_JSON_STRING && !mr_json_non_numeric(values.items[i]->text, &(double){ 0 }))
            return values.items[i];
    return NULL;
}

/* A mix of numbers and strings may be times in two formats, or numbers with NaN and the infinities. */
static const mr_type *type_of_numbers_and_strings(const mr_column_inference *self, place at, mr_json_list values)
{
    const mr_json *word = first_word(values);
    if (!word)
        return type_of_numbers(values, self->table->arena);
    if (type_of_strings(self, at, values) != &mr_type_string && takes_as_times(self, at, values))
        return &mr_type_timestamp;
    mr_ddl_remark(self->table, "%s holds numbers, but also text such as \"%.40s\".", at.path, word->text.data);
    return &mr_type_string;
}

#define KIND(name) (1U << MR_JSON_##name)

static const mr_type *type_of(const mr_column_inference *self, place at, mr_json_list all)
{
    mr_arena *arena = self->table->arena;
    mr_json_list values = { 0 };
    unsigned kinds = 0;
    for (uint32_t i = 0; i < all.count; i++) {
        if (all.items[i]->kind == MR_JSON_NULL)
            continue;
        kinds |= 1U << all.items[i]->kind;
        mr_json_list_add(&values, all.items[i], arena);
    }
    const mr_type *type = type_in_schema(at.schema, kinds, arena);
    if (type)
        return type;
    if (!kinds) {
        mr_ddl_remark(self->table, "%s has no value in the sample, so its type is unknown. STRING reads any.", at.path);
        return &mr_type_string;
    }
    if (kinds == KIND(BOOLEAN))
        return &mr_type_boolean;
    if (kinds == KIND(NUMBER))
        return takes_as_times(self, at, values) ? &mr_type_timestamp : type_of_numbers(values, arena);
    if (kinds == KIND(STRING))
        return type_of_strings(self, at, values);
    if (kinds == (KIND(NUMBER) | KIND(STRING)))
        return type_of_numbers_and_strings(self, at, values);
    if (kinds == KIND(OBJECT) && at.depth < DEPTH_MAX)
        return type_of_objects(self, at, values);
    if (kinds == KIND(ARRAY) && at.depth < DEPTH_MAX) {
        place inside = { mr_arena_format(arena, "%s[…]", at.path), at.name, mr_json_member(at.schema, "items"),
                         at.depth + 1 };
        return mr_type_array(arena, type_of(self, inside, items_of(values, arena)));
    }
    if (kinds & (kinds - 1))
        mr_ddl_remark(self->table, "%s holds values of several types.", at.path);
    return kinds >= KIND(ARRAY) ? &mr_type_variant : &mr_type_string;
}

const mr_type *mr_infer_type(const mr_column_inference *inference, const char *name, mr_json_list values)
{
    return type_of(inference, (place){ mr_quoted_name(inference->table->arena, name), name, inference->schema, 1 },
                   values);
}

void mr_infer_columns(const mr_column_inference *inference, mr_json_list objects)
{
    named_values *groups;
    uint32_t count = group_by_name(objects, inference->table->arena, &groups);
    const mr_type *row = struct_of(inference, (place){ "", "", inference->schema }, groups, count);
    mr_ddl_add_columns(inference->table, row, row->field_count);
}
