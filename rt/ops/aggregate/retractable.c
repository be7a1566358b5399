/* Each subkey starts with its call's number. All of this is stored format:
 *
 *   a bag     element as a key → count                    in the lookup space if it only serves DISTINCT
 *   a list    position → the next equal element's position, element
 *             packed element → the first and last positions of its equals      in the lookup space
 *
 * Bags and lists share a bundle. Of equal elements in a list the earliest leaves first, which is the order in which
 * recent() drops its rows. */
#include "rt/ops/aggregate/retractable.h"

#include "expr/eval.h"
#include "rt/ops/aggregate/aggregates.h"
#include "rt/ops/bundle.h"

enum { SIZE, NEXT_POSITION }; /* A call's first slots. Only a list has the second. */

typedef struct mr_retractable_call {
    const mr_aggregate_call *spec;
    const mr_accumulator *accumulator;
    const mr_retraction *retraction; /* NULL if the function holds elements, or must be computed again. */
    mr_holding holds;
    bool distinct;
    const mr_type *element;
    mr_space space;
    uint32_t first_slot, own_slot, end_slot; /* Those from `own_slot` on are the function's. */
    uint32_t number;
} member;

typedef struct mr_entry_change {
    struct mr_entry_change *earlier;
    mr_space space;
    mr_bytes subkey, old; /* `old` is empty if there was no entry. */
} entry_change;

/* The space for entries that are looked up and never scanned. */
static mr_space lookup_space(const mr_retractable_calls *calls)
{
    return calls->is_clearable ? MR_SPACE_TIMELINE : MR_SPACE_SEEN;
}

static const mr_type *type_of_elements(mr_arena *arena, const member *call)
{
    if (call->retraction && call->retraction->element_of)
        return call->retraction->element_type;
    mr_type *tuple = MR_ARENA_NEW(arena, mr_type);
    tuple->kind = MR_STRUCT;
    for (uint32_t i = 0; i < call->accumulator->arity; i++)
        mr_schema_add(arena, tuple, call->spec->call->args[i]->type);
    return tuple->field_count == 1 ? tuple->fields->type : tuple;
}

static member describe(mr_arena *arena, const mr_aggregate_call *spec, mr_retractable_calls *calls)
{
    mr_type *slots = &calls->slots;
    const mr_accumulator *accumulator = mr_accumulator_of(spec->call);
    const mr_retraction *retraction = accumulator->retraction.apply ? &accumulator->retraction : NULL;
    mr_holding wanted = retraction ? retraction->holds : accumulator->holds ? accumulator->holds : MR_HOLDS_LIST;
    bool distinct = accumulator->distinct || (spec->distinct && !accumulator->ignores_repeats);
    member call = { spec, accumulator, retraction, distinct ? MR_HOLDS_BAG : wanted, distinct };
    call.element = type_of_elements(arena, &call);
    call.space = wanted ? MR_SPACE_ELEMENTS : lookup_space(calls);
    call.first_slot = mr_schema_add(arena, slots, &mr_type_bigint);
    if (call.holds == MR_HOLDS_LIST)
        mr_schema_add(arena, slots, &mr_type_bigint);
    call.own_slot = slots->field_count;
    for (uint32_t i = 0; i < (retraction ? retraction->slot_count : accumulator->slot_count); i++)
        mr_schema_add(arena, slots, retraction ? retraction->slot_type : accumulator->slots[i]);
    call.end_slot = slots->field_count;
    return call;
}

void mr_retractable_calls_init(mr_retractable_calls *self, mr_arena *arena, const mr_aggregate_call *calls,
                               const uint32_t *numbers, uint32_t count, bool is_clearable)
{
    *self = (mr_retractable_calls){ MR_ARENA_ARRAY(arena, member, count), count, { MR_STRUCT }, is_clearable };
    for (uint32_t i = 0; i < count; i++) {
        self->calls[i] = describe(arena, &calls[i], self);
        self->calls[i].number = numbers ? numbers[i] : i;
    }
}

