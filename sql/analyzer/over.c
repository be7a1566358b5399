/* OVER: named windows, frames, and one operator for all the calls that share a partitioning and an order. */
#include <strings.h>

#include "base/text.h"
#include "sql/analyzer/within_group.h"

static bool same_optional(const mr_expr *a, const mr_expr *b)
{
    return a && b ? mr_expr_equal(a, b) : a == b;
}

bool mr_same_aggregate(const mr_aggregate_call *a, const mr_aggregate_call *b)
{
    return a->distinct == b->distinct && a->ignore_nulls == b->ignore_nulls && mr_expr_equal(a->call, b->call) &&
           same_optional(a->filter, b->filter) && !mr_expr_is_volatile(a->call);
}

static bool same_bound(const mr_frame_bound *a, const mr_frame_bound *b)
{
    return a->unbounded == b->unbounded && a->rows == b->rows && a->us == b->us && same_optional(a->key, b->key);
}

static bool same_rows_and_order(const mr_pending_over *a, const mr_pending_over *b)
{
    bool same = a->partition.count == b->partition.count && a->order_count == b->order_count;
    for (uint32_t i = 0; same && i < a->partition.count; i++)
        same = mr_expr_equal(a->partition.items[i], b->partition.items[i]);
    for (uint32_t i = 0; same && i < a->order_count; i++)
        same = mr_expr_equal(a->order[i].expr, b->order[i].expr) && a->order[i].descending == b->order[i].descending &&
               a->order[i].nulls_first == b->order[i].nulls_first;
    return same;
}

bool mr_same_over(const mr_pending_over *a, const mr_pending_over *b)
{
    return mr_same_aggregate(&a->call.aggregate, &b->call.aggregate) && a->call.range == b->call.range &&
           same_bound(&a->call.from, &b->call.from) && same_bound(&a->call.to, &b->call.to) &&
           same_rows_and_order(a, b);
}

static const mr_ast_window *find_window(const mr_block *block, mr_ast_name name)
{
    const mr_ast_window *found = NULL;
    mr_nearest nearest = { .wanted = name.text };
    uint32_t count = block->select ? block->select->window_count : 0;
    if (!mr_analyzer_spend(block->analyzer, count / 64, name.where))
        return NULL;
    for (uint32_t i = 0; i < count; i++) {
        const mr_ast_window *window = &block->select->windows[i];
        if (strcasecmp(window->name.text, name.text) != 0)
            continue;
        if (found) {
            mr_bind_fail(block->binder, window->name.where, "INVALID_SQL_SYNTAX.REPETITIVE_WINDOW_DEFINITION",
                         "window \"%s\" is defined twice", name.text);
            return NULL;
        }
        found = window;
    }
    if (found)
        return found;
    for (uint32_t i = 0; i < count; i++)
        mr_nearest_offer(&nearest, block->select->windows[i].name.text);
    mr_bind_fail(block->binder, name.where, "MISSING_WINDOW_SPECIFICATION", "there is no window \"%s\"", name.text);
    if (nearest.best)
        mr_analyzer_hint(block->analyzer, "Did you mean \"%s\"?", nearest.best);
    return NULL;
}

/* Fills in what the window leaves to the one that it names. */
static bool inherit(const mr_block *block, mr_ast_window *window)
{
    for (uint32_t links = 0; window->base.text; links++) {
        const mr_ast_window *base = find_window(block, window->base);
        if (!base)
            return false;
        if (links == block->select->window_count)
            return mr_bind_fail(block->binder, window->base.where, "INVALID_SQL_SYNTAX.INVALID_WINDOW_REFERENCE",
                                "window \"%s\" is defined by itself", window->base.text);
        window->base = base->base;
        window->partition = window->partition.count ? window->partition : base->partition;
        window->order = window->order.count ? window->order : base->order;
        if (!window->framed) {
            window->framed = base->framed;
            window->range = base->range;
            window->from = base->from;
            window->to = base->to;
        }
    }
    return true;
}

static bool bind_keys(const mr_scope *scope, const mr_ast_window *window, mr_pending *pending)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    mr_pending_over *over = &pending->over;
    for (uint32_t i = 0; i < window->partition.count; i++) {
        mr_expr *key = mr_analyze_expr(scope, window->partition.items[i]);
        if (!mr_need_orderable(analyzer, key))
            return false;
        mr_exprs_add(analyzer, &over->partition, key);
        pending->holds |= mr_pending_kinds(scope->block, key);
    }
    for (uint32_t i = 0; i < window->order.count; i++) {
        const mr_ast_sort_key *ast = &window->order.items[i];
        mr_sort_key key = { mr_analyze_expr(scope, ast->expr), ast->descending, ast->nulls_first };
        if (!mr_need_orderable(analyzer, key.expr))
            return false;
        MR_ARENA_PUSH(analyzer->scratch, over->order, over->order_count, key);
        pending->holds |= mr_pending_kinds(scope->block, key.expr);
    }
    return true;
}

