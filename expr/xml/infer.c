/* expr/xml/infer.c: schema_of_xml. */
#include <ctype.h>

#include "expr/convert.h"
#include "expr/text/utf8.h"
#include "expr/types/inference.h"
#include "expr/xml/xml.h"

static const mr_type *type_of_text(const mr_xml_options *options, mr_bytes text)
{
    mr_value value;
    if (!text.size || (options->null_value && mr_bytes_equal(text, mr_bytes_of(options->null_value))))
        return &mr_type_void;
    if (mr_value_parse(text, &mr_type_bigint, NULL, &value))
        return &mr_type_bigint;
    if (!isalpha((unsigned char)text.data[text.size - 1]) && mr_value_parse(text, &mr_type_double, NULL, &value))
        return &mr_type_double;
    return mr_bytes_among(text, "true|false") ? &mr_type_boolean
                                              : mr_infer_time(&options->values, text, options->prefers_date);
}

static const mr_type *type_of_element(const mr_inference *inference, const xmlNode *element, bool is_root)
{
    const mr_xml_options *options = inference->call->data;
    mr_xml_parts parts = mr_xml_parts_of(options, element, inference->eval->arena);
    if (!is_root && !parts.has_elements && !parts.has_attributes)
        return parts.count ? type_of_text(options, parts.items[0].text) : &mr_type_void;
    mr_field *fields = MR_ARENA_ARRAY(inference->eval->arena, mr_field, parts.count);
    for (size_t i = 0; i < parts.count; i++) {
        const mr_xml_part *part = &parts.items[i];
        fields[i] = (mr_field){ part->name, part->element ? type_of_element(inference, part->element, false)
                                                          : type_of_text(options, part->text) };
        if (!fields[i].type)
            return NULL;
    }
    return mr_infer_struct(inference, fields, (uint32_t)parts.count);
}

bool mr_xml_infer(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    static const mr_type no_fields = { .kind = MR_STRUCT };
    xmlDoc *document = mr_xml_parse(args[0].bytes);
    if (!document)
        return mr_eval_fail(eval, expr, MR_MALFORMED_RECORD, "the sample is malformed XML, or " MR_XML_REFUSED);
    mr_inference inference = { expr, eval, &mr_type_string, .repeats = true };
    const mr_type *type = type_of_element(&inference, mr_xml_root(document), true);
    mr_xml.xmlFreeDoc(document);
    const mr_type *settled = type ? mr_infer_settle(eval->arena, type, false) : NULL;
    return type && mr_infer_give(&inference, settled ? settled : &no_fields, out);
}