/* Leaves `count` at 0 if the call leaves the row out. */
static bool evaluate(const mr_aggregate_call *spec, mr_ctx *ctx, mr_element *element)
{
    const mr_accumulator *accumulator = mr_accumulator_of(spec->call);
    const mr_expr *call = spec->call;
    mr_value passes = MR_INTEGER(true), weight = MR_INTEGER(1);
    *element = (mr_element){ MR_NULL };
    if (spec->filter && !mr_expr_eval(spec->filter, &ctx->eval, &passes))
        return false;
    if (passes.null || !passes.integer)
        return true;
    mr_value *args = mr_values_alloc(&ctx->arena, accumulator->arity);
    for (uint32_t i = 0; i < accumulator->arity; i++) {
        if (!mr_expr_eval(call->args[i], &ctx->eval, &args[i]))
            return false;
        if (args[i].null && (!accumulator->takes_nulls || spec->ignore_nulls))
            return true;
    }
    if (accumulator->weight_arg && !mr_accumulator_weight(call, &ctx->eval, &weight))
        return false;
    element->value = accumulator->arity == 1 ? *args : MR_LIST(args, accumulator->arity);
    element->count = weight.integer;
    if (!accumulator->retraction.element_of)
        return true;
    if (!accumulator->retraction.element_of(&(mr_summary){ call, &ctx->eval }, args, &element->value))
        return false;
    element->count = !element->value.null;
    return true;
}

bool mr_retractable_try_call(const mr_aggregate_call *call, mr_ctx *ctx)
{
    bool may_fail = call->filter || mr_accumulator_of(call->call)->weight_arg;
    for (uint32_t i = 0; i < call->call->arg_count; i++)
        may_fail |= call->call->args[i]->arg_count > 0;
    return !may_fail || evaluate(call, ctx, &(mr_element){ 0 });
}

/* One call's elements. */
typedef struct {
    mr_elements elements;
    mr_retractable_group *group;
    const member *call;
    mr_section section;
    mr_bytes at;
} cursor;

static mr_bytes subkey_of(const cursor *self, const mr_value *value_or_place)
{
    mr_buf subkey = { .arena = &self->section.ctx->arena };
    if (self->call->holds == MR_HOLDS_LIST)
        mr_key_append_int(&subkey, value_or_place->integer);
    else
        mr_key_append(&subkey, self->call->element, value_or_place);
    return mr_buf_bytes(&subkey);
}

static bool move(cursor *self, mr_seek how, mr_element *found)
{
    mr_arena *arena = &self->section.ctx->arena;
    mr_state_entry entry;
    mr_pause(self->section.ctx);
    if (!mr_section_seek(&self->section, how, self->at, &entry))
        return false;
    self->at = entry.subkey;
    int64_t number = mr_key_read_int(&entry.value);
    if (self->call->holds == MR_HOLDS_LIST)
        *found = (mr_element){ mr_unpack_value(&entry.value, self->call->element, arena), 1,
                               mr_key_read_int(&entry.subkey) };
    else
        *found =
            (mr_element){ mr_key_read(&entry.subkey, self->call->element, arena), self->call->distinct ? 1 : number };
    return true;
}

static bool seek(mr_elements *elements, const mr_value *from, mr_element *found)
{
    cursor *self = (cursor *)elements;
    self->at = from ? subkey_of(self, from) : MR_NO_SUBKEY;
    return move(self, MR_SEEK_AT_OR_AFTER, found);
}

static bool step(mr_elements *elements, bool forward, mr_element *found)
{
    return move((cursor *)elements, forward ? MR_SEEK_AFTER : MR_SEEK_BEFORE, found);
}

static mr_section section_of(mr_retractable_group *group, mr_space space, mr_bytes prefix)
{
    if (space == MR_SPACE_ELEMENTS && !group->bundle)
        mr_bundle_init(group->bundle = mr_arena_alloc(&group->ctx->arena, sizeof *group->bundle));
    return (mr_section){ group->state, group->ctx, space, prefix, space == MR_SPACE_ELEMENTS ? group->bundle : NULL };
}

void mr_retractable_store_entries(const mr_retractable_group *group)
{
    if (group->bundle)
        mr_bundle_store(&(mr_section){ group->state, group->ctx, MR_SPACE_ELEMENTS, .bundle = group->bundle });
}

static cursor cursor_over(mr_retractable_group *group, const member *call)
{
    const mr_value *size = &group->slots[call->first_slot + SIZE];
    mr_bytes prefix = call->holds ? mr_subkey_index(group->ctx, MR_NO_SUBKEY, call->number) : MR_NO_SUBKEY;
    mr_elements elements = { size->null ? 0 : size->integer, seek, step };
    return (cursor){ elements, group, call, section_of(group, call->space, prefix) };
}

