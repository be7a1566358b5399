#include "rt/ops/spaces.h"

mr_route mr_route_by(mr_expr *const *exprs, uint32_t count, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    mr_eval_begin(&ctx->eval, row);
    for (uint32_t i = 0; i < count; i++) {
        mr_value value;
        if (!mr_expr_eval(exprs[i], &ctx->eval, &value))
            return MR_ROUTE_FAILED;
        mr_key_append(key, exprs[i]->type, &value);
    }
    return MR_ROUTE_SEND;
}

mr_bytes mr_subkey_join(mr_ctx *ctx, mr_bytes first, mr_bytes second)
{
    char *joint = mr_arena_alloc(&ctx->arena, first.size + second.size);
    mr_copy(joint, first.data, first.size);
    mr_copy(joint + first.size, second.data, second.size);
    return (mr_bytes){ joint, first.size + second.size };
}

mr_bytes mr_subkey_number(mr_ctx *ctx, mr_bytes first, int64_t second)
{
    mr_buf subkey = { .arena = &ctx->arena };
    mr_buf_append(&subkey, first.data, first.size);
    mr_key_append_int(&subkey, second);
    return mr_buf_bytes(&subkey);
}

mr_bytes mr_subkey_index(mr_ctx *ctx, mr_bytes first, int64_t second)
{
    mr_buf subkey = { .arena = &ctx->arena };
    mr_buf_append(&subkey, first.data, first.size);
    mr_pack_value(&subkey, &mr_type_bigint, &MR_INTEGER(second));
    return mr_buf_bytes(&subkey);
}

mr_bytes mr_subkey_after(mr_ctx *ctx, mr_bytes subkey)
{
    return mr_subkey_join(ctx, subkey, MR_BYTES("\0"));
}

bool mr_section_seek(const mr_section *section, mr_seek how, mr_bytes subkey, mr_state_entry *found)
{
    mr_bytes prefix = section->prefix;
    mr_state_entry entry;
    subkey = mr_section_subkey(section, subkey);
    bool is_found = section->bundle
                        ? mr_bundle_seek(section, how, subkey, &entry)
                        : mr_state_seek(section->state, &section->ctx->state, section->space, how, subkey, &entry);
    if (!is_found || entry.subkey.size < prefix.size ||
        !mr_bytes_equal((mr_bytes){ entry.subkey.data, prefix.size }, prefix))
        return false;
    *found = entry;
    if (prefix.size)
        found->subkey = (mr_bytes){ entry.subkey.data + prefix.size, entry.subkey.size - prefix.size };
    return true;
}

void mr_section_clear(const mr_section *section)
{
    for (mr_scan scan = mr_scan_all(section); mr_scan_next(&scan);)
        mr_section_delete(section, scan.at.subkey);
}

void mr_section_delete_before(const mr_section *section, mr_bytes subkey)
{
    for (mr_scan scan = mr_scan_all(section); mr_scan_next_before(&scan, subkey);)
        mr_section_delete(section, scan.at.subkey);
}

void mr_laps_next(const mr_laps *laps, mr_bytes *kept, size_t count)
{
    mr_arena *arena = &laps->ctx->arena;
    mr_pause(laps->ctx);
    if (!mr_laps_will_free(laps))
        return;
    mr_buf aside = { 0 };
    for (size_t i = 0; i < count; i++)
        mr_buf_append(&aside, kept[i].data, kept[i].size);
    mr_arena_rewind(arena, laps->mark);
    const char *moved = mr_arena_copy(arena, aside.data, aside.size);
    for (size_t i = 0; i < count; moved += kept[i++].size)
        kept[i].data = moved;
    mr_buf_free(&aside);
}

bool mr_scan_next(mr_scan *scan)
{
    mr_bytes kept[] = { scan->at.subkey, scan->kept };
    mr_laps_next(&scan->laps, kept, MR_COUNT(kept));
    scan->at.subkey = kept[0];
    scan->kept = kept[1];
    if (!mr_section_seek(scan->section, scan->how, kept[0], &scan->at))
        return false;
    scan->how = scan->how == MR_SEEK_AT_OR_AFTER || scan->how == MR_SEEK_AFTER ? MR_SEEK_AFTER : MR_SEEK_BEFORE;
    return true;
}
