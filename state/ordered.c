/* Ordered spaces. A key's entries in memory form a tree, and each gap between neighbours is either known to be empty
 * (═) or may hide values that only RocksDB has (┄):
 *
 *     start ═ 3 ═ 5 ═ (8) ┄ 20 ┄ end
 *
 * A seek after 3 answers 5. A seek after 5 reaches 8 and reads a page from there, which makes more gaps known.
 * Here 8 is a fence: an absent entry at the end of the known gaps. An absent entry with the same kind of gap on both
 * sides leaves the tree, so no seek wades through deletions. It stays in the hash table, to override what pages bring.
 * Evicting an entry leaves an unknown gap. While the state is whole every gap is known, whatever its flag says.
 *
 * Most keys of a join have one value in a space. A value that is known to be the only one is lone: it has no range and
 * no location, and is found in its key's bucket. It gets both when a second value comes. */
#include "state/shard.h"

enum { GAPS_IN_A_PAGE = 256 };

static mr_bytes subkey_of(const mr_tree_node *node)
{
    return mr_entry_subkey(mr_entry_at(node));
}

static bool has_value(const mr_tree_node *node)
{
    return !(mr_entry_at(node)->flags & MR_ENTRY_ABSENT);
}

/* Gaps are named by the node before them, and the first by NULL. */
static bool gap_is_known(const mr_range *range, const mr_tree_node *before)
{
    return before ? mr_entry_at(before)->flags & MR_ENTRY_GAP_KNOWN : range->first_gap_known;
}

static void set_gap(mr_range *range, mr_tree_node *before, bool known)
{
    if (!before)
        range->first_gap_known = known;
    else if (known)
        mr_entry_at(before)->flags |= MR_ENTRY_GAP_KNOWN;
    else
        mr_entry_at(before)->flags &= ~MR_ENTRY_GAP_KNOWN;
}

/* The entry of the key's range, or its lone value, or NULL. */
static mr_entry *find_range_or_lone(const mr_state *state, mr_key key, mr_space space)
{
    uint32_t hash = mr_entry_table_mix(&state->table, key.hash);
    for (mr_entry *entry = mr_entry_table_first(&state->table, hash); entry; entry = mr_entry_next(entry)) {
        bool is_lone = entry->space == space && !entry->has_location && !(entry->flags & MR_ENTRY_ABSENT);
        if ((is_lone || entry->space == space + MR_SPACE_RANGE) &&
            mr_short_bytes_equal(mr_entry_key(entry), key.bytes)) {
            entry->flags |= MR_ENTRY_USED;
            return entry;
        }
    }
    return NULL;
}

static bool is_at_or_before(const mr_tree_node *node, mr_bytes subkey)
{
    return mr_bytes_compare(subkey_of(node), subkey) <= 0;
}

/* The last node at or before the subkey. Scanning, appending and taking from the front need no search. */
static mr_tree_node *find_floor(const mr_range *range, mr_bytes subkey)
{
    const mr_tree *tree = &range->tree;
    int order = range->finger ? mr_bytes_compare(subkey_of(range->finger), subkey) : 1;
    if (order == 0)
        return range->finger;
    if (!tree->root || is_at_or_before(tree->last, subkey))
        return tree->last;
    if (order < 0 && !is_at_or_before(mr_tree_step(tree, range->finger, MR_AFTER), subkey))
        return range->finger;
    if (!is_at_or_before(tree->first, subkey))
        return NULL;
    mr_tree_node *floor = NULL;
    for (mr_tree_node *node = tree->root; node;) {
        bool goes_after = is_at_or_before(node, subkey);
        floor = goes_after ? node : floor;
        node = node->child[goes_after];
    }
    return floor;
}

/* A range that has members is on no list, so it cannot be evicted from under them. */
static bool add_member(mr_range *range, mr_entry *entry)
{
    mr_member *member = &mr_entry_location_of(entry)->member;
    mr_tree_node *before = find_floor(range, mr_entry_subkey(entry));
    bool known = gap_is_known(range, before);
    if (!range->tree.root)
        mr_list_remove(&mr_entry_at(range)->link);
    mr_tree_insert(&range->tree, before, &member->node, entry->hash);
    member->range = range;
    range->finger = &member->node;
    entry->flags |= MR_ENTRY_PLACED;
    set_gap(range, &member->node, known);
    return known;
}