static bool offset_suits(const mr_type *key, const mr_type *offset)
{
    if (mr_type_is_number(key))
        return mr_type_is_integer(key) ? mr_type_is_integer(offset) : mr_type_is_number(offset);
    if (key->kind == MR_DATE)
        return offset->kind == MR_INT || offset->kind == MR_YEAR_MONTH ||
               (offset->kind == MR_DAY_TIME && offset->last_unit == MR_DAY);
    if (mr_type_is_datetime(key))
        return mr_type_is_ansi_interval(offset) || offset->kind == MR_CALENDAR;
    return mr_type_is_ansi_interval(key) && key->kind == offset->kind;
}

static bool bind_range_bound(mr_analyzer *analyzer, const mr_pending_over *over, int direction, mr_expr *offset,
                             mr_frame_bound *bound)
{
    mr_binder *binder = &analyzer->binder;
    if (over->order_count != 1)
        return mr_bind_fail(binder, offset->where,
                            over->order_count ? "DATATYPE_MISMATCH.RANGE_FRAME_MULTI_ORDER"
                                              : "DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER",
                            "RANGE with an offset needs exactly one ORDER BY key");
    mr_expr *key = over->order[0].expr;
    if (!offset_suits(key->type, offset->type)) {
        mr_bind_fail(binder, offset->where,
                     mr_type_is_number(key->type) || mr_type_is_datetime(key->type)
                         ? "DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE"
                         : "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE",
                     "an offset of type %s does not suit an ORDER BY key of type %s",
                     mr_type_sql(analyzer->scratch, offset->type), mr_type_sql(analyzer->scratch, key->type));
        return mr_type_is_datetime(key->type) &&
               mr_analyzer_hint(analyzer, "Write an interval, as in RANGE INTERVAL 1 DAY PRECEDING.");
    }
    bool adds = (direction > 0) != over->order[0].descending;
    mr_expr *moved = MR_BIND(binder, adds ? "+" : "-", offset->where, key, offset);
    bound->key = mr_bind_cast(binder, moved, key->type, MR_CAST_EXPLICIT, offset->where);
    if (offset->type->kind == MR_DAY_TIME)
        bound->us = direction * MR_MAX(offset->constant.integer, -INT64_MAX);
    else if (mr_type_is_integer(offset->type))
        bound->units = direction * MR_MAX(offset->constant.integer, -INT64_MAX);
    return bound->key != NULL;
}

/* `position` orders the bound among others of its frame. */
static bool bind_bound(const mr_scope *scope, const mr_pending_over *over, mr_ast_bound ast, mr_frame_bound *bound,
                       mr_expr **position)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    *bound = (mr_frame_bound){ .unbounded = ast.direction != 0 && !ast.offset };
    if (!ast.offset)
        return true;
    mr_expr *offset = mr_analyze_expr(scope, ast.offset);
    if (!mr_need_constant(analyzer, offset, "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WITHOUT_FOLDABLE", "an offset"))
        return false;
    if (over->call.range) {
        if (!bind_range_bound(analyzer, over, ast.direction, offset, bound))
            return false;
    } else if (mr_type_is_integer(offset->type) && offset->constant.integer == (int32_t)offset->constant.integer) {
        bound->rows = ast.direction * offset->constant.integer;
    } else {
        mr_analyzer_fail(analyzer, offset->where, "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE",
                         "an offset in ROWS must be an INT");
        return mr_analyzer_hint(analyzer, "For a span of time or of values, write RANGE instead of ROWS.");
    }
    *position = ast.direction > 0 ? offset : MR_BIND(&analyzer->binder, "negative", offset->where, offset);
    return *position != NULL;
}

static bool starts_after_end(mr_binder *binder, const mr_ast_window *window, mr_expr *from, mr_expr *to)
{
    if (!from || !to)
        return window->from.direction > window->to.direction || (window->from.direction > 0 && !from) ||
               (window->to.direction < 0 && !to);
    if (from->type->kind != to->type->kind || from->type->kind == MR_CALENDAR)
        return false;
    const mr_expr *after = MR_BIND(binder, ">", window->where, from, to);
    return after && after->kind == MR_EXPR_CONSTANT && after->constant.integer;
}

