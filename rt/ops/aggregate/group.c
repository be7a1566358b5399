/* Elements are entries under the group's id and the member's number. A list's is (position → element), and a bag's is
 * (element as a key → count). Under DISTINCT, an accumulator takes in each element when its count leaves zero. When a
 * count returns to zero the accumulator is stale, and is rebuilt from the bag if its result is asked for. */
#include "rt/ops/aggregate/group.h"

#include <stdlib.h>

#include "expr/eval.h"
#include "rt/ops/aggregate/shared_values.h"

static bool is_mergeable(const mr_aggregate *member)
{
    return member->accumulator->holds == MR_HOLDS_NOTHING;
}

static mr_section section_of(const mr_group *group, const mr_aggregate *member)
{
    mr_section section = group->elements;
    section.prefix = mr_subkey_index(section.ctx, section.prefix, member->number);
    if (group->aggregates->permanent && is_mergeable(member))
        section.space = MR_SPACE_SEEN;
    return section;
}

static mr_bytes pack(mr_ctx *ctx, const mr_type *type, const mr_value *value)
{
    mr_buf packed = { .arena = &ctx->arena };
    mr_pack_value(&packed, type, value);
    return mr_buf_bytes(&packed);
}

static mr_bytes key_of(mr_ctx *ctx, const mr_aggregate *member, const mr_value *element)
{
    mr_buf key = { .arena = &ctx->arena };
    mr_key_append(&key, member->element, element);
    return mr_buf_bytes(&key);
}

static mr_element read_element(mr_ctx *ctx, const mr_aggregate *member, mr_state_entry entry)
{
    if (member->holds == MR_HOLDS_LIST)
        return (mr_element){ mr_unpack_value(&entry.value, member->element, &ctx->arena), 1 };
    return (mr_element){ mr_key_read(&entry.subkey, member->element, &ctx->arena),
                         mr_unpack_value(&entry.value, &mr_type_bigint, &ctx->arena).integer };
}

static void accumulate_element(mr_ctx *ctx, const mr_aggregate *member, mr_value *slots, const mr_value *element)
{
    mr_value *lifted = mr_nulls(ctx, member->accumulator->slot_count);
    const mr_value *args = member->accumulator->arity == 1 ? element : element->list.items;
    if (mr_aggregate_lift(member, ctx, args, 0, lifted))
        mr_aggregate_merge(member, ctx, slots + MR_ELEMENTS_SLOTS, lifted);
}

static void add_to_slot(mr_value *slot, int64_t amount)
{
    *slot = MR_INTEGER(slot->integer + amount);
}

/* Changes an element's count in its bag. Returns the change that the aggregate function should see. */
static int64_t change_count(const mr_section *bag, const mr_aggregate *member, const mr_value *element, int64_t change,
                            mr_value *slots)
{
    mr_ctx *ctx = bag->ctx;
    mr_bytes key = key_of(ctx, member, element), stored;
    int64_t old =
        mr_section_get(bag, key, &stored) ? mr_unpack_value(&stored, &mr_type_bigint, &ctx->arena).integer : 0;
    if (old > 1 && change == 1 && bag->space == MR_SPACE_SEEN)
        return 0; /* Only a rejected row is ever taken back, and that leaves it above zero. */
    int64_t count = old + change;
    if (count)
        mr_section_put(bag, key, pack(ctx, &mr_type_bigint, &MR_INTEGER(count)));
    else
        mr_section_delete(bag, key);
    if (member->accumulator->capacity)
        add_to_slot(&slots[MR_ELEMENTS_SLOTS + MR_PURGE_ELEMENTS], (count > 0) - (old > 0));
    return member->distinct ? (count > 0) - (old > 0) : change;
}