static void remove_member(mr_state *state, mr_entry *entry, mr_tree_node *before)
{
    mr_member *member = &mr_entry_location_of(entry)->member;
    mr_range *range = member->range;
    mr_tree_remove(&range->tree, &member->node);
    entry->flags &= ~MR_ENTRY_PLACED;
    if (range->finger == &member->node)
        range->finger = before;
    if (!range->tree.root && state->is_whole)
        mr_entry_destroy(state, mr_entry_at(range));
    else if (!range->tree.root)
        mr_list_append(&state->shard->resting, &mr_entry_at(range)->link);
}

static mr_range *find_or_create_range(mr_state *state, mr_key key, mr_space space)
{
    mr_entry *found = find_range_or_lone(state, key, space);
    if (found && found->has_location)
        return &mr_entry_location_of(found)->range;
    mr_entry_name name = mr_entry_table_name(&state->table, key, space + MR_SPACE_RANGE, MR_NO_SUBKEY);
    mr_range *range = &mr_entry_location_of(mr_entry_create(state, &name, 0, false))->range;
    *range = (mr_range){ .first_gap_known = found || state->is_whole };
    if (found)
        add_member(range, mr_entry_with_location(state, mr_expiry_split(state, found)));
    return range;
}

bool mr_ordered_is_known(mr_state *state, mr_key key, mr_space space, mr_bytes subkey)
{
    const mr_entry *found = find_range_or_lone(state, key, space);
    if (!found || !found->has_location)
        return found;
    const mr_range *range = &mr_entry_location_of(found)->range;
    return gap_is_known(range, find_floor(range, subkey));
}

bool mr_ordered_is_vacant(mr_state *state, mr_key key, mr_space space)
{
    return state->is_whole && !find_range_or_lone(state, key, space);
}

bool mr_state_knows_earlier(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey)
{
    const mr_entry *first = find_range_or_lone(state, caller->key, space);
    if (first && first->has_location) {
        const mr_tree_node *node = mr_entry_location_of(first)->range.tree.first;
        first = node && has_value(node) ? mr_entry_at(node) : NULL;
    }
    return first && mr_bytes_compare(mr_entry_subkey(first), subkey) < 0;
}

bool mr_ordered_place(mr_state *state, mr_key key, mr_entry *entry)
{
    return add_member(find_or_create_range(state, key, entry->space), entry) || state->is_whole;
}

void mr_ordered_tidy(mr_state *state, mr_entry *entry)
{
    if (!(entry->flags & MR_ENTRY_PLACED) || !(entry->flags & MR_ENTRY_ABSENT))
        return;
    mr_member *member = &mr_entry_location_of(entry)->member;
    mr_tree_node *before = mr_tree_step(&member->range->tree, &member->node, MR_BEFORE);
    if (state->is_whole || gap_is_known(member->range, before) == gap_is_known(member->range, &member->node))
        remove_member(state, entry, before);
}

void mr_ordered_evict(mr_state *state, mr_entry *entry)
{
    mr_member *member = &mr_entry_location_of(entry)->member;
    mr_tree_node *before = mr_tree_step(&member->range->tree, &member->node, MR_BEFORE);
    set_gap(member->range, before, false);
    remove_member(state, entry, before);
}

typedef struct {
    mr_state *state;
    mr_state_caller *caller;
    mr_space space;
    int side;       /* That it moves to. */
    bool inclusive; /* Of `from`. */
    bool from_end;  /* In place of `from`. */
    mr_bytes from;
} seeker;

/* Puts the subkey in the tree: as memory has it, or else with RocksDB's value, or else as a fence. */
static mr_tree_node *take_in(const seeker *seek, mr_range *range, mr_bytes subkey, const mr_bytes *value)
{
    mr_state *state = seek->state;
    mr_entry_name name = mr_entry_table_name(&state->table, seek->caller->key, seek->space, subkey);
    mr_entry *entry = mr_entry_table_find(&state->table, &name);
    if (!entry) {
        entry = mr_entry_create(state, &name, value ? value->size : 0, false);
        if (value)
            entry = mr_entry_set_value(state, entry, *value);
    }
    if (!(entry->flags & MR_ENTRY_PLACED)) {
        entry = mr_entry_with_location(state, mr_expiry_split(state, entry));
        add_member(range, entry);
    }
    return &mr_entry_location_of(entry)->member.node;
}

/* From `start` to `end`; NULL is the edge of the range. It stops short if many entries were written in between. */
static void mark_known(const seeker *seek, mr_range *range, mr_tree_node *start, const mr_tree_node *end)
{
    mr_tree_node *node = start;
    for (int gaps = 0; gaps == 0 || (node && node != end && gaps < GAPS_IN_A_PAGE); gaps++) {
        mr_tree_node *beyond = mr_tree_step(&range->tree, node, seek->side);
        set_gap(range, seek->side == MR_AFTER ? node : beyond, true);
        if (node)
            mr_ordered_tidy(seek->state, mr_entry_at(node));
        node = beyond;
    }
    if (node)
        mr_ordered_tidy(seek->state, mr_entry_at(node));
}

