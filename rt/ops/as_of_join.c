/* JOIN … FOR SYSTEM_TIME AS OF. A key is one primary key of the table. Stored format:
 *
 *   ROWS       a row's time │ a number that no other row has → its stored columns
 *   VERSIONS   a version's time → 1 and its stored columns, or 0 for a delete
 *
 * Rows and versions both set a timer at their time. It joins the rows of that time to the version that then held, and
 * drops the versions before that one, since any row that could need them would be late. */
#include "rt/ops/spaces.h"
#include "rt/ops/stored_columns.h"

enum { STREAM, TABLE };
enum { ROWS = MR_SPACE_WAITING, VERSIONS = MR_SPACE_TIMELINE };

typedef struct {
    mr_op op;
    int64_t sequence;
} as_of_join;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    as_of_join *self = MR_NEW(as_of_join);
    self->sequence = mr_first_row_sequence();
    return &self->op;
}

static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    for (uint32_t i = 0; port == TABLE && i < node->as_of.key_count; i++) {
        const mr_expr *column = node->as_of.keys[TABLE][i];
        while (column->kind == MR_EXPR_CAST)
            column = column->args[0];
        if (!row[column->index].null)
            continue;
        mr_error_set(&ctx->error, MR_FAULT_RECORD, node->where,
                     "cannot keep a version whose primary key column \"%s\" is null", column->name);
        return MR_ROUTE_FAILED;
    }
    return mr_route_by(node->as_of.keys[port], node->as_of.key_count, row, ctx, key);
}

static mr_bytes time_subkey(mr_ctx *ctx, int64_t time_us)
{
    return mr_subkey_number(ctx, MR_NO_SUBKEY, time_us);
}

static bool is_delete(mr_bytes version)
{
    return !version.size || !version.data[0];
}

/* Returns the version that held at that time. Its value is empty if there was none. */
static mr_state_entry version_at(const mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    mr_state_entry found;
    bool is_found =
        mr_state_seek(op->state, &ctx->state, VERSIONS, MR_SEEK_AT_OR_BEFORE, time_subkey(ctx, time_us), &found);
    return is_found ? found : (mr_state_entry){ 0 };
}

/* Fills in the table's columns, and the change mark that follows them. */
static void unpack_version(const mr_node *node, mr_bytes version, mr_value *columns, mr_ctx *ctx)
{
    const mr_type *schema = node->inputs[TABLE]->schema;
    for (uint32_t i = 0; i < schema->field_count; i++)
        columns[i] = MR_NULL;
    if (!is_delete(version))
        mr_unpack_columns(&(mr_bytes){ version.data + 1, version.size - 1 }, schema, node->as_of.stored[TABLE],
                          &ctx->arena, columns);
}

static mr_value *new_pair(const mr_node *node, mr_ctx *ctx)
{
    return mr_values_alloc(&ctx->arena,
                           node->inputs[STREAM]->schema->field_count + node->inputs[TABLE]->schema->field_count);
}

/* Joins a row to a version. `pair` already has the stream's columns. */
static void join(mr_op *op, mr_value *pair, mr_bytes version, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    mr_value *columns = pair + node->inputs[STREAM]->schema->field_count, matches = MR_NULL;
    unpack_version(node, version, columns, ctx);
    mr_eval_begin(&ctx->eval, pair);
    if (!is_delete(version) && !mr_expr_eval(node->as_of.condition, &ctx->eval, &matches)) {
        mr_reject(op, node->inputs[STREAM]->schema, pair, ctx);
    } else if (!matches.null && matches.integer) {
        mr_emit(op, pair, ctx);
    } else if (node->as_of.is_outer) {
        unpack_version(node, (mr_bytes){ 0 }, columns, ctx);
        mr_emit(op, pair, ctx);
    }
}

static void add_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    const mr_type *schema = node->inputs[STREAM]->schema;
    mr_value time;
    if (!mr_expr_eval(node->as_of.time, &ctx->eval, &time)) {
        mr_reject(op, schema, row, ctx);
    } else if (time.null) {
        mr_value *pair = new_pair(node, ctx);
        mr_copy(pair, row, schema->field_count * sizeof *row);
        join(op, pair, (mr_bytes){ 0 }, ctx);
    } else if (mr_time_has_passed(time.integer, ctx->watermark_us)) {
        mr_late(op, row, time.integer, ctx);
    } else {
        mr_buf packed = { .arena = &ctx->arena };
        mr_pack_columns(&packed, schema, node->as_of.stored[STREAM], row);
        mr_state_put(op->state, &ctx->state, ROWS,
                     mr_subkey_number(ctx, time_subkey(ctx, time.integer), ((as_of_join *)op)->sequence++),
                     mr_buf_bytes(&packed));
        mr_state_set_timer(op->state, &ctx->state, time.integer);
    }
}

/* NULL if a column that is stored has no old value. */
static const mr_value *with_kept_columns(const mr_op *op, const mr_value *row, mr_bytes mark, int64_t time_us,
                                         mr_ctx *ctx)
{
    const mr_node *node = op->node;
    const mr_type *schema = node->inputs[TABLE]->schema;
    mr_value *merged = mr_values_alloc(&ctx->arena, schema->field_count);
    mr_bytes old = version_at(op, time_us, ctx).value;
    unpack_version(node, old, merged, ctx);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        if (1 + i >= mark.size || !mark.data[1 + i]) {
            merged[i] = row[i];
        } else if (is_delete(old) && node->as_of.stored[TABLE][i]) {
            mr_error_set(&ctx->error, MR_FAULT_RECORD, node->where,
                         "cannot keep the old value of column \"%s\", since this key has no earlier version",
                         schema->fields[i].name);
            return NULL;
        }
    }
    return merged;
}

