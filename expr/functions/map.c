/* expr/functions/map.c: building maps and structs, and taking maps apart. A map keeps its entries in their order. */
#include "expr/functions/collection.h"

static bool eval_map(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    /* The items are new, so they may still be changed. */
    return mr_eval_list(expr, eval, out) &&
           mr_give_map(expr, eval, (mr_value *)out->list.items, out->list.count / 2, out);
}

static const mr_type *unify_alternate(mr_binder *binder, mr_expr *call, size_t first)
{
    uint32_t count = call->arg_count / 2;
    mr_expr **picked = MR_ARENA_ARRAY(binder->arena, mr_expr *, count);
    for (size_t i = 0; i < count; i++)
        picked[i] = call->args[2 * i + first];
    const mr_type *type = mr_bind_unify(binder, picked, count, call->where);
    for (size_t i = 0; type && i < count; i++)
        call->args[2 * i + first] = picked[i];
    if (!type)
        binder->error->code =
            first ? "DATATYPE_MISMATCH.CREATE_MAP_VALUE_DIFF_TYPES" : "DATATYPE_MISMATCH.CREATE_MAP_KEY_DIFF_TYPES";
    return type;
}

static bool bind_map(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count % 2)
        return mr_node_wrong_count(binder, call, "an even number of");
    const mr_type *key = unify_alternate(binder, call, 0), *value = key ? unify_alternate(binder, call, 1) : NULL;
    return value && mr_bind_map_result(binder, call, key, value);
}

static bool give_alternate(mr_eval *eval, const mr_value *map, size_t first, mr_value *out)
{
    mr_value *items = mr_values_alloc(eval->arena, map->list.count);
    for (size_t i = 0; i < map->list.count; i++)
        items[i] = map->list.items[2 * i + first];
    return mr_give(out, MR_LIST(items, map->list.count));
}

static bool fn_keys(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return give_alternate(eval, args, 0, out);
}

static bool fn_values(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return give_alternate(eval, args, 1, out);
}

static bool fn_entries(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_value *entries = mr_values_alloc(eval->arena, args[0].list.count);
    for (size_t i = 0; i < args[0].list.count; i++)
        entries[i] = MR_LIST(&args[0].list.items[2 * i], 2);
    return mr_give(out, MR_LIST(entries, args[0].list.count));
}

static bool bind_parts(mr_binder *binder, mr_expr *call)
{
    const mr_type *map = call->args[0]->type;
    const mr_field entry[] = { { "key", map->key }, { "value", map->element } };
    const mr_type *part =
        call->call == fn_entries ? mr_type_struct(binder->arena, entry, 2) : entry[call->call == fn_values].type;
    call->type = mr_type_array(binder->arena, part);
    return true;
}

static bool fn_from_arrays(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    size_t count = args[0].list.count;
    if (count != args[1].list.count)
        return mr_eval_fail(eval, expr, NULL, "cannot build a map from arrays of %zu and of %zu elements", count,
                            args[1].list.count);
    mr_value *items = mr_values_alloc(eval->arena, 2 * count);
    for (size_t i = 0; i < 2 * count; i++)
        items[i] = args[i % 2].list.items[i / 2];
    return mr_give_map(expr, eval, items, count, out);
}

static bool bind_from_arrays(mr_binder *binder, mr_expr *call)
{
    return mr_bind_map_result(binder, call, call->args[0]->type->element, call->args[1]->type->element);
}

static bool fn_from_entries(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_value *items = mr_values_alloc(eval->arena, 2 * args[0].list.count);
    for (size_t i = 0; i < args[0].list.count; i++) {
        const mr_value *entry = &args[0].list.items[i];
        if (entry->null)
            return mr_give(out, MR_NULL);
        memcpy(&items[2 * i], entry->list.items, 2 * sizeof *items);
    }
    return mr_give_map(expr, eval, items, args[0].list.count, out);
}

static bool bind_from_entries(mr_binder *binder, mr_expr *call)
{
    const mr_type *entry = call->args[0]->type->element;
    if (entry->kind != MR_STRUCT || entry->field_count != 2)
        return mr_bind_wrong_type(binder, call, 0, "an array of structs of two fields");
    return mr_bind_map_result(binder, call, entry->fields[0].type, entry->fields[1].type);
}