static void change_element(const mr_group *group, const mr_aggregate *member, mr_element change, mr_bytes position)
{
    mr_section section = section_of(group, member);
    mr_ctx *ctx = section.ctx;
    mr_value *slots = group->slots + member->slot;
    int64_t size = slots[MR_ELEMENTS_SIZE].integer;
    if (member->holds == MR_HOLDS_BAG) {
        change.count = change_count(&section, member, &change.value, change.count, slots);
    } else {
        position = position.size ? position : mr_subkey_number(ctx, position, MR_MIN(size, size + change.count));
        if (change.count > 0)
            mr_section_put(&section, position, pack(ctx, member->element, &change.value));
        else
            mr_section_delete(&section, position);
    }
    slots[MR_ELEMENTS_SIZE] = MR_INTEGER(size + change.count);
    if (!change.count || member->accumulator->counts)
        return;
    if (member->accumulator->note)
        member->accumulator->note(&(mr_summary){ member->spec->call, &ctx->eval, slots + MR_ELEMENTS_SLOTS },
                                  &change.value, change.count);
    else if (is_mergeable(member) && change.count > 0)
        accumulate_element(ctx, member, slots, &change.value);
    else if (is_mergeable(member))
        slots[MR_ELEMENTS_STALE] = MR_INTEGER(true);
}

static void change_elements(const mr_group *group, const mr_value *partial, mr_bytes position, int sign)
{
    const mr_aggregate *sharing[MR_SHARED_CALLS_MAX];
    uint32_t sharing_count = 0;
    for (uint32_t i = 0; i < group->aggregates->holder_count; i++) {
        const mr_aggregate *member = group->aggregates->holders[i];
        const mr_value *own = partial + member->partial;
        if (own[MR_PARTIAL_WEIGHT].null)
            continue;
        if (mr_shares_values(group->aggregates, member, group->slots + member->slot))
            sharing[sharing_count++] = member;
        else
            change_element(group, member,
                           (mr_element){ own[MR_PARTIAL_ELEMENT], sign * own[MR_PARTIAL_WEIGHT].integer }, position);
    }
    if (sharing_count)
        mr_shared_values_change(group, partial, sharing, sharing_count, sign);
}

void mr_group_hold(const mr_group *group, const mr_value *partial, mr_bytes position)
{
    change_elements(group, partial, position, 1);
}

void mr_group_release(const mr_group *group, const mr_value *partial, mr_bytes position)
{
    change_elements(group, partial, position, -1);
}

void mr_group_absorb(const mr_group *group, const mr_group *other)
{
    for (uint32_t i = 0; i < group->aggregates->holder_count; i++) {
        const mr_aggregate *member = group->aggregates->holders[i];
        mr_section section = section_of(other, member);
        for (mr_scan scan = mr_scan_all(&section); mr_scan_next(&scan);) {
            change_element(group, member, read_element(section.ctx, member, scan.at), scan.at.subkey);
            mr_section_delete(&section, scan.at.subkey);
        }
        uint32_t offset = member->slot + MR_ELEMENTS_SLOTS + MR_PURGE_OFFSET;
        if (member->accumulator->capacity)
            add_to_slot(&group->slots[offset], other->slots[offset].integer);
    }
    if (mr_history_has_edits(&group->aggregates->history))
        mr_group_clear(other); /* The elements of calls that are gone. */
}

