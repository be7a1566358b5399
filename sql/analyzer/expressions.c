/* Binds an expression of any kind. Names, calls and subqueries have files of their own. */
#include <ctype.h>
#include <stdlib.h>

#include "expr/time/time.h"
#include "sql/analyzer/analyzer.h"

enum { CHAIN_LENGTH_MAX = 32 };

mr_expr *mr_integer(mr_analyzer *analyzer, const mr_type *type, int64_t number, mr_span where)
{
    return mr_bind_constant(&analyzer->binder, type, MR_INTEGER(number), where);
}

mr_expr *mr_string(mr_analyzer *analyzer, const char *text, mr_span where)
{
    return mr_bind_constant(&analyzer->binder, &mr_type_string, MR_TEXT(mr_bytes_of(text)), where);
}

mr_expr *mr_null(mr_analyzer *analyzer, const mr_type *type, mr_span where)
{
    return mr_bind_constant(&analyzer->binder, type, MR_NULL, where);
}

bool mr_need_constant(mr_analyzer *analyzer, const mr_expr *expr, const char *code, const char *what)
{
    return expr && ((expr->kind == MR_EXPR_CONSTANT && !expr->constant.null) ||
                    mr_analyzer_fail(analyzer, expr->where, code, "%s must be a constant, and not null", what));
}

bool mr_need_orderable(mr_analyzer *analyzer, const mr_expr *key)
{
    return key && (mr_type_is_orderable(key->type) ||
                   mr_analyzer_fail(analyzer, key->where, "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
                                    "cannot sort values of type %s", mr_type_sql(analyzer->scratch, key->type)));
}

/* A long run is split in halves, so that it is not deep. */
mr_expr *mr_join_conditions(mr_analyzer *analyzer, const char *name, mr_exprs operands)
{
    if (operands.count == 1)
        return operands.items[0];
    uint32_t split = operands.count <= CHAIN_LENGTH_MAX ? operands.count - 1 : operands.count / 2;
    mr_expr *left = mr_join_conditions(analyzer, name, (mr_exprs){ operands.items, split });
    mr_expr *right =
        left ? mr_join_conditions(analyzer, name, (mr_exprs){ operands.items + split, operands.count - split }) : NULL;
    if (!right)
        return NULL;
    mr_span where = { MR_MIN(left->where.start, right->where.start), MR_MAX(left->where.end, right->where.end) };
    return MR_BIND(&analyzer->binder, name, where, left, right);
}

void mr_split_conjuncts(mr_analyzer *analyzer, mr_expr *condition, mr_exprs *out)
{
    if (!mr_expr_is_call(condition, "and")) {
        mr_exprs_add(analyzer, out, condition);
        return;
    }
    for (uint32_t i = 0; i < condition->arg_count; i++)
        mr_split_conjuncts(analyzer, condition->args[i], out);
}

static mr_expr *bind_binary(mr_binder *binder, const mr_ast_expr *ast)
{
    size_t odd = ast->text.size % 2, size = ast->text.size / 2 + odd;
    uint8_t *bytes = mr_arena_zalloc(binder->arena, size);
    for (size_t i = 0; i < ast->text.size; i++) {
        int digit = tolower((unsigned char)ast->text.data[i]);
        if (!isxdigit(digit)) {
            mr_bind_fail(binder, ast->where, "INVALID_TYPED_LITERAL", "X'…' can hold only hexadecimal digits");
            return NULL;
        }
        uint8_t *byte = &bytes[(i + odd) / 2];
        *byte = (uint8_t)(*byte * 16 + (isdigit(digit) ? digit - '0' : digit - 'a' + 10));
    }
    return mr_bind_constant(binder, &mr_type_binary, MR_TEXT((mr_bytes){ (char *)bytes, size }), ast->where);
}

static mr_expr *bind_text(mr_binder *binder, const mr_ast_expr *ast)
{
    return ast->kind == MR_AST_BINARY ? bind_binary(binder, ast)
                                      : mr_bind_constant(binder, &mr_type_string, MR_TEXT(ast->text), ast->where);
}

static mr_expr *bind_struct(const mr_scope *scope, const mr_ast_expr *ast)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    mr_select_items fields = { 0 };
    for (uint32_t i = 0; i < ast->args.count; i++) {
        mr_ast_expr *arg = ast->args.items[i];
        if (arg->kind == MR_AST_STAR) {
            if (!mr_expand_star(scope, arg, &fields))
                return NULL;
            continue;
        }
        mr_expr *value = mr_analyze_expr(scope, arg);
        if (!value)
            return NULL;
        const char *name = mr_own_name(arg);
        mr_select_items_add(analyzer, &fields,
                            name ? name : mr_arena_format(analyzer->binder.arena, "col%" PRIu32, fields.count + 1),
                            value);
    }
    mr_exprs args = { 0 };
    for (uint32_t i = 0; i < fields.count; i++) {
        mr_exprs_add(analyzer, &args, mr_string(analyzer, fields.items[i].name, ast->where));
        mr_exprs_add(analyzer, &args, fields.items[i].expr);
    }
    return mr_bind_call(&analyzer->binder, "named_struct", args.items, args.count, ast->where);
}

static mr_expr *bind_field(const mr_scope *scope, mr_ast_expr *ast)
{
    mr_expr *of = mr_analyze_expr(scope, ast->args.items[0]);
    ast->flag = of && of->type->kind == MR_MAP;
    return mr_bind_field(scope->block->binder, of, ast->name, ast->where);
}

