/* expr/xml/xpath.c: XPath 1.0 over XML text. As in Spark, names match whatever their namespace. */
#include <math.h>

#include "expr/convert.h"
#include "expr/eval.h"
#include "expr/node.h"
#include "expr/numbers/real.h"
#include "expr/xml/library.h"

enum { PATH_BYTES_MAX = 2000, STEPS_MAX = 20 * 1000 * 1000 };

static void forget_namespaces(xmlNode *node)
{
    for (; node; node = node->next) {
        if (node->type != XML_ELEMENT_NODE)
            continue;
        node->ns = NULL;
        for (xmlAttr *attribute = node->properties; attribute; attribute = attribute->next)
            attribute->ns = NULL;
        forget_namespaces(node->children);
    }
}

static mr_value keep(mr_arena *arena, mr_bytes text)
{
    return MR_TEXT((mr_bytes){ mr_arena_string(arena, text), text.size });
}

static mr_value as_string(mr_arena *arena, xmlXPathObject *found)
{
    xmlChar *text = mr_xml.xmlXPathCastToString(found);
    mr_value kept = keep(arena, mr_xml_bytes(text));
    mr_xml.release(text);
    return kept;
}

/* The library's own conversion is not correctly rounded. */
static double as_number(mr_arena *arena, xmlXPathObject *found)
{
    if (found->type == XPATH_NUMBER || found->type == XPATH_BOOLEAN)
        return found->type == XPATH_NUMBER ? found->floatval : found->boolval;
    mr_bytes text = mr_trim_blanks(as_string(arena, found).bytes);
    double number;
    bool is_plain = text.size && strspn(text.data, "-.0123456789") == text.size;
    return is_plain && mr_real_parse(text.data, text.size, false, &number) ? number : NAN;
}

/* An element has no value of its own. */
static mr_value node_value(mr_arena *arena, const xmlNode *node)
{
    if (node->type == XML_ATTRIBUTE_NODE)
        return keep(arena, mr_xml_attribute_value((const xmlAttr *)node));
    bool has_text = node->type == XML_TEXT_NODE || node->type == XML_COMMENT_NODE || node->type == XML_PI_NODE;
    return has_text ? keep(arena, mr_xml_bytes(node->content)) : MR_NULL;
}

static bool give_nodes(const mr_expr *expr, mr_eval *eval, const xmlXPathObject *found, mr_value *out)
{
    if (found->type != XPATH_NODESET) {
        mr_eval_fail(eval, expr, NULL, "the path of \"xpath\" must select nodes");
        return mr_error_hint(eval->error, "Use xpath_string, xpath_double or xpath_boolean for a single value.");
    }
    size_t count = found->nodesetval ? (size_t)found->nodesetval->nodeNr : 0;
    if (!mr_eval_admit(eval, expr, 0, count))
        return false;
    mr_value *items = mr_values_alloc(eval->arena, count);
    for (size_t i = 0; i < count; i++)
        items[i] = node_value(eval->arena, found->nodesetval->nodeTab[i]);
    return mr_give(out, MR_LIST(items, count));
}

static bool give_found(const mr_expr *expr, mr_eval *eval, xmlXPathObject *found, mr_value *out)
{
    mr_kind kind = expr->type->kind;
    if (kind == MR_ARRAY)
        return give_nodes(expr, eval, found, out);
    if (kind == MR_STRING)
        return mr_give(out, as_string(eval->arena, found));
    if (kind == MR_BOOLEAN)
        return mr_give(out, MR_INTEGER(mr_xml.xmlXPathCastToBoolean(found) != 0));
    double number = as_number(eval->arena, found);
    if (mr_type_is_real(expr->type))
        return mr_give(out, MR_REAL(kind == MR_FLOAT ? (float)number : number));
    int64_t whole = mr_real_to_bigint(number);
    if (kind != MR_BIGINT)
        whole = mr_type_wrap(expr->type, MR_MAX(MR_MIN(whole, INT32_MAX), INT32_MIN));
    return mr_give(out, MR_INTEGER(whole));
}

