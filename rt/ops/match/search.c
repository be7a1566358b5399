#include "rt/ops/match/search.h"

#include "expr/eval.h"
#include "rt/ops/match/measures.h"
#include "rt/ops/match/threads.h"

mr_search mr_search_open(mr_match *match, mr_ctx *ctx, mr_bytes packed)
{
    mr_search self = { match, ctx, .deadline_us = packed.size ? mr_key_read_int(&packed) : MR_TIME_END };
    self.rows = mr_match_rows_open(match->op.state, ctx, &packed);
    self.count = mr_match_read_number(&packed);
    self.partials = mr_arena_alloc(&ctx->arena, self.count * sizeof *self.partials);
    for (mr_partial_match *partial = self.partials; packed.size; partial++) {
        partial->first = self.rows.first + mr_match_read_number(&packed);
        partial->last = partial->first + mr_match_read_number(&packed);
        partial->end = mr_match_read_number(&packed);
        partial->thread_count = mr_match_read_number(&packed);
        partial->threads = mr_match_read_bytes(&packed);
    }
    return self;
}

void mr_search_pack(const mr_search *self, mr_buf *out)
{
    if (self->rows.end == 0)
        return;
    mr_key_append_int(out, self->deadline_us);
    mr_match_rows_pack(&self->rows, out);
    mr_varint_append(out, self->count);
    for (const mr_partial_match *partial = self->partials; partial != self->partials + self->count; partial++) {
        mr_varint_append(out, partial->first - self->rows.first);
        mr_varint_append(out, partial->last - partial->first);
        mr_varint_append(out, partial->end);
        mr_varint_append(out, partial->thread_count);
        mr_match_append_bytes(out, partial->threads);
    }
}

static void find_deadline(mr_search *self)
{
    int64_t within_us = self->match->plan->within_us;
    self->deadline_us = MR_TIME_END;
    if (!self->count || !within_us)
        return;
    mr_arena_mark mark = mr_arena_here(&self->ctx->arena);
    self->deadline_us = mr_add_saturating(mr_match_rows_get(&self->rows, self->partials->first).time_us, within_us - 1);
    mr_arena_rewind(&self->ctx->arena, mark);
}

static void drop_starts_before(mr_search *self, uint64_t number)
{
    for (; self->count && self->partials->last < number; self->count--)
        self->partials++;
    if (self->count)
        self->partials->first = MR_MAX(self->partials->first, number);
    find_deadline(self);
    mr_pause(self->ctx);
}

static void drop_unneeded_rows(mr_search *self)
{
    uint64_t end = self->rows.end, for_prev = self->match->plan->rows_before ? self->match->prev_rows : 0;
    mr_match_rows_drop_before(&self->rows,
                              MR_MIN(self->count ? self->partials->first : end, end - MR_MIN(end, for_prev)));
}

/* The first row that may start the next match. A variable with no rows skips the whole match. */
static uint64_t row_to_skip_to(const mr_match_plan *plan, const mr_mapping *mapping)
{
    if (plan->skip == MR_SKIP_TO_NEXT_ROW || plan->skip == MR_SKIP_PAST_LAST_ROW)
        return plan->skip == MR_SKIP_TO_NEXT_ROW ? mapping->start + 1 : mapping->end;
    uint64_t found = mr_mapping_find(mapping, MR_MATCH_VARIABLE(plan->skip_variable), plan->skip == MR_SKIP_TO_LAST, 0);
    return MR_MAX(found, mapping->start + 1);
}

/* Whether the earliest start is settled. If its time is over, `now_us` moves up to that. */
static bool is_settled(const mr_search *self, int64_t passed_us, int64_t *now_us)
{
    if (!self->count || !self->partials->thread_count)
        return self->count;
    if (self->deadline_us > passed_us)
        return false;
    if (passed_us != MR_TIME_END)
        *now_us = MR_MAX(*now_us, self->deadline_us + 1);
    return true;
}

/* Emits the settled matches that end where the earliest does. */
static void emit_matches(mr_search *self, int64_t passed_us, int64_t *now_us)
{
    mr_arena_mark mark = mr_arena_here(&self->ctx->arena);
    mr_match_measures measures = { mr_mapping_open(self->match, &self->rows, self->partials->first,
                                                   self->partials->end) };
    mr_mapping *mapping = &measures.mapping;
    do {
        uint64_t next = self->partials->first + 1;
        if (mr_mapping_trace(mapping, self->partials->first)) {
            mr_match_emit(self->match, &measures, *now_us);
            next = row_to_skip_to(self->match->plan, mapping);
        }
        drop_starts_before(self, next);
    } while (is_settled(self, passed_us, now_us) && self->partials->end == mapping->end);
    mr_arena_rewind(&self->ctx->arena, mark);
}

static void settle(mr_search *self, int64_t passed_us, int64_t now_us)
{
    while (is_settled(self, passed_us, &now_us)) {
        const mr_partial_match *earliest = self->partials;
        bool is_all_over = !earliest->thread_count || passed_us == MR_TIME_END;
        if (earliest->end)
            emit_matches(self, passed_us, &now_us);
        else
            drop_starts_before(self, (is_all_over ? earliest->last : earliest->first) + 1);
    }
}