static mr_expr *bind_chain(const mr_scope *scope, const mr_ast_expr *ast)
{
    mr_exprs operands = { 0 };
    return mr_analyze_arguments(scope, ast, &operands) ? mr_join_conditions(scope->block->analyzer, ast->name, operands)
                                                       : NULL;
}

static mr_expr *bind_literal(mr_analyzer *analyzer, const mr_ast_expr *ast)
{
    mr_binder *binder = &analyzer->binder;
    switch (ast->kind) {
    case MR_AST_NULL:
        return mr_null(analyzer, &mr_type_void, ast->where);
    case MR_AST_BOOLEAN:
        return mr_integer(analyzer, &mr_type_boolean, ast->flag, ast->where);
    case MR_AST_NUMBER:
        return mr_bind_number(binder, ast->text, ast->where);
    case MR_AST_TIME:
        return mr_bind_time_literal(binder, ast->type, ast->text, ast->where);
    case MR_AST_INTERVAL:
        return ast->type ? mr_bind_interval_range(binder, ast->text, ast->flag, ast->type->first_unit,
                                                  ast->type->last_unit, ast->where)
                         : mr_bind_interval_units(binder, ast->text, ast->flag, ast->where);
    default:
        return bind_text(binder, ast);
    }
}

/* Any text from a variable may be a secret, so plans show the variable, as they do for a secret of another type. */
mr_expr *mr_analyze_literal(mr_analyzer *analyzer, const mr_ast_expr *ast)
{
    mr_expr *literal = bind_literal(analyzer, ast);
    bool is_text = ast->kind == MR_AST_STRING || ast->kind == MR_AST_BINARY;
    if (!literal || !(ast->secret || (is_text && ast->variable)))
        return literal;
    literal->name = ast->variable
                        ? mr_arena_format(analyzer->binder.arena, is_text ? "'${%s}'" : "${%s}", ast->variable)
                        : "'****'";
    if (is_text && (ast->variable || ast->secret == MR_SECRET_IN_CALL))
        literal->name_in_version_1 = literal->name;
    return literal;
}

static mr_expr *bind_any(const mr_scope *scope, mr_ast_expr *ast)
{
    mr_binder *binder = scope->block->binder;
    if (scope->match && mr_is_match_expression(scope, ast))
        return mr_analyze_match_expression(scope, ast);
    switch (ast->kind) {
    case MR_AST_NAME:
        return mr_analyze_name(scope, ast);
    case MR_AST_FIELD:
        return bind_field(scope, ast);
    case MR_AST_CAST:
        return mr_bind_cast(binder, mr_analyze_expr(scope, ast->args.items[0]), ast->type,
                            ast->flag ? MR_CAST_TRY : MR_CAST_EXPLICIT, ast->where);
    case MR_AST_CALL:
        return mr_analyze_call(scope, ast);
    case MR_AST_CHAIN:
        return bind_chain(scope, ast);
    case MR_AST_STRUCT:
        return bind_struct(scope, ast);
    case MR_AST_TABLE_ARGUMENT:
        mr_bind_fail(binder, ast->where, "UNSUPPORTED_FEATURE", "only a processor, in FROM, can take a TABLE");
        return NULL;
    case MR_AST_SUBQUERY:
    case MR_AST_EXISTS:
    case MR_AST_IN_QUERY:
        return mr_analyze_subquery(scope, ast);
    case MR_AST_STAR:
        mr_bind_fail(binder, ast->where, "INVALID_USAGE_OF_STAR_OR_REGEX", "\"*\" cannot be used here");
        return NULL;
    case MR_AST_LAMBDA:
        mr_bind_fail(binder, ast->where, "INVALID_LAMBDA_FUNCTION_CALL.NON_HIGHER_ORDER_FUNCTION",
                     "a lambda can only be given to a function that takes one, such as transform");
        return NULL;
    default:
        return mr_analyze_literal(scope->block->analyzer, ast);
    }
}

/* The group key that the expression is when its names mean columns, or NULL. */
static mr_expr *as_group_key(const mr_scope *scope, mr_ast_expr *ast)
{
    mr_scope columns = *scope;
    columns.aliases = MR_ALIASES_NONE;
    columns.allows = 0;
    columns.tries_keys = false;
    mr_expr *expr = bind_any(&columns, ast);
    return expr && mr_key_index(scope->block, expr) >= 0 ? expr : NULL;
}

mr_expr *mr_analyze_expr(const mr_scope *scope, mr_ast_expr *ast)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    if (!mr_analyzer_spend(analyzer, 1 + ast->text.size / 256, ast->where) ||
        !mr_analyzer_descend(analyzer, 1, ast->where))
        return NULL;
    mr_expr *expr = scope->tries_keys && !scope->per_row ? as_group_key(scope, ast) : NULL;
    expr = expr ? expr : bind_any(scope, ast);
    analyzer->depth--;
    return expr;
}

mr_expr *mr_analyze_condition(const mr_scope *scope, mr_ast_expr *ast)
{
    mr_binder *binder = scope->block->binder;
    mr_expr *condition = mr_analyze_expr(scope, ast);
    if (!condition || condition->type->kind == MR_BOOLEAN)
        return condition;
    if (condition->type->kind == MR_VOID || (mr_type_is_number(condition->type) && !strcmp(scope->clause, "HAVING")))
        return mr_bind_cast(binder, condition, &mr_type_boolean, MR_CAST_EXPLICIT, ast->where);
    mr_bind_fail(binder, ast->where,
                 strcmp(scope->clause, "ON") == 0 ? "JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE"
                                                  : "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN",
                 "the condition of %s must be a boolean, but is %s", scope->clause,
                 mr_type_sql(binder->arena, condition->type));
    return NULL;
}