static bool fn_concat(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    size_t count = 0;
    for (uint32_t i = 0; i < expr->arg_count; i++)
        count += args[i].list.count;
    if (!mr_eval_admit(eval, expr, 0, count))
        return false;
    mr_value *items = mr_values_alloc(eval->arena, 2 * count), *at = items;
    for (uint32_t i = 0; i < expr->arg_count; at += 2 * args[i++].list.count)
        mr_copy(at, args[i].list.items, 2 * args[i].list.count * sizeof *items);
    return mr_give_map(expr, eval, items, count, out);
}

static bool bind_concat(mr_binder *binder, mr_expr *call)
{
    for (uint32_t i = 0; i < call->arg_count; i++)
        if (call->args[i]->type->kind != MR_MAP)
            return mr_bind_fail(binder, call->args[i]->where, "DATATYPE_MISMATCH.MAP_CONCAT_DIFF_TYPES",
                                "\"map_concat\" takes maps, but this is %s",
                                mr_type_sql(binder->arena, call->args[i]->type));
    call->type = call->arg_count ? mr_bind_unify(binder, call->args, call->arg_count, call->where)
                                 : mr_type_map(binder->arena, &mr_type_string, &mr_type_string);
    return call->type != NULL;
}

/* `data` holds two calls of split, over a row of the arguments: into pairs, and of one pair. */
static bool fn_from_string(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_expr *const *splits = expr->data;
    mr_value row[3], pairs, pair;
    memcpy(row, args, expr->arg_count * sizeof *args);
    if (!mr_eval_on(splits[0], eval, row, &pairs))
        return false;
    mr_value *items = mr_values_alloc(eval->arena, 2 * pairs.list.count);
    for (size_t i = 0; i < pairs.list.count; i++) {
        row[0] = pairs.list.items[i];
        if (!mr_eval_on(splits[1], eval, row, &pair))
            return false;
        items[2 * i] = pair.list.count ? pair.list.items[0] : row[0];
        items[2 * i + 1] = pair.list.count > 1 ? pair.list.items[1] : MR_NULL;
    }
    return mr_give_map(expr, eval, items, pairs.list.count, out);
}

static bool bind_from_string(mr_binder *binder, mr_expr *call)
{
    mr_span where = call->where;
    mr_expr **given = mr_node_stand_ins(binder, call), **splits = MR_ARENA_ARRAY(binder->arena, mr_expr *, 2);
    for (uint32_t i = 0; i < 2; i++) {
        mr_value usual = MR_TEXT(mr_bytes_of(i ? ":" : ","));
        splits[i] =
            MR_BIND(binder, "split", where, mr_bind_column(binder, 0, "text", &mr_type_string, where),
                    i + 1 < call->arg_count ? given[i + 1] : mr_bind_constant(binder, &mr_type_string, usual, where),
                    mr_bind_constant(binder, &mr_type_int, MR_INTEGER(i ? 2 : -1), where));
        if (!splits[i])
            return false;
    }
    call->data = splits;
    return mr_bind_map_result(binder, call, &mr_type_string, &mr_type_string);
}

static bool eval_named_struct(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    size_t count = expr->arg_count / 2;
    mr_value *fields = mr_values_alloc(eval->arena, count);
    for (size_t i = 0; i < count; i++)
        if (!mr_expr_eval(expr->args[2 * i + 1], eval, &fields[i]))
            return false;
    return mr_give(out, MR_LIST(fields, count));
}

static bool bind_named_struct(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count % 2)
        return mr_node_wrong_count(binder, call, "an even number of");
    mr_field *fields = MR_ARENA_ARRAY(binder->arena, mr_field, call->arg_count / 2);
    for (uint32_t i = 0; i < call->arg_count; i += 2) {
        const mr_expr *name = call->args[i];
        if (name->kind != MR_EXPR_CONSTANT || name->type->kind != MR_STRING || name->constant.null)
            return mr_bind_fail(binder, name->where, "DATATYPE_MISMATCH.CREATE_NAMED_STRUCT_WITHOUT_FOLDABLE_STRING",
                                "the name of a field must be a constant string");
        fields[i / 2] = (mr_field){ mr_arena_string(binder->arena, name->constant.bytes), call->args[i + 1]->type };
    }
    call->type = mr_type_struct(binder->arena, fields, call->arg_count / 2);
    return true;
}

