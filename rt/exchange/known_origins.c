#include "rt/exchange/known_origins.h"

#include <search.h>

static int by_key(const void *a, const void *b)
{
    return strcmp(((const mr_known_origin *)a)->key, ((const mr_known_origin *)b)->key);
}

mr_known_origin *mr_origins_find_by_key(mr_origins *origins, const char *key)
{
    mr_known_origin **known = tfind(&(mr_known_origin){ key }, &origins->tree, by_key);
    if (known)
        return *known;
    mr_arena *arena = &origins->arena;
    char *name = mr_arena_string(arena, mr_bytes_of(key + strnlen(key, MR_EDGE_ID_DIGITS))), *tab = strrchr(name, '\t');
    mr_table *table = MR_ARENA_NEW(arena, mr_table);
    table->name = name;
    if (tab)
        *tab = '\0';
    mr_known_origin *origin = MR_ARENA_NEW(arena, mr_known_origin);
    *origin = (mr_known_origin){
        mr_arena_string(arena, mr_bytes_of(key)), { table, "", tab ? tab + 1 : "" }, -1, -1, origins->first
    };
    if (!tsearch(origin, &origins->tree, by_key))
        mr_out_of_memory();
    return origins->first = origin;
}

mr_known_origin *mr_origins_find(mr_origins *origins, uint32_t shuffle_edge, mr_bytes name)
{
    origins->key.size = 0;
    mr_buf_printf(&origins->key, "%0*x", MR_EDGE_ID_DIGITS, shuffle_edge);
    mr_buf_append(&origins->key, name.data, name.size);
    return mr_origins_find_by_key(origins, mr_buf_string(&origins->key));
}

void mr_origins_free(mr_origins *origins)
{
    mr_tree_free_nodes(origins->tree);
    mr_buf_free(&origins->key);
    mr_arena_free(&origins->arena);
}