void mr_search_pass(mr_search *self, int64_t time_us)
{
    if (self->deadline_us > time_us)
        return;
    settle(self, time_us, MR_TIME_NONE);
    drop_unneeded_rows(self);
}

void mr_search_end(mr_search *self, int64_t now_us)
{
    settle(self, MR_TIME_END, now_us);
    mr_match_rows_drop_before(&self->rows, self->rows.end);
}

/* Rejects the partial match's first row, and ends its threads. */
static void give_up(mr_search *self, mr_partial_match *partial, const char *cause)
{
    mr_ctx *ctx = self->ctx;
    mr_match_record record = mr_match_rows_get(&self->rows, partial->first);
    mr_error_raise(&ctx->error, MR_FAULT_RECORD, self->match->op.node->where, MR_LIMIT_EXCEEDED,
                   "MATCH_RECOGNIZE gave up a partial match that starts at this row");
    mr_error_cause(&ctx->error, "%s", cause);
    mr_error_hint(&ctx->error, "Shorten WITHIN, make the conditions stricter, or partition by more columns.");
    mr_match_reject(self->match, ctx, mr_match_wide_row(self->match, ctx, &record));
    partial->thread_count = partial->threads.size = 0;
}

static bool is_past_limits(const mr_search *self)
{
    uint64_t count = 0, bytes = 0;
    for (const mr_partial_match *partial = self->partials; partial != self->partials + self->count; partial++) {
        count += MR_MAX(partial->thread_count, 1);
        bytes += partial->threads.size;
    }
    return count > MR_PARTIAL_MATCHES_MAX || bytes > MR_PARTIAL_MATCH_BYTES_MAX;
}

static void fill_in_prev(const mr_search *self, mr_match_input *input)
{
    const mr_match_plan *plan = self->match->plan;
    input->row = mr_match_wide_row(self->match, self->ctx, &input->record);
    for (uint32_t i = 0; i < plan->column_count; i++) {
        const mr_match_column *column = &plan->columns[i];
        if (column->kind != MR_MATCH_PREV || column->offset > self->rows.end - self->rows.first)
            continue;
        mr_match_record earlier = mr_match_rows_get(&self->rows, self->rows.end - column->offset);
        input->row[plan->input_count + i] = mr_match_wide_row(self->match, self->ctx, &earlier)[column->source];
    }
    input->record.columns = mr_match_pack_columns(self->match, self->ctx, input->row);
}

/* Appends a partial match that has just taken a row, unless it can no longer give a match. */
static void keep(mr_search *self, mr_partial_match partial)
{
    if (!partial.thread_count && !partial.end)
        return;
    mr_partial_match *previous = self->count ? &self->partials[self->count - 1] : NULL;
    if (previous && previous->end == partial.end && mr_bytes_equal(previous->threads, partial.threads))
        previous->last = partial.last;
    else if (!previous || self->match->plan->skip != MR_SKIP_PAST_LAST_ROW || partial.last >= self->partials->end)
        self->partials[self->count++] = partial;
}

/* Gives the row, which has this number, to every partial match and to a new one. */
static void advance(mr_search *self, mr_match_input *input, uint64_t number)
{
    const mr_partial_match *before = self->partials;
    uint64_t count = self->count;
    self->partials = mr_arena_alloc(&self->ctx->arena, (count + 1) * sizeof *self->partials);
    self->count = 0;
    for (uint64_t i = 0; i <= count; i++) {
        mr_partial_match partial =
            i < count ? before[i] : (mr_partial_match){ number, number, .threads = MR_MATCH_FIRST_THREAD };
        mr_match_step step = mr_match_advance(input, partial.threads, NULL);
        partial.threads = step.threads;
        partial.thread_count = step.count;
        partial.end = step.accepted ? number + 1 : partial.end;
        if (MR_UNLIKELY(step.overflowed))
            give_up(self, &partial,
                    mr_arena_format(&self->ctx->arena, "Its rows fit the pattern in more than %d different ways.",
                                    MR_MATCH_THREADS_MAX));
        keep(self, partial);
        mr_pause(self->ctx);
    }
    if (!count || !self->count || self->partials->first != before->first)
        find_deadline(self);
}

void mr_search_add(mr_search *self, mr_match_record record)
{
    mr_match *match = self->match;
    mr_match_input input = { match, self->ctx, record };
    if (match->plan->within_us)
        mr_search_pass(self, mr_add_saturating(record.time_us, -1));
    if (!self->count && !((record.fits | match->looking_back) & match->starting) && !match->plan->rows_before)
        return;
    if (match->prev_rows)
        fill_in_prev(self, &input);
    mr_match_rows_add(&self->rows, &input.record);
    advance(self, &input, self->rows.end - 1);
    if (MR_UNLIKELY(input.failure)) {
        self->ctx->error = *input.failure;
        mr_match_reject(match, self->ctx, input.row);
    }
    settle(self, MR_TIME_NONE, record.time_us);
    while (MR_UNLIKELY(is_past_limits(self))) {
        give_up(self, self->partials,
                mr_arena_format(&self->ctx->arena,
                                "A partition can have %d different partial matches, of %d MB in all.",
                                MR_PARTIAL_MATCHES_MAX, MR_PARTIAL_MATCH_BYTES_MAX >> 20));
        settle(self, MR_TIME_NONE, record.time_us);
    }
    drop_unneeded_rows(self);
}