static bool bind_frame(const mr_scope *scope, const mr_ast_window *window, mr_pending_over *over)
{
    mr_binder *binder = scope->block->binder;
    mr_over_call *call = &over->call;
    const mr_function *function = call->aggregate.call->function;
    if (function->kind == MR_FN_WINDOW && over->order_count == 0)
        return mr_bind_fail(binder, window->where, "WINDOW_FUNCTION_FRAME_NOT_ORDERED",
                            "\"%s\" needs ORDER BY in its OVER", function->name);
    bool fixed_frame = function->kind == MR_FN_WINDOW && strcmp(function->name, "nth_value") != 0;
    if (!window->framed) {
        call->range = over->order_count > 0 && !fixed_frame;
        call->from.unbounded = true;
        call->to.unbounded = over->order_count == 0;
        return true;
    }
    call->range = window->range;
    mr_expr *from = NULL, *to = NULL;
    if (!bind_bound(scope, over, window->from, &call->from, &from) ||
        !bind_bound(scope, over, window->to, &call->to, &to))
        return false;
    if (starts_after_end(binder, window, from, to))
        return mr_bind_fail(binder, window->where, "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON",
                            "this frame starts after it ends");
    if (call->range && over->order_count == 0 && !(call->from.unbounded && call->to.unbounded))
        return mr_bind_fail(binder, window->where, "DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER",
                            "RANGE needs ORDER BY");
    if (fixed_frame && (call->range || !call->from.unbounded || window->to.direction != 0))
        return mr_bind_fail(binder, window->where, "WINDOW_FUNCTION_AND_FRAME_MISMATCH", "\"%s\" takes no frame",
                            function->name);
    return true;
}

mr_expr *mr_analyze_over(const mr_scope *scope, const mr_ast_expr *ast, mr_aggregate_call call)
{
    mr_block *block = scope->block;
    mr_ast_window window = *ast->call->over;
    mr_pending pending = { .kind = MR_PENDING_OVER, .over.call.aggregate = call };
    pending.holds = mr_pending_kinds(block, call.call) | (call.filter ? mr_pending_kinds(block, call.filter) : 0);
    if (!inherit(block, &window) || !bind_keys(scope, &window, &pending) ||
        !bind_frame(scope, &window, &pending.over) || !mr_check_ordered_frame(block->binder, ast, &pending.over))
        return NULL;
    pending.over.nested = pending.holds & MR_PENDING_OVER;
    return mr_placeholder(block, pending, call.call->function->name, call.call->type, ast->where);
}

static bool lower_keys(mr_block *block, const mr_pending_over *over, mr_node *node)
{
    mr_exprs partition;
    if (!mr_lower_all(block, over->partition, &partition))
        return false;
    node->over.partition = partition.items;
    node->over.partition_count = partition.count;
    node->over.order = mr_arena_copy(block->binder->arena, over->order, over->order_count * sizeof *over->order);
    node->over.order_count = over->order_count;
    for (uint32_t i = 0; i < over->order_count; i++)
        if (!mr_lower_in_place(block, &node->over.order[i].expr))
            return false;
    return true;
}

/* Whether two calls can share one OVER node. A call that reads another's result gets its own node, after that one. */
static bool goes_with(const mr_pending *pending, const mr_pending *other)
{
    return other == pending || (other->kind == MR_PENDING_OVER && !other->placed && !other->over.nested &&
                                !pending->over.nested && same_rows_and_order(&pending->over, &other->over));
}

bool mr_place_over(mr_block *block, mr_pending *pending)
{
    mr_analyzer *analyzer = block->analyzer;
    mr_node built = { 0 };
    if (!lower_keys(block, &pending->over, &built))
        return false;
    mr_pending **members = MR_ARENA_ARRAY(analyzer->scratch, mr_pending *, block->pending_count);
    mr_field *fields = MR_ARENA_ARRAY(analyzer->scratch, mr_field, block->pending_count);
    for (uint32_t i = 0; i < block->pending_count; i++) {
        mr_pending *member = block->pending[i];
        if (!goes_with(pending, member))
            continue;
        mr_over_call call = member->over.call;
        if (!mr_lower_aggregate(block, &call.aggregate) || !mr_lower_in_place(block, &call.from.key) ||
            !mr_lower_in_place(block, &call.to.key))
            return false;
        members[built.over.call_count] = member;
        fields[built.over.call_count] = (mr_field){ member->placeholder->name, member->placeholder->type };
        MR_ARENA_PUSH(block->binder->arena, built.over.calls, built.over.call_count, call);
    }
    uint32_t first = block->node->schema->field_count;
    mr_span where = pending->placeholder->where;
    block->node = mr_add_widening(analyzer, MR_NODE_OVER, block->node, fields, built.over.call_count, where);
    if (!block->node)
        return false;
    block->node->over = built.over;
    for (uint32_t i = 0; i < built.over.call_count; i++)
        members[i]->placed = mr_column_of(analyzer, block->node, first + i, where);
    return true;
}
