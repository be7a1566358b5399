/* expr/xml/functions.c: binds from_xml, to_xml and schema_of_xml, with Spark's options. */
#include "expr/json/arguments.h"
#include "expr/types/inference.h"
#include "expr/xml/xml.h"

static const char *text_option(const mr_option_source *source, const char *name, const char *otherwise)
{
    mr_span where;
    const char *text = source->get(source->owner, name, &where);
    return text ? text : otherwise;
}

static bool bind_options(mr_binder *binder, mr_expr *call, uint32_t index, bool reading)
{
    mr_option_source source;
    if (!mr_xml_load(binder, call) || !mr_bind_options_argument(binder, call, index, reading, &source))
        return false;
    mr_xml_options *options = MR_ARENA_NEW(binder->arena, mr_xml_options);
    *options = (mr_xml_options){ .attribute_prefix = text_option(&source, "attributePrefix", "_"),
                                 .value_tag = text_option(&source, "valueTag", "_VALUE"),
                                 .row_tag = text_option(&source, "rowTag", "ROW"),
                                 .item_tag = text_option(&source, "arrayElementName", "item"),
                                 .indent = text_option(&source, "indent", "    "),
                                 .null_value = text_option(&source, "nullValue", NULL),
                                 .trims = true,
                                 .prefers_date = true };
    call->data = options;
    mr_error *err = binder->error;
    return mr_option_source_flag(&source, "excludeAttribute", &options->excludes_attributes, err) &&
           mr_option_source_flag(&source, "ignoreSurroundingSpaces", &options->trims, err) &&
           mr_option_source_flag(&source, "ignoreNamespace", &options->ignores_namespaces, err) &&
           mr_option_source_flag(&source, "preferDate", &options->prefers_date, err) &&
           mr_scalar_options_read(&source, &options->values, err) &&
           (!reading || mr_bind_parse_mode(binder, call, &source, &options->values));
}

static bool fits_xml(const mr_type *type)
{
    for (uint32_t i = 0; i < type->field_count; i++)
        if (!fits_xml(type->fields[i].type))
            return false;
    if (type->element)
        return (!type->key || type->key->kind == MR_STRING) && fits_xml(type->element);
    return type->kind != MR_BINARY && type->kind != MR_VARIANT;
}

static bool check_type(mr_binder *binder, const mr_expr *call, const mr_type *type)
{
    return fits_xml(type) ||
           mr_bind_fail(binder, call->where, "UNSUPPORTED_DATATYPE",
                        "\"%s\" does not support BINARY, VARIANT, or a map whose keys are not strings",
                        call->function->name);
}

static bool bind_from_xml(mr_binder *binder, mr_expr *call)
{
    if (!(call->type = mr_bind_schema_argument(binder, call, 1)) || !check_type(binder, call, call->type))
        return false;
    if (call->type->kind != MR_STRUCT)
        return mr_bind_fail(binder, call->args[1]->where, "DATATYPE_MISMATCH.INVALID_XML_SCHEMA",
                            "the schema of \"from_xml\" must be a list of fields, such as 'a INT, b STRING'");
    return bind_options(binder, call, 2, true) && mr_bind_text_argument(binder, call, 0);
}

static bool bind_to_xml(mr_binder *binder, mr_expr *call)
{
    return check_type(binder, call, call->args[0]->type) && bind_options(binder, call, 1, false);
}

static bool bind_schema_of_xml(mr_binder *binder, mr_expr *call)
{
    return mr_bind_sample(binder, call) && bind_options(binder, call, 1, true);
}

// clang-format off
static const mr_function functions[] = {
    { .name = "from_xml", .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY), .optional = 1, .call = mr_xml_read,
      .bind = bind_from_xml, .usage = "from_xml(xml, schema[, options])",
      .summary = "Reads an element as a struct. An attribute is the field `_name`, and the text is `_VALUE`.",
      .example = { "from_xml('<p id=\"7\"><a>1</a><a>2</a></p>', '_id INT, a ARRAY<INT>')", "{7, [1, 2]}" } },
    { .name = "to_xml", .params = MR_PARAMS(MR_P_STRUCT, MR_P_ANY), .optional = 1, .result = &mr_type_string,
      .call = mr_xml_write, .bind = bind_to_xml, .usage = "to_xml(struct[, options])",
      .summary = "Writes a struct as an element, leaving out null fields.",
      .example = { "to_xml(named_struct('_id', 7), map('rowTag', 'p'))", "<p id=\"7\"/>" } },
    { .name = "schema_of_xml", .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .optional = 1, .result = &mr_type_string,
      .call = mr_xml_infer, .bind = bind_schema_of_xml, .usage = "schema_of_xml(xml[, options])",
      .summary = "The type of a constant sample, to give to `from_xml`.",
      .example = { "schema_of_xml('<p><a>1</a><a>2</a></p>')", "STRUCT<a: ARRAY<BIGINT>>" } },
};
// clang-format on

const mr_function_family mr_xml_functions = { "XML", functions, MR_COUNT(functions) };
