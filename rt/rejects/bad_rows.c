#include "rt/rejects/bad_rows.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/log.h"
#include "expr/json/json.h"
#include "rt/changes/rollback.h"
#include "rt/exchange/exchange.h"
#include "rt/rejects/rejects.h"
#include "rt/time/time_warnings.h"

struct mr_refusal {
    struct mr_refusal *next;
    mr_origin origin;
    mr_buf packed;
};

enum { RAW_COLUMN = 3, REJECTED_COLUMNS = 4, DISK_POLL_NS = 1000 * 1000 };

static mr_value text_or_null(const char *text)
{
    return text ? MR_TEXT(mr_bytes_of(text)) : MR_NULL;
}

static const char *position_of(const mr_origin *origin, mr_arena *arena)
{
    return origin->partition ? mr_arena_format(arena, "%s %" PRId64, origin->partition->label, origin->offset) : NULL;
}

static mr_bytes row_as_json(const mr_type *schema, const mr_value *row, const mr_query *query, mr_arena *arena)
{
    mr_buf json = { .arena = arena };
    mr_json_options options = { .zone = query->session->zone };
    mr_json_encode(mr_json_encoder_create(arena, schema, &options), &MR_LIST(row, schema->field_count), &json);
    return mr_buf_bytes(&json);
}

/* `query` is NULL for a record that no query has seen. */
static mr_rejection rejection_of(const mr_origin *origin, const mr_query *query, const mr_error *why, mr_bytes raw,
                                 mr_arena *arena)
{
    mr_buf error = { .arena = arena };
    if (why->code)
        mr_buf_printf(&error, "[%s] ", why->code);
    size_t sentence = error.size;
    mr_log_append_masked(&error, mr_arena_format(arena, "%s.%s%s", why->what, *why->cause ? " " : "", why->cause));
    error.data[sentence] = (char)toupper((unsigned char)error.data[sentence]);
    return (mr_rejection){ .source = origin->partition || !query ? origin->partition->table->name : query->name,
                           .position = position_of(origin, arena),
                           .error = mr_buf_string(&error),
                           .raw = raw,
                           .why = why };
}

/* False if the pipeline must stop. */
static bool record_rejection(const mr_job *job, const mr_rejection *rejection, mr_error *err)
{
    if (!job->config.settings->fail_on_error)
        return mr_rejects_add(job->config.rejects, rejection, err);
    mr_rejection_describe(rejection, "stopped at", err);
    if (!*err->hint)
        mr_error_hint(err, "Without errors.policy = fail, it would be rejected and the pipeline would go on.");
    return false;
}

static void fill_row(mr_value *row, const mr_rejection *rejection)
{
    row[0] = text_or_null(rejection->source);
    row[1] = text_or_null(rejection->position);
    row[2] = text_or_null(rejection->error);
    row[RAW_COLUMN] = MR_TEXT(rejection->raw);
}

/* Some query takes `raw` from every row of system.rejected to its sink. One that counts or filters keeps no record. */
static bool passes_records_on(const mr_topology *topology)
{
    for (uint32_t i = 0; i < topology->rejected->head_count; i++) {
        const mr_node *scan = topology->rejected->heads[i], *node = topology->consumers[scan->id];
        while (node->kind == MR_NODE_PROJECT || node->kind == MR_NODE_UNION)
            node = topology->consumers[node->id];
        if (node->kind == MR_NODE_SINK && scan->live[RAW_COLUMN])
            return true;
    }
    return false;
}

static void send_to_streaming_job(mr_rejects *rejects, const mr_value *row, mr_arena *arena)
{
    mr_buf packed = { .arena = arena };
    for (uint32_t i = 0; i < REJECTED_COLUMNS; i++)
        mr_pack_value(&packed, &mr_type_string, &row[i]);
    mr_rejects_enqueue(rejects, mr_buf_bytes(&packed));
}

bool mr_worker_awaits_dead_letters(mr_worker *worker)
{
    if (!(worker->awaits_dead_letters = mr_rejects_are_backed_up(worker->job->config.rejects)))
        return false;
    worker->waiting = true;
    mr_worker_wake_at(worker, mr_monotonic_ns() + DISK_POLL_NS);
    return true;
}

static void reject(mr_chain_fiber *fiber, const mr_query *query, mr_bytes raw, mr_bytes key)
{
    const mr_job *job = fiber->stage->worker->job;
    mr_ctx *ctx = &fiber->ctx;
    const mr_input *input = fiber->stage->plan->input; /* NULL for VALUES. */
    bool is_excused = !query && input && input->drops_malformed;
    if (fiber->stage->drops_bad_rows) {
        fiber->stage->dropped_fatal_row |= job->config.settings->fail_on_error && !is_excused;
        return;
    }
    if (ctx->error.fault == MR_FAULT_EXTERNAL)
        mr_abort(ctx); /* The next record would fail in the same way. */
    if (job->config.was_rejected && job->config.was_rejected(job->config.context, raw))
        return;
    mr_error why = ctx->error;
    mr_spill_queue *queue = job->topology.rejected ? NULL : mr_rejects_queue(job->config.rejects);
    mr_edge_output *output = mr_output_to(fiber->stage, job->topology.rejected);
    mr_rejection rejection = rejection_of(&ctx->origin, query, &why, raw, &ctx->arena);
    bool is_sent_here = output && !(query && query->reads_system);
    rejection.key = key;
    rejection.read_by_query = is_sent_here || queue;
    rejection.keep = !is_sent_here || !passes_records_on(&job->topology); /* A crash would lose what is queued. */
    if (!(is_excused ? mr_rejects_add(job->config.rejects, &rejection, &ctx->error)
                     : record_rejection(job, &rejection, &ctx->error)))
        mr_abort(ctx);
    mr_value row[REJECTED_COLUMNS];
    fill_row(row, &rejection);
    if (is_sent_here)
        mr_output_send_local(fiber, output, row);
    else if (queue)
        send_to_streaming_job(job->config.rejects, row, &ctx->arena);
    while (mr_worker_awaits_dead_letters(fiber->stage->worker))
        mr_chain_fiber_yield(fiber);
}