static bool evaluate(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (!args[0].bytes.size || !expr->data)
        return mr_give(out, MR_NULL);
    if (!mr_eval_admit(eval, expr, args[0].bytes.size, 0))
        return false;
    xmlDoc *document = mr_xml_parse(args[0].bytes);
    if (!document)
        return mr_eval_fail(eval, expr, NULL, "%s is malformed XML, or " MR_XML_REFUSED,
                            mr_eval_quote(eval, &mr_type_string, &args[0]));
    forget_namespaces(document->children);
    xmlXPathContext *context = mr_xml.xmlXPathNewContext(document);
    context->node = (xmlNode *)document;
    context->opLimit = STEPS_MAX;
    xmlXPathObject *found = mr_xml.xmlXPathCompiledEval((xmlXPathCompExpr *)expr->data, context);
    bool given = found && give_found(expr, eval, found, out);
    if (!found) {
        mr_eval_fail(eval, expr, NULL, "cannot evaluate the path %s", mr_eval_quote(eval, &mr_type_string, &args[1]));
        mr_error_cause(eval->error,
                       "It has a namespace prefix, a variable or a wrong call, or it takes too many steps.");
    }
    mr_xml.xmlXPathFreeObject(found);
    mr_xml.xmlXPathFreeContext(context);
    mr_xml.xmlFreeDoc(document);
    return given;
}

static void free_path(void *path)
{
    mr_xml.xmlXPathFreeCompExpr(path);
}

static bool bind_path(mr_binder *binder, mr_expr *call)
{
    const mr_expr *text = call->args[1];
    if (!mr_node_need_constant(binder, call, 1) || !mr_xml_load(binder, call))
        return false;
    if (text->constant.null || !text->constant.bytes.size)
        return true;
    if (text->constant.bytes.size > PATH_BYTES_MAX)
        return mr_bind_fail(binder, text->where, MR_LIMIT_EXCEEDED, "a path cannot be longer than %d bytes",
                            PATH_BYTES_MAX);
    xmlXPathCompExpr *path = mr_xml.xmlXPathCompile((xmlChar *)mr_arena_string(binder->arena, text->constant.bytes));
    if (!path)
        return mr_bind_fail(binder, text->where, NULL, "this is not a path of XPath 1.0");
    mr_arena_defer(binder->arena, free_path, path);
    call->data = path;
    return true;
}

static const mr_type array_of_strings = { .kind = MR_ARRAY, .element = &mr_type_string };

// clang-format off
#define XPATH(function, type, meaning, path, answer)                                                                   \
    .name = (function), .params = MR_PARAMS(MR_P_STRING, MR_P_STRING), .result = &(type), .call = evaluate,            \
    .bind = bind_path, .usage = function "(xml, path)", .summary = (meaning),                                          \
    .example = { function "('<a><b>1</b><b>2</b></a>', '" path "')", answer }

static const mr_function functions[] = {
    { XPATH("xpath", array_of_strings, "The texts and attributes that a path selects.", "a/b/text()", "[1, 2]") },
    { XPATH("xpath_string", mr_type_string, "The text of the first node that a path selects.", "a/b", "1") },
    { XPATH("xpath_boolean", mr_type_boolean, "Whether a path is true, or selects anything.", "a/c", "false") },
    { XPATH("xpath_double", mr_type_double, "The number that a path gives, or NaN.", "sum(a/b)", "3.0"),
      .aliases = MR_ALIASES("xpath_number") },
    { XPATH("xpath_float", mr_type_float, "The same as a FLOAT.", "a/b[2]", "2.0") },
    { XPATH("xpath_long", mr_type_bigint, "The same as a BIGINT, or 0.", "a/b[2]", "2") },
    { XPATH("xpath_int", mr_type_int, "The same as an INT, or 0.", "count(a/b)", "2") },
    { XPATH("xpath_short", mr_type_smallint, "The same as a SMALLINT, or 0.", "a/c", "0") },
};
// clang-format on

const mr_function_family mr_xpath_functions = { "XML", functions, MR_COUNT(functions) };