static void take_page(const seeker *seek, const mr_cold_read *read)
{
    mr_range *range = find_or_create_range(seek->state, seek->caller->key, seek->space);
    mr_tree_node *last = NULL;
    mr_logged_change row;
    for (mr_bytes rows = mr_buf_bytes(&read->request.rows); mr_change_read(&rows, &row);)
        last = take_in(seek, range, row.key, &row.value);
    mr_tree_node *start = seek->from_end ? NULL : take_in(seek, range, seek->from, NULL);
    if (start && seek->from.size == 0)
        set_gap(range, NULL, true); /* Nothing sorts before the empty subkey. */
    mark_known(seek, range, start, read->request.exhausted ? NULL : last);
}

static void load_page(const seeker *seek)
{
    mr_disk_read_kind kind = seek->from_end           ? MR_DISK_READ_FROM_END
                             : seek->side == MR_AFTER ? MR_DISK_READ_FORWARD
                                                      : MR_DISK_READ_BACKWARD;
    mr_cold_read *read = mr_state_read(seek->state, seek->caller, seek->space, kind, seek->from);
    if (!seek->state->is_whole) /* Preloading may have ended meanwhile. */
        take_page(seek, read);
    mr_cold_reader_close(&seek->state->shard->cold_reader, read);
}

/* False if it meets an unknown gap, in which case it has moved up to that gap. */
static bool seek_in_memory(seeker *seek, const mr_range *range, mr_tree_node **found)
{
    mr_tree_node *gap = seek->from_end ? range->tree.last : find_floor(range, seek->from);
    if (gap && !seek->from_end && mr_bytes_equal(subkey_of(gap), seek->from)) {
        *found = gap;
        if (seek->inclusive && has_value(gap))
            return true;
        if (seek->side == MR_BEFORE)
            gap = mr_tree_step(&range->tree, gap, MR_BEFORE);
    }
    while (seek->state->is_whole || gap_is_known(range, gap)) {
        *found = seek->side == MR_AFTER ? mr_tree_step(&range->tree, gap, MR_AFTER) : gap;
        if (!*found || has_value(*found))
            return true;
        seek->from = mr_bytes_copy(seek->caller->arena, subkey_of(*found));
        seek->from_end = false;
        gap = seek->side == MR_AFTER ? *found : mr_tree_step(&range->tree, *found, MR_BEFORE);
    }
    return false;
}

static bool lies_ahead(const seeker *seek, const mr_entry *entry)
{
    if (seek->from_end)
        return true;
    int order = mr_bytes_compare(mr_entry_subkey(entry), seek->from);
    return order ? (order > 0) == (seek->side == MR_AFTER) : seek->inclusive;
}

/* Nothing is evicted between a page's arrival and the next look, so each page moves the seek on, whatever the budget.
 */
static mr_entry *find_nearest(seeker *seek)
{
    for (;; load_page(seek)) {
        mr_entry *found = find_range_or_lone(seek->state, seek->caller->key, seek->space);
        if (found && !found->has_location)
            return lies_ahead(seek, found) ? found : NULL;
        mr_range *range = found ? &mr_entry_location_of(found)->range : NULL;
        mr_tree_node *node = NULL;
        if (range && seek_in_memory(seek, range, &node)) {
            range->finger = node ? node : range->finger;
            return node ? mr_entry_at(node) : NULL;
        }
        if (seek->state->is_whole)
            return NULL;
    }
}

bool mr_state_seek(mr_state *state, mr_state_caller *caller, mr_space space, mr_seek how, mr_bytes subkey,
                   mr_state_entry *found)
{
    MR_ASSERT_HOT(space >= MR_SPACE_ORDERED && space < MR_SPACES);
    seeker seek = { .state = state,
                    .caller = caller,
                    .space = space,
                    .side = how == MR_SEEK_AT_OR_AFTER || how == MR_SEEK_AFTER ? MR_AFTER : MR_BEFORE,
                    .inclusive = how == MR_SEEK_AT_OR_AFTER || how == MR_SEEK_AT_OR_BEFORE,
                    .from_end = how == MR_SEEK_LAST,
                    .from = subkey };
    mr_entry *entry = find_nearest(&seek);
    if (!entry)
        return false;
    entry->flags |= MR_ENTRY_USED;
    found->subkey = mr_bytes_copy(caller->arena, mr_entry_subkey(entry));
    found->value = mr_bytes_copy(caller->arena, mr_entry_value(entry));
    return true;
}
