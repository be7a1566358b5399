/* Spark's types for a Protobuf message. */
#include "expr/protobuf/protobuf.h"

typedef struct {
    mr_arena *arena;
    const mr_schema_options *options;
    const mr_proto_type *open[MR_TYPE_DEPTH_MAX / 2]; /* The messages that hold the one in hand. */
    size_t depth, count;
    mr_error *err;
} typer;

static bool type_of_field(typer *t, const mr_proto_field *field, const mr_type **out);

static bool type_of_fields(typer *t, const mr_proto_type *message, const mr_type **out)
{
    if (t->depth == MR_COUNT(t->open))
        return MR_PROTO_REFUSE(t->err, "has over %zu levels", t->depth);
    mr_field *columns = MR_ARENA_ARRAY(t->arena, mr_field, message->count + 1);
    uint32_t count = 0;
    t->open[t->depth++] = message;
    for (size_t i = 0; i < message->count; i++) {
        columns[count].name = message->fields[i].name;
        if (!type_of_field(t, &message->fields[i], &columns[count].type))
            return false;
        count += columns[count].type != NULL;
    }
    t->depth--;
    if (!count && t->options->retain_empty)
        columns[count++] = (mr_field){ MR_PROTO_DUMMY_FIELD, &mr_type_string };
    if (message->role == MR_PROTO_MAP_ENTRY && t->depth)
        *out = count == 2 ? mr_type_map(t->arena, columns[0].type, columns[1].type) : NULL;
    else
        *out = count || !t->depth ? mr_type_struct(t->arena, columns, count) : NULL;
    return true;
}

static bool type_of_message(typer *t, const mr_proto_type *message, const mr_type **out)
{
    if (message->role == MR_PROTO_TIMESTAMP || message->role == MR_PROTO_DURATION) {
        *out = message->role == MR_PROTO_TIMESTAMP ? &mr_type_timestamp : &mr_type_day_time;
        return true;
    }
    /* Spark unwraps Int32Value and its like, but not google.type.Decimal. */
    if (message->role == MR_PROTO_WRAPPER && t->options->unwrap_wrappers && message->count == 1 &&
        !message->fields->type && strcmp(message->short_name, "Decimal") != 0)
        return type_of_field(t, message->fields, out);
    int64_t holders = 0;
    for (size_t i = 0; i < t->depth; i++)
        holders += t->open[i] == message;
    if (holders && !t->options->recursion_max) {
        MR_PROTO_REFUSE(t->err, "has a message that holds itself, \"%s\"", message->name + 1);
        return mr_error_hint(t->err, "Set the option 'recursive.fields.max.depth', from 1 to 10, or declare the "
                                     "table's columns.");
    }
    return (holders && holders >= t->options->recursion_max) || type_of_fields(t, message, out);
}

/* Gives no type for a field that is dropped: an empty message, or one past the limit on recursion. */
static bool type_of_field(typer *t, const mr_proto_field *field, const mr_type **out)
{
    *out = NULL;
    if (++t->count > MR_SCHEMA_FIELDS_MAX)
        return MR_PROTO_REFUSE(t->err, "has over %d fields", MR_SCHEMA_FIELDS_MAX);
    if (field->flaw)
        return MR_PROTO_REFUSE(t->err, "%s", field->flaw);
    if (field->kind != MR_PROTO_MESSAGE)
        *out = mr_proto_scalar_type(field->kind, t->options);
    else if (!type_of_message(t, field->type, out))
        return false;
    if (*out && field->repeated && (*out)->kind != MR_MAP)
        *out = mr_type_array(t->arena, *out);
    return true;
}

const mr_type *mr_proto_sql_type(const mr_schema *schema, mr_arena *arena, mr_error *err)
{
    const mr_type *type = NULL;
    return type_of_fields(&(typer){ arena, &schema->options, .err = err }, mr_proto_root(schema), &type) ? type : NULL;
}
