#include "connectors/files/file_index.h"

#include <search.h>
#include <xxhash.h>

#include "connectors/files/rotated_names.h"

enum { GENERATION_BYTES_MAX = sizeof ".999.gz" - 1 };

/* The files that have had one inode, place or path. Some may have moved on since. */
typedef struct {
    uint64_t key;
    mr_known_list files;
} index_node;

static int by_key(const void *a, const void *b)
{
    return MR_ORDER(((const index_node *)a)->key, ((const index_node *)b)->key);
}

static uint64_t key_of(mr_bytes path)
{
    return XXH3_64bits(path.data, path.size);
}

mr_known_list mr_file_index_find(const mr_file_index *index, uint64_t inode_or_place)
{
    index_node *const *node = tfind(&(index_node){ inode_or_place }, &index->tree, by_key);
    return node ? (*node)->files : (mr_known_list){ 0 };
}

static void index_under(mr_file_index *index, uint64_t key, mr_known_file *file)
{
    index_node **node = tsearch(&(index_node){ key }, &index->tree, by_key);
    if (!node)
        mr_out_of_memory();
    if (!(*node)->files.count)
        *node = mr_arena_copy(&index->arena, &(index_node){ key }, sizeof **node);
    mr_known_list *files = &(*node)->files;
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i] == file)
            return;
    MR_ARENA_PUSH(&index->arena, files->items, files->count, file);
}

/* A file named app.log.1 is also found under app.log, since it may become app.log.2.gz. */
void mr_file_index_add(mr_file_index *index, mr_known_file *file)
{
    mr_bytes path = mr_bytes_of(file->listed.path), base = mr_rotated_base(path.data);
    uint64_t keys[] = { file->bookmark.inode, file->bookmark.place, key_of(path),
                        path.data[base.size] == '.' && path.size - base.size <= GENERATION_BYTES_MAX ? key_of(base)
                                                                                                     : 0 };
    for (size_t i = 0; i < MR_COUNT(keys); i++)
        if (keys[i])
            index_under(index, keys[i], file);
}

mr_known_list mr_file_index_find_path(const mr_file_index *index, mr_bytes path)
{
    return mr_file_index_find(index, key_of(path));
}

void mr_file_index_free(mr_file_index *index)
{
    mr_tree_free_nodes(index->tree);
    mr_arena_free(&index->arena);
}
