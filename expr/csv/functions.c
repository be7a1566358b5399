/* expr/csv/functions.c: from_csv and to_csv. */
#include "expr/csv/csv.h"
#include "expr/eval.h"
#include "expr/json/arguments.h"

typedef struct {
    mr_csv_options options;
    uint32_t corrupt_index; /* The field that gets bad text, or one past the last. */
} csv_reader;

static bool fn_from_csv(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const csv_reader *reader = expr->data;
    const mr_type *type = expr->type;
    mr_bytes text = args[0].bytes;
    mr_csv_fields fields = { 0 };
    if (text.size && (!reader->options.comment || text.data[0] != reader->options.comment))
        mr_csv_split(&reader->options, text, eval->arena, &fields);
    mr_value *row = mr_values_alloc(eval->arena, type->field_count);
    size_t place = 0;
    bool good = true;
    for (uint32_t i = 0; i < type->field_count; i++) {
        row[i] = MR_NULL;
        if (i != reader->corrupt_index && place++ < fields.count)
            good &= mr_csv_read_value(&reader->options, type->fields[i].type, fields.items[place - 1], eval->arena,
                                      &row[i]);
    }
    good &= place == fields.count;
    if (!good && reader->options.values.fail_fast)
        return mr_eval_fail(eval, expr, MR_MALFORMED_RECORD, "the CSV does not fit %s", mr_type_sql(eval->arena, type));
    if (!good && reader->corrupt_index < type->field_count)
        row[reader->corrupt_index] = args[0];
    return mr_give(out, MR_LIST(row, type->field_count));
}

static bool bind_from_csv(mr_binder *binder, mr_expr *call)
{
    mr_option_source source;
    csv_reader *reader = MR_ARENA_NEW(binder->arena, csv_reader);
    const mr_type *type = call->type = mr_bind_schema_argument(binder, call, 1);
    if (!type || !mr_bind_options_argument(binder, call, 2, true, &source) || !mr_bind_text_argument(binder, call, 0))
        return false;
    if (type->kind != MR_STRUCT)
        return mr_bind_fail(binder, call->args[1]->where, "INVALID_SCHEMA.NON_STRUCT_TYPE",
                            "the schema of \"from_csv\" must be a list of fields, such as 'a INT, b STRING'");
    if (!mr_csv_options_read(&source, &reader->options, binder->error) ||
        !mr_bind_parse_mode(binder, call, &source, &reader->options.values))
        return false;
    reader->corrupt_index = type->field_count;
    for (uint32_t i = 0; i < type->field_count; i++) {
        if (type->fields[i].type->kind >= MR_VARIANT)
            return mr_bind_fail(binder, call->args[1]->where, "UNSUPPORTED_DATATYPE", "cannot read %s from CSV",
                                mr_type_sql(binder->arena, type->fields[i].type));
        if (strcmp(type->fields[i].name, reader->options.values.corrupt_column) == 0)
            reader->corrupt_index = i;
    }
    call->data = reader;
    return true;
}

static bool fn_to_csv(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_buf text = { .arena = eval->arena };
    mr_csv_write_row(expr->data, expr->args[0]->type, args[0].list.items, eval->arena, &text);
    return mr_eval_admit(eval, expr, text.size, 0) && mr_give(out, text.size ? MR_TEXT(mr_buf_bytes(&text)) : MR_NULL);
}

static bool bind_to_csv(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    mr_option_source source;
    mr_csv_options *options = MR_ARENA_NEW(binder->arena, mr_csv_options);
    if ((type->kind != MR_STRUCT && type->kind != MR_VOID) || mr_type_holds(type, MR_VARIANT)) {
        mr_bind_wrong_type(binder, call, 0, "a struct that holds no variant");
        binder->error->code = "DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE";
        return false;
    }
    call->data = options;
    return mr_bind_options_argument(binder, call, 1, false, &source) &&
           mr_csv_options_read(&source, options, binder->error);
}

static const mr_function functions[] = {
    { .name = "from_csv",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY),
      .optional = 1,
      .call = fn_from_csv,
      .bind = bind_from_csv,
      .usage = "from_csv(csv, schema[, options])",
      .summary = "Reads one CSV record as a struct. What does not fit becomes null.",
      .example = { "from_csv('7,\"a,b\"', 'id INT, name STRING')", "{7, a,b}" } },
    { .name = "to_csv",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .optional = 1,
      .result = &mr_type_string,
      .call = fn_to_csv,
      .bind = bind_to_csv,
      .usage = "to_csv(struct[, options])",
      .summary = "Writes a struct as one CSV record.",
      .example = { "to_csv(named_struct('id', 7, 'name', 'a,b'))", "7,\"a,b\"" } },
};

const mr_function_family mr_csv_functions = { "CSV", functions, MR_COUNT(functions) };