static mr_summary summary_of(cursor *self)
{
    return (mr_summary){ self->call->spec->call, &self->group->ctx->eval, self->group->slots + self->call->own_slot,
                         &self->elements };
}

static void write_entry(mr_retractable_group *group, mr_space space, mr_bytes subkey, mr_bytes value)
{
    mr_section section = section_of(group, space, MR_NO_SUBKEY);
    if (value.size)
        mr_section_put(&section, subkey, value);
    else
        mr_section_delete(&section, subkey);
}

static mr_bytes read_entry(const mr_section *section, mr_bytes subkey)
{
    mr_bytes value;
    return mr_section_get(section, subkey, &value) ? value : (mr_bytes){ 0 };
}

/* Writes an entry, and notes its old value for an undo. An empty value means that there is no entry. */
static void replace_entry(mr_retractable_group *group, const mr_section *section, mr_bytes subkey, mr_bytes old,
                          mr_bytes value)
{
    entry_change *change = MR_ARENA_NEW(&group->ctx->arena, entry_change);
    *change = (entry_change){ group->changes, section->space, mr_section_subkey(section, subkey), old };
    group->changes = change;
    write_entry(group, change->space, change->subkey, value);
}

void mr_retractable_undo_entries(mr_retractable_group *group)
{
    for (; group->changes; group->changes = group->changes->earlier)
        write_entry(group, group->changes->space, group->changes->subkey, group->changes->old);
}

static mr_bytes number_bytes(mr_ctx *ctx, int64_t number)
{
    return mr_subkey_number(ctx, MR_NO_SUBKEY, number);
}

/* Applies the element to its bag, and sets its `count` to the change that the aggregate function should see. Returns
 * whether no equal element is left. */
static bool change_bag(cursor *self, mr_element *element)
{
    self->at = subkey_of(self, &element->value);
    mr_bytes stored = read_entry(&self->section, self->at), unread = stored;
    int64_t old = stored.size ? mr_key_read_int(&unread) : 0, count = MR_MAX(old + element->count, 0);
    replace_entry(self->group, &self->section, self->at, stored,
                  count ? number_bytes(self->section.ctx, count) : (mr_bytes){ 0 });
    element->count = self->call->distinct ? (count > 0) - (old > 0) : count - old;
    return count == 0;
}

static void change_list(cursor *self, mr_element *element)
{
    mr_retractable_group *group = self->group;
    mr_ctx *ctx = group->ctx;
    mr_buf packed = { .arena = &ctx->arena };
    mr_pack_value(&packed, self->call->element, &element->value);
    mr_bytes value = mr_buf_bytes(&packed), none = { 0 };
    mr_section equals = { group->state, ctx, lookup_space(group->calls), self->section.prefix };
    mr_bytes ends = read_entry(&equals, value), unread = ends;
    int64_t first = ends.size ? mr_key_read_int(&unread) : -1, last = ends.size ? mr_key_read_int(&unread) : -1;
    if (element->count > 0) {
        mr_value *next = &group->slots[self->call->first_slot + NEXT_POSITION];
        element->place = next->null ? 0 : next->integer;
        *next = MR_INTEGER(element->place + 1);
        self->at = number_bytes(ctx, element->place);
        mr_bytes unlinked = mr_subkey_join(ctx, number_bytes(ctx, -1), value);
        replace_entry(group, &self->section, self->at, none, unlinked);
        if (last >= 0)
            replace_entry(group, &self->section, number_bytes(ctx, last), unlinked,
                          mr_subkey_join(ctx, self->at, value));
        first = first < 0 ? element->place : first;
        last = element->place;
    } else if (first >= 0) {
        element->place = first;
        self->at = number_bytes(ctx, first);
        mr_bytes entry = unread = read_entry(&self->section, self->at);
        first = mr_key_read_int(&unread);
        replace_entry(group, &self->section, self->at, entry, none);
    } else {
        element->count = 0;
    }
    replace_entry(group, &equals, value, ends,
                  first < 0 ? none : mr_subkey_number(ctx, number_bytes(ctx, first), last));
}

