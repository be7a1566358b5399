/* expr/xml/read.c: from_xml. As in Spark, reading stops at the first value that does not fit, and the root's fields
 * that were read by then are kept. */
#include <search.h>

#include "expr/convert.h"
#include "expr/eval.h"
#include "expr/text/utf8.h"
#include "expr/xml/xml.h"

typedef struct {
    const mr_xml_options *options;
    mr_arena *arena;
} reader;

static bool read_part(const reader *r, const mr_type *type, const mr_xml_part *part, mr_value *out);

static bool read_text(const reader *r, const mr_type *type, mr_bytes text, mr_value *out)
{
    const char *null_value = r->options->null_value;
    *out = MR_NULL;
    if ((null_value && mr_bytes_equal(text, mr_bytes_of(null_value))) ||
        (type->kind != MR_STRING && !mr_trim_blanks(text).size))
        return true;
    if (type->kind == MR_BOOLEAN && !mr_bytes_among(text, "true|false|1|0"))
        return false;
    if (type->kind == MR_DECIMAL)
        return mr_scalar_read_grouped(type, text, r->arena, out);
    if (type->kind >= MR_DATE && type->kind <= MR_CALENDAR)
        return mr_scalar_read_time(&r->options->values, type, text, out);
    return mr_value_parse(text, type, NULL, out);
}

static void write_children(const xmlNode *element, mr_buf *out)
{
    for (const xmlNode *node = element->children; node; node = node->next) {
        if (node->type == XML_TEXT_NODE)
            mr_xml_escape(out, mr_xml_bytes(node->content), false);
        if (node->type != XML_ELEMENT_NODE)
            continue;
        const char *name = mr_xml_name(node->ns, node->name, out->arena);
        mr_buf_printf(out, "<%s", name);
        for (const xmlAttr *at = node->properties; at; at = at->next) {
            mr_buf_printf(out, " %s=\"", mr_xml_name(at->ns, at->name, out->arena));
            mr_xml_escape(out, mr_xml_attribute_value(at), true);
            mr_buf_byte(out, '"');
        }
        mr_buf_byte(out, '>');
        write_children(node, out);
        mr_buf_printf(out, "</%s>", name);
    }
}

/* A part whose type is an array is one more of its elements. */
static bool read_into(const reader *r, const mr_type *type, const mr_xml_part *part, mr_value *slot)
{
    mr_value value;
    if (!read_part(r, type->kind == MR_ARRAY ? type->element : type, part, &value))
        return false;
    if (type->kind != MR_ARRAY)
        return mr_give(slot, value);
    mr_value *items = slot->null ? NULL : (mr_value *)slot->list.items;
    size_t count = slot->null ? 0 : slot->list.count;
    MR_ARENA_PUSH(r->arena, items, count, value);
    return count <= MR_VALUE_ITEMS_MAX && mr_give(slot, MR_LIST(items, count));
}

static mr_value *null_fields(const reader *r, const mr_type *type)
{
    mr_value *fields = mr_values_alloc(r->arena, type->field_count);
    for (uint32_t i = 0; i < type->field_count; i++)
        fields[i] = MR_NULL;
    return fields;
}

static bool read_fields(const reader *r, const mr_type *type, mr_xml_parts parts, mr_value *fields)
{
    for (size_t i = 0; i < parts.count; i++) {
        int index = mr_type_field_index(type, parts.items[i].name);
        if (index >= 0 && !read_into(r, type->fields[index].type, &parts.items[i], &fields[index]))
            return false;
    }
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const mr_value *)a)->bytes.data, ((const mr_value *)b)->bytes.data);
}

static bool read_map(const reader *r, const mr_type *type, mr_xml_parts parts, mr_value *out)
{
    mr_value *entries = mr_values_alloc(r->arena, 2 * parts.count);
    void *by_name = NULL;
    size_t count = 0;
    bool fits = parts.count <= MR_VALUE_ITEMS_MAX;
    for (size_t i = 0; fits && i < parts.count; i++) {
        mr_value *fresh = &entries[2 * count];
        fresh[0] = MR_TEXT(mr_bytes_of(parts.items[i].name));
        fresh[1] = MR_NULL;
        mr_value *entry = *(mr_value **)tsearch(fresh, &by_name, compare_names);
        count += entry == fresh;
        fits = read_into(r, type->element, &parts.items[i], &entry[1]);
    }
    mr_tree_free_nodes(by_name);
    return fits && mr_give(out, count ? MR_LIST(entries, count) : MR_NULL);
}

static bool read_part(const reader *r, const mr_type *type, const mr_xml_part *part, mr_value *out)
{
    if (!part->element)
        return read_text(r, type, part->text, out);
    mr_xml_parts parts = mr_xml_parts_of(r->options, part->element, r->arena);
    if (type->kind == MR_MAP)
        return read_map(r, type, parts, out);
    if (type->kind == MR_STRUCT) {
        mr_value *fields = null_fields(r, type);
        return read_fields(r, type, parts, fields) && mr_give(out, MR_LIST(fields, type->field_count));
    }
    if (type->kind == MR_ARRAY) { /* Inside another array, whose element this is. */
        *out = MR_LIST(NULL, 0);
        for (size_t i = 0; i < parts.count; i++)
            if (parts.items[i].element && !read_into(r, type, &parts.items[i], out))
                return false;
        return true;
    }
    if (parts.has_elements) {
        mr_buf markup = { .arena = r->arena };
        write_children(part->element, &markup);
        mr_bytes text = mr_buf_bytes(&markup);
        return type->kind == MR_STRING && read_text(r, type, r->options->trims ? mr_trim_blanks(text) : text, out);
    }
    const mr_xml_part *last = parts.count ? &parts.items[parts.count - 1] : NULL;
    return read_text(r, type, last && last->name == r->options->value_tag ? last->text : MR_BYTES(""), out);
}

bool mr_xml_read(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (!mr_eval_admit(eval, expr, args[0].bytes.size, 0))
        return false;
    reader r = { expr->data, eval->arena };
    const mr_type *type = expr->type;
    mr_value *fields = null_fields(&r, type);
    xmlDoc *document = mr_xml_parse(args[0].bytes);
    bool parsed = document != NULL;
    bool fits = parsed && read_fields(&r, type, mr_xml_parts_of(r.options, mr_xml_root(document), r.arena), fields);
    mr_xml.xmlFreeDoc(document);
    if (!fits && r.options->values.fail_fast)
        return parsed ? mr_eval_fail(eval, expr, MR_MALFORMED_RECORD, "the XML does not fit %s",
                                     mr_type_sql(r.arena, type))
                      : mr_eval_fail(eval, expr, MR_MALFORMED_RECORD, "the XML is malformed, or " MR_XML_REFUSED);
    for (uint32_t i = 0; i < type->field_count; i++)
        if (strcmp(type->fields[i].name, r.options->values.corrupt_column) == 0)
            fields[i] = fits ? MR_NULL : args[0];
    return mr_give(out, MR_LIST(fields, type->field_count));
}
