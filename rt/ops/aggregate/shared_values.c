#include "rt/ops/aggregate/shared_values.h"

#include "base/varint.h"

static int64_t name_of(const mr_group *group, const mr_aggregate *member)
{
    return group->slots[member->slot + MR_SHARED_NAME].integer;
}

/* Returns the entry's bits afterwards. */
static uint64_t count_value(const mr_group *group, const mr_aggregate *member, uint64_t seen, int sign)
{
    mr_value *slots = group->slots + member->slot;
    uint64_t bit = UINT64_C(1) << member->number;
    bool changes = sign > 0 ? !(seen & bit) : !slots[MR_SHARED_LAST_WAS_NEW].null;
    slots[MR_SHARED_LAST_WAS_NEW] = changes && sign > 0 ? MR_INTEGER(true) : MR_NULL;
    if (!changes)
        return seen;
    slots[MR_ELEMENTS_SIZE] = MR_INTEGER(slots[MR_ELEMENTS_SIZE].integer + sign);
    return seen ^ bit;
}

/* Each turn of the loop handles the first remaining call, with the other calls that use the same set. */
void mr_shared_values_change(const mr_group *group, const mr_value *partial, const mr_aggregate **members,
                             uint32_t count, int sign)
{
    mr_ctx *ctx = group->elements.ctx;
    mr_section sets = { group->elements.state, ctx, MR_SPACE_SEEN };
    while (count) {
        int64_t name = name_of(group, *members);
        mr_buf subkey = { .arena = &ctx->arena };
        mr_buf_append(&subkey, group->elements.prefix.data, group->elements.prefix.size);
        mr_pack_value(&subkey, &mr_type_bigint, &MR_INTEGER(name));
        mr_key_append(&subkey, (*members)->element, &partial[(*members)->partial + MR_PARTIAL_ELEMENT]);
        mr_bytes stored;
        uint64_t old = 0;
        if (mr_section_get(&sets, mr_buf_bytes(&subkey), &stored))
            mr_varint_read(&stored, &old);

        uint64_t seen = old;
        uint32_t left = 0;
        for (uint32_t i = 0; i < count; i++) {
            if (name_of(group, members[i]) == name)
                seen = count_value(group, members[i], seen, sign);
            else
                members[left++] = members[i];
        }
        count = left;
        if (seen == old)
            continue;
        mr_buf value = { .arena = &ctx->arena };
        mr_varint_append(&value, seen);
        if (seen)
            mr_section_put(&sets, mr_buf_bytes(&subkey), mr_buf_bytes(&value));
        else
            mr_section_delete(&sets, mr_buf_bytes(&subkey));
    }
}