/* A delete has no version column, and its record's timestamp is by another clock than that column. So it comes no
 * earlier than the version that it deletes, and gives way to the next one. Returns the time of this version. */
static int64_t order_with_deletes(const mr_op *op, bool deletes, int64_t time_us, mr_ctx *ctx)
{
    mr_state_entry last = version_at(op, MR_TIME_END, ctx);
    mr_bytes subkey = last.subkey;
    int64_t last_us = last.value.size ? mr_key_read_int(&subkey) : MR_TIME_NONE;
    if (!deletes && is_delete(last.value) && last_us > time_us)
        mr_state_delete(op->state, &ctx->state, VERSIONS, last.subkey);
    return deletes ? MR_MAX(time_us, last_us) : time_us;
}

static bool version_time(const mr_node *node, bool deletes, mr_ctx *ctx, int64_t *time_us)
{
    mr_value time = MR_INTEGER(ctx->origin.sent_us ? ctx->origin.sent_us : ctx->origin.arrival_us);
    if (node->as_of.version && !deletes && !mr_expr_eval(node->as_of.version, &ctx->eval, &time))
        return false;
    *time_us = time.integer;
    return !time.null || mr_error_set(&ctx->error, MR_FAULT_RECORD, node->where,
                                      "cannot tell from when this row holds, since its versionColumn is null");
}

/* False after an error. */
static bool add_version(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    const mr_type *schema = node->inputs[TABLE]->schema;
    const mr_value *mark = &row[schema->field_count - 1];
    bool is_marked = !mark->null && mark->bytes.size, deletes = is_marked && *mark->bytes.data == MR_MARK_DELETE;
    int64_t time_us;
    if (!version_time(node, deletes, ctx, &time_us))
        return false;
    if (is_marked && !deletes)
        row = with_kept_columns(op, row, mark->bytes, time_us, ctx);
    if (!row)
        return false;
    if (node->as_of.version)
        time_us = order_with_deletes(op, deletes, time_us, ctx);
    mr_buf packed = { .arena = &ctx->arena };
    mr_buf_byte(&packed, (char)!deletes);
    if (!deletes)
        mr_pack_columns(&packed, schema, node->as_of.stored[TABLE], row);
    mr_state_put(op->state, &ctx->state, VERSIONS, time_subkey(ctx, time_us), mr_buf_bytes(&packed));
    mr_state_set_timer(op->state, &ctx->state, time_us);
    return true;
}

static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_eval_begin(&ctx->eval, row);
    if (ctx->port == STREAM)
        add_row(op, row, ctx);
    else if (!add_version(op, row, ctx))
        mr_reject(op, op->node->inputs[TABLE]->schema, row, ctx);
}

static void join_rows_at(mr_op *op, int64_t time_us, mr_bytes version, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    mr_section rows = { op->state, ctx, ROWS, time_subkey(ctx, time_us) };
    mr_value *pair = new_pair(node, ctx);
    uint64_t ordinal = 0;
    ctx->origin.event_us = time_us;
    for (mr_scan scan = mr_scan_all(&rows); mr_scan_next(&scan);) {
        mr_section_delete(&rows, scan.at.subkey);
        if (op->needs_row_ids)
            mr_identify_result(op, ctx, mr_id_combine(mr_key_of(scan.at.value).hash + ordinal++, (uint64_t)time_us));
        mr_unpack_columns(&scan.at.value, node->inputs[STREAM]->schema, node->as_of.stored[STREAM], &ctx->arena, pair);
        join(op, pair, version, ctx);
    }
}

/* Drops the versions that no row can need. A late version's timer fires after those of newer versions, so this checks
 * for a newer one too. */
static void drop_outdated_versions(const mr_op *op, mr_state_entry version, mr_ctx *ctx)
{
    mr_section versions = { op->state, ctx, VERSIONS };
    mr_state_entry other;
    mr_section_delete_before(&versions, version.subkey);
    bool is_outdated = is_delete(version.value);
    if (!is_outdated && mr_section_seek(&versions, MR_SEEK_AFTER, version.subkey, &other)) {
        mr_bytes next = other.subkey;
        is_outdated = mr_time_has_passed(mr_key_read_int(&other.subkey), ctx->watermark_us) &&
                      !(mr_state_seek(op->state, &ctx->state, ROWS, MR_SEEK_AT_OR_AFTER, version.subkey, &other) &&
                        mr_bytes_compare(other.subkey, next) < 0);
    }
    if (is_outdated)
        mr_section_delete(&versions, version.subkey);
}

static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    mr_state_entry version = version_at(op, time_us, ctx);
    join_rows_at(op, time_us, version.value, ctx);
    if (version.value.size && mr_bytes_equal(version.subkey, time_subkey(ctx, time_us)))
        drop_outdated_versions(op, version, ctx);
}

const mr_op_class *mr_as_of_join_class(const mr_node *node)
{
    static const mr_op_class class = { .create = create, .route = route, .on_row = on_row, .on_timer = on_timer };
    return &class;
}