static bool bind_struct(mr_binder *binder, mr_expr *call)
{
    mr_field *fields = MR_ARENA_ARRAY(binder->arena, mr_field, call->arg_count);
    for (uint32_t i = 0; i < call->arg_count; i++) {
        const char *name = mr_expr_own_name(call->args[i]);
        fields[i] =
            (mr_field){ name ? name : mr_arena_format(binder->arena, "col%" PRIu32, i + 1), call->args[i]->type };
    }
    call->type = mr_type_struct(binder->arena, fields, call->arg_count);
    return true;
}

#define BUILDS .params = MR_PARAMS(MR_P_ANY), .optional = 1, .flags = MR_FN_VARIADIC | MR_FN_TAKES_NULLS
#define PARTS(fn) .params = MR_PARAMS(MR_P_MAP), .call = (fn), .bind = bind_parts

static const mr_function functions[] = {
    { .name = "map",
      BUILDS,
      .eval = eval_map,
      .bind = bind_map,
      .usage = "map(key, value, ...)",
      .summary = "A map of these entries. A null or repeated key is an error, however a map is built.",
      .example = { "map('a', 1)", "{a -> 1}" } },
    { .name = "map_keys",
      PARTS(fn_keys),
      .usage = "map_keys(map)",
      .summary = "An array of the keys.",
      .example = { "map_keys(map('a', 1))", "[a]" } },
    { .name = "map_values",
      PARTS(fn_values),
      .usage = "map_values(map)",
      .summary = "An array of the values.",
      .example = { "map_values(map('a', 1))", "[1]" } },
    { .name = "map_entries",
      PARTS(fn_entries),
      .usage = "map_entries(map)",
      .summary = "An array of structs of `key` and `value`.",
      .example = { "map_entries(map('a', 1))", "[{a, 1}]" } },
    { .name = "map_from_arrays",
      .params = MR_PARAMS(MR_P_ARRAY, MR_P_ARRAY),
      .call = fn_from_arrays,
      .bind = bind_from_arrays,
      .usage = "map_from_arrays(keys, values)",
      .summary = "A map from two arrays of one length.",
      .example = { "map_from_arrays(array('a'), array(1))", "{a -> 1}" } },
    { .name = "map_from_entries",
      .params = MR_PARAMS(MR_P_ARRAY),
      .call = fn_from_entries,
      .bind = bind_from_entries,
      .usage = "map_from_entries(pairs)",
      .summary = "A map from an array of structs of two fields.",
      .example = { "map_from_entries(array(('a', 1)))", "{a -> 1}" } },
    { .name = "map_concat",
      .params = MR_PARAMS(MR_P_ANY),
      .optional = 1,
      .flags = MR_FN_VARIADIC,
      .call = fn_concat,
      .bind = bind_concat,
      .usage = "map_concat(map, ...)",
      .summary = "The entries of all of them.",
      .example = { "map_concat(map('a', 1), map('b', 2))", "{a -> 1, b -> 2}" } },
    { .name = "str_to_map",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_STRING),
      .optional = 2,
      .call = fn_from_string,
      .bind = bind_from_string,
      .usage = "str_to_map(str[, between_pairs[, within_pair]])",
      .summary = "Splits a string by two regular expressions, by default `,` and `:`.",
      .example = { "str_to_map('a:1,b')", "{a -> 1, b -> null}" } },
    { .name = "struct",
      BUILDS,
      .eval = mr_eval_list,
      .bind = bind_struct,
      .usage = "struct(a [AS name], ...)",
      .summary = "A struct whose fields are named after the columns, or col1, col2 and so on.",
      .example = { "struct(1, 'a').col2", "a" } },
    { .name = "named_struct",
      BUILDS,
      .eval = eval_named_struct,
      .bind = bind_named_struct,
      .usage = "named_struct(name, value, ...)",
      .summary = "A struct with these fields.",
      .example = { "named_struct('id', 7).id", "7" } },
};

const mr_function_family mr_map_functions = { "Arrays, maps and structs", functions, MR_COUNT(functions) };