void mr_reject_record(mr_chain_fiber *fiber, const mr_record *record)
{
    fiber->stage->undecodable++;
    reject(fiber, NULL, record->raw, record->key);
}

void mr_report_reject(mr_op *op, const mr_type *schema, const mr_value *row, mr_ctx *ctx)
{
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    const mr_input *input = fiber->stage->plan->input;
    mr_type visible;
    if (fiber->round)
        return; /* The row will fail again after the lookahead. */
    if (fiber->stage->repeated_rejects && mr_reject_is_repeated(fiber->stage->repeated_rejects, ctx->error.what,
                                                                row_as_json(schema, row, op->node->query, &ctx->arena)))
        return;
    op->rejected++;
    op->error_class = ctx->error.code;
    if (input) {
        /* The record is still at hand, and it is what someone would want to repair and send again. */
        visible = *input->schema;
        visible.field_count = input->visible_count;
        schema = &visible;
        row = fiber->source_row;
    }
    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    reject(fiber, op->node->query, row_as_json(schema, row, op->node->query, &ctx->arena), (mr_bytes){ 0 });
    mr_arena_rewind(&ctx->arena, mark);
}

void mr_late(mr_op *op, const mr_value *row, int64_t time_us, mr_ctx *ctx)
{
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    mr_count(&fiber->stage->worker->totals.late, 1);
    op->late++;
    mr_warn_of_late_row(op->node, time_us, ctx);
    mr_edge_output *output = mr_output_to(fiber->stage, fiber->stage->worker->job->topology.late);
    if (!output)
        return;
    const mr_query *query = op->node->query;
    mr_value report[] = {
        text_or_null(query->name),
        text_or_null(ctx->origin.partition ? ctx->origin.partition->table->name : NULL),
        text_or_null(position_of(&ctx->origin, &ctx->arena)),
        MR_INTEGER(time_us),
        MR_INTEGER(ctx->watermark_us + op->node->waits_for_ties),
        MR_TEXT(row_as_json(op->node->inputs[ctx->port]->schema, row, query, &ctx->arena)),
    };
    mr_output_send_local(fiber, output, report);
}

void mr_writer_refused(mr_writer *writer, const mr_origin *origin, mr_bytes raw, const mr_error *why)
{
    mr_worker_output *output = writer->runtime;
    mr_worker *worker = output->worker;
    const mr_stage_plan *stage = worker->job->topology.rejected;
    mr_arena arena = { 0 };
    mr_rejection rejection = rejection_of(origin, output->query, why, raw, &arena);
    rejection.read_by_query = stage && !output->query->reads_system;
    rejection.keep = true; /* Its epoch may commit before system.rejected has passed it on. */
    worker->awaits_dead_letters = true;
    output->refused++;
    mr_blame_for_sink(worker, output->query, origin, why);
    mr_worker_did_work(worker);

    mr_error err;
    if (!record_rejection(worker->job, &rejection, &err)) {
        mr_job_fail(worker->job, &err);
    } else if (rejection.read_by_query) {
        mr_value row[REJECTED_COLUMNS];
        fill_row(row, &rejection);
        struct mr_refusal *refusal = MR_NEW(struct mr_refusal);
        refusal->origin = *origin;
        mr_pack_row(&refusal->packed, stage->input->schema, NULL, row);
        *(worker->refusals ? &worker->last_refusal->next : &worker->refusals) = refusal;
        worker->last_refusal = refusal;
        worker->refusal_bytes += refusal->packed.size;
    }
    mr_arena_free(&arena);
}

static bool add_dead_letter(const mr_job *job, const char *source, mr_bytes raw, const mr_error *why, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_rejection rejection = rejection_of(&(mr_origin){ 0 }, &(mr_query){ .name = source }, why, raw, &arena);
    rejection.keep = true;
    bool added = record_rejection(job, &rejection, err);
    mr_arena_free(&arena);
    return added;
}

bool mr_job_refuse(void *context, const mr_table *table, mr_bytes raw, const mr_error *why)
{
    mr_job *job = context;
    mr_error err;
    bool kept = add_dead_letter(job, table->name, raw, why, &err) && mr_rejects_sync(job->config.rejects, &err);
    if (!kept)
        mr_job_fail(job, &err);
    mr_acks_note_refusal(job, table);
    return kept;
}

void mr_worker_reject(mr_worker *worker, const char *source, mr_bytes raw, const mr_error *why)
{
    mr_error err;
    worker->awaits_dead_letters = true;
    if (!add_dead_letter(worker->job, source, raw, why, &err))
        mr_job_fail(worker->job, &err);
}

static void drop_oldest_refusal(mr_worker *worker)
{
    struct mr_refusal *refusal = worker->refusals;
    worker->refusals = refusal->next;
    worker->refusal_bytes -= refusal->packed.size;
    mr_buf_free(&refusal->packed);
    free(refusal);
}

mr_bytes mr_refusal_take(mr_worker *worker, mr_ctx *ctx)
{
    const mr_buf *packed = &worker->refusals->packed;
    mr_bytes copy = { mr_arena_copy(&ctx->arena, packed->data, packed->size), packed->size };
    ctx->origin = worker->refusals->origin;
    drop_oldest_refusal(worker);
    return copy;
}

void mr_refusals_free(mr_worker *worker)
{
    while (worker->refusals)
        drop_oldest_refusal(worker);
}