static int by_count(const void *a, const void *b)
{
    return MR_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

/* Shrinks a bag. At least half of its elements are removed, so that the amortised cost for each row is constant. */
static void purge(const mr_group *group, const mr_aggregate *member, mr_value *slots)
{
    mr_section bag = section_of(group, member);
    size_t size = 0, size_max = (size_t)slots[MR_PURGE_ELEMENTS].integer;
    int64_t *counts = MR_ARENA_ARRAY(&bag.ctx->arena, int64_t, size_max);
    for (mr_scan scan = mr_scan_all(&bag); size < size_max && mr_scan_next(&scan);)
        counts[size++] = read_element(bag.ctx, member, scan.at).count;
    qsort(counts, size, sizeof *counts, by_count);
    int64_t median = counts[size / 2];
    for (mr_scan scan = mr_scan_all(&bag); mr_scan_next(&scan);) {
        mr_element element = read_element(bag.ctx, member, scan.at);
        change_element(group, member, (mr_element){ element.value, -MR_MIN(element.count, median) }, MR_NO_SUBKEY);
    }
    add_to_slot(&slots[MR_PURGE_OFFSET], median);
}

void mr_group_purge(const mr_group *group)
{
    for (uint32_t i = 0; i < group->aggregates->holder_count; i++) {
        const mr_aggregate *member = group->aggregates->holders[i];
        mr_value *slots = group->slots + member->slot + MR_ELEMENTS_SLOTS;
        uint32_t capacity = member->accumulator->capacity;
        if (capacity && !member->distinct && slots[MR_PURGE_ELEMENTS].integer > capacity)
            purge(group, member, slots);
    }
}

void mr_group_clear(const mr_group *group)
{
    if (group->aggregates->holder_count || group->aggregates->history.has_had_elements)
        mr_section_clear(&group->elements);
}

typedef struct {
    mr_elements elements;
    const mr_aggregate *member;
    mr_section section;
    mr_bytes at;
    mr_laps laps;
} element_reader;

static bool read_next(element_reader *reader, mr_seek how, mr_element *found)
{
    const mr_aggregate *member = reader->member;
    mr_state_entry entry;
    /* The other functions keep what they have read. */
    if (member->accumulator->note || is_mergeable(member))
        mr_laps_next(&reader->laps, &reader->at, 1);
    else
        mr_pause(reader->section.ctx);
    if (!mr_section_seek(&reader->section, how, reader->at, &entry))
        return false;
    reader->at = entry.subkey;
    *found = read_element(reader->section.ctx, member, entry);
    found->count = member->distinct ? 1 : found->count;
    return true;
}

static bool seek_element(mr_elements *elements, const mr_value *from, mr_element *found)
{
    element_reader *reader = (element_reader *)elements;
    reader->laps = mr_laps_begin(reader->section.ctx);
    reader->at = from ? key_of(reader->section.ctx, reader->member, from) : MR_NO_SUBKEY;
    return read_next(reader, MR_SEEK_AT_OR_AFTER, found);
}

static bool step_element(mr_elements *elements, bool forward, mr_element *found)
{
    return read_next((element_reader *)elements, forward ? MR_SEEK_AFTER : MR_SEEK_BEFORE, found);
}

static void accumulate_again(element_reader *reader, mr_value *slots)
{
    mr_elements *elements = &reader->elements;
    mr_element element;
    slots[MR_ELEMENTS_STALE] = slots[MR_ELEMENTS_SLOTS] = MR_NULL;
    for (bool more = seek_element(elements, NULL, &element); more; more = step_element(elements, true, &element))
        accumulate_element(reader->section.ctx, reader->member, slots, &element.value);
}

static bool check_length(const mr_group *group, const mr_aggregate *member)
{
    return mr_accumulator_check_length(member->spec->call, &group->elements.ctx->eval,
                                       group->slots[member->slot + MR_ELEMENTS_SIZE].integer);
}

static bool held_result(const mr_group *group, const mr_aggregate *member, mr_value *out)
{
    mr_ctx *ctx = group->elements.ctx;
    mr_value *slots = group->slots + member->slot;
    int64_t size = slots[MR_ELEMENTS_SIZE].integer;
    if (!size)
        return mr_give(out, member->accumulator->empty);
    element_reader reader = { { size, seek_element, step_element }, member, section_of(group, member) };
    if (is_mergeable(member)) {
        if (!slots[MR_ELEMENTS_STALE].null)
            accumulate_again(&reader, slots);
        return mr_aggregate_result(member, ctx, slots + MR_ELEMENTS_SLOTS, out);
    }
    mr_summary summary = { member->spec->call, &ctx->eval, slots + MR_ELEMENTS_SLOTS, &reader.elements };
    return check_length(group, member) && member->accumulator->result(&summary, out);
}

bool mr_group_check(const mr_group *group)
{
    mr_value unused;
    for (uint32_t i = 0; i < group->aggregates->holder_count; i++) {
        const mr_aggregate *member = group->aggregates->holders[i];
        if (!check_length(group, member) || (member->accumulator->overflows && !held_result(group, member, &unused)))
            return false;
    }
    return mr_aggregates_check(group->aggregates, group->elements.ctx, group->slots);
}

bool mr_group_results(const mr_group *group, mr_value *out)
{
    for (uint32_t i = 0; i < group->aggregates->count; i++) {
        const mr_aggregate *member = &group->aggregates->members[i];
        mr_value *slots = group->slots + member->slot;
        if (member->accumulator->counts) /* The first slot is the count, or the number of elements. */
            mr_value_store(&out[i], slots->null ? member->accumulator->empty : *slots);
        else if (member->holds ? !held_result(group, member, &out[i])
                               : !mr_aggregate_result(member, group->elements.ctx, slots, &out[i]))
            return false;
    }
    return true;
}