/* For a mergeable function with no retraction. */
static bool merge_element(cursor *self, const mr_value *element)
{
    const mr_accumulator *accumulator = self->call->accumulator;
    const mr_value *args = accumulator->arity == 1 ? element : element->list.items;
    mr_summary summary = summary_of(self), lifted = summary;
    if (!summary.slots->null)
        lifted.slots = mr_nulls(self->group->ctx, accumulator->slot_count);
    if (!(accumulator->lift ? accumulator->lift(&lifted, args, 0) : mr_give(lifted.slots, *args)))
        return false;
    if (lifted.slots != summary.slots)
        accumulator->merge(&summary, lifted.slots);
    return true;
}

static bool apply_element(cursor *self, mr_element element)
{
    const member *call = self->call;
    mr_value *slots = self->group->slots;
    bool is_gone = call->holds == MR_HOLDS_BAG && change_bag(self, &element), was_empty = !self->elements.size;
    if (call->holds == MR_HOLDS_LIST)
        change_list(self, &element);
    if (!element.count)
        return true;
    self->elements.size += element.count;
    if (self->elements.size <= 0) {
        for (uint32_t i = call->first_slot; i < call->end_slot; i++)
            slots[i] = MR_NULL;
        return true;
    }
    slots[call->first_slot + SIZE] = MR_INTEGER(self->elements.size);
    mr_summary summary = summary_of(self);
    if (call->retraction)
        call->retraction->apply(&summary, &element, is_gone);
    else if (call->accumulator->note)
        call->accumulator->note(&summary, &element.value, element.count);
    else if (!call->accumulator->holds && element.count < 0)
        *summary.slots = MR_NULL; /* The result computes it again. */
    else if (!call->accumulator->holds && (was_empty || !summary.slots->null))
        return merge_element(self, &element.value);
    return true;
}

/* The row is evaluated whole before any entry is read, since a read may suspend. */
bool mr_retractable_apply(mr_retractable_group *group, const mr_value *row, int sign)
{
    const mr_retractable_calls *calls = group->calls;
    mr_element *elements = mr_arena_alloc(&group->ctx->arena, calls->count * sizeof *elements);
    mr_eval_begin(&group->ctx->eval, row);
    for (uint32_t i = 0; i < calls->count; i++)
        if (MR_UNLIKELY(group->skips) && sign < 0 && group->skips[i])
            elements[i].count = 0;
        else if (!evaluate(calls->calls[i].spec, group->ctx, &elements[i]))
            return false;
    for (uint32_t i = 0; i < calls->count; i++) {
        if (!elements[i].count)
            continue;
        cursor own = cursor_over(group, &calls->calls[i]);
        elements[i].count *= sign;
        if (!apply_element(&own, elements[i]))
            return false;
    }
    return true;
}

static bool merge_all_elements(cursor *self)
{
    mr_element element;
    for (bool more = seek(&self->elements, NULL, &element); more; more = step(&self->elements, true, &element))
        if (!merge_element(self, &element.value)) {
            *summary_of(self).slots = MR_NULL;
            return false;
        }
    return true;
}

static bool result_of(cursor *self, mr_value *out)
{
    const mr_accumulator *accumulator = self->call->accumulator;
    mr_summary summary = summary_of(self);
    if (!self->elements.size)
        return mr_give(out, accumulator->empty);
    if (self->call->retraction) {
        mr_value *usual = mr_nulls(self->group->ctx, accumulator->slot_count);
        self->call->retraction->summarize(&summary, self->elements.size, usual);
        summary.slots = usual;
    } else if (!accumulator->holds && summary.slots->null && !merge_all_elements(self)) {
        return false;
    }
    return accumulator->result ? accumulator->result(&summary, out) : mr_give(out, *summary.slots);
}

bool mr_retractable_results(mr_retractable_group *group, mr_value *out)
{
    for (uint32_t i = 0; i < group->calls->count; i++) {
        const member *call = &group->calls->calls[i];
        if (!out && !call->accumulator->overflows && !call->accumulator->lists)
            continue;
        cursor own = cursor_over(group, call);
        if (!mr_accumulator_check_length(call->spec->call, &group->ctx->eval, own.elements.size) ||
            ((out || call->accumulator->overflows) && !result_of(&own, out ? &out[i] : &(mr_value){ 0 })))
            return false;
    }
    return true;
}
