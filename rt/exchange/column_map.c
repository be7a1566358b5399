#include "rt/exchange/column_map.h"

#include <stdlib.h>

#include "expr/encode.h"
#include "sql/parser/ast.h"

enum { LINEAGE, NAME, TYPE, PARTS };

typedef struct {
    mr_bytes (*items)[PARTS];
    uint32_t count;
} column_list;

const char *mr_columns_describe(const mr_node *keyed, uint32_t port, mr_arena *arena)
{
    const mr_node *input = keyed->inputs[port];
    mr_buf text = { .arena = arena };
    for (uint32_t i = 0; i < input->schema->field_count; i++) {
        const mr_field *field = &input->schema->fields[i];
        const char *parts[PARTS] = { keyed->lineage[port][i], field->name, mr_type_ddl(arena, field->type) };
        for (size_t k = 0; k < PARTS; k++)
            mr_buf_printf(&text, "%zu:%s", input->live[i] ? strlen(parts[k]) : 0, input->live[i] ? parts[k] : "");
    }
    return mr_buf_string(&text);
}

static mr_bytes take_part(const char **text)
{
    char *colon;
    size_t size = strtoul(*text, &colon, 10);
    const char *start = colon + (*colon != '\0');
    *text = start + strnlen(start, size);
    return (mr_bytes){ start, (size_t)(*text - start) };
}

static column_list parse(const char *text, mr_arena *arena)
{
    column_list list = { 0 };
    for (; *text; list.count++) {
        list.items = mr_arena_grow(arena, list.items, list.count, sizeof *list.items);
        for (size_t k = 0; k < PARTS; k++)
            list.items[list.count][k] = take_part(&text);
    }
    return list;
}

static int find_column(const column_list *list, const mr_bytes *wanted)
{
    for (size_t by = LINEAGE; by <= NAME && wanted[TYPE].size; by++)
        for (uint32_t i = 0; i < list->count; i++)
            if (mr_bytes_equal(list->items[i][by], wanted[by]) && mr_bytes_equal(list->items[i][TYPE], wanted[TYPE]))
                return (int)i;
    return -1;
}

const char *mr_columns_missing(const char *sent, const char *wanted, mr_arena *arena)
{
    column_list have = parse(sent, arena), need = parse(wanted, arena);
    for (uint32_t i = 0; i < need.count; i++)
        if (need.items[i][TYPE].size && find_column(&have, need.items[i]) < 0)
            return mr_arena_string(arena, need.items[i][NAME]);
    return NULL;
}

bool mr_column_map_init(mr_column_map *map, mr_bytes sent, const char *own, const mr_type *own_schema, mr_arena *arena)
{
    map->sent = mr_arena_string(arena, sent);
    column_list have = parse(map->sent, arena), need = parse(own, arena);
    mr_field *fields = MR_ARENA_ARRAY(arena, mr_field, have.count);
    map->own_schema = own_schema;
    map->sources = MR_ARENA_ARRAY(arena, int, own_schema->field_count);
    for (uint32_t i = 0; i < own_schema->field_count; i++) {
        map->sources[i] = i < need.count ? find_column(&have, need.items[i]) : -1;
        if (map->sources[i] >= 0)
            fields[map->sources[i]].type = own_schema->fields[i].type;
    }
    for (uint32_t i = 0; i < have.count; i++) {
        mr_bytes type = have.items[i][TYPE];
        fields[i].name = "";
        if (!fields[i].type)
            fields[i].type = type.size ? mr_sql_parse_type(&(mr_binder){ arena, &(mr_error){ 0 } }, type, MR_NO_SPAN)
                                       : &mr_type_void;
        if (!fields[i].type)
            return false;
    }
    map->sent_schema = mr_type_struct(arena, fields, have.count);
    return true;
}

void mr_column_map_repack(const mr_column_map *map, mr_bytes packed, mr_buf *out, mr_arena *scratch)
{
    do { /* An update has two rows. */
        const mr_value *row = mr_unpack_row(&packed, map->sent_schema, scratch);
        for (uint32_t i = 0; i < map->own_schema->field_count; i++)
            mr_pack_value(out, map->own_schema->fields[i].type, map->sources[i] < 0 ? &MR_NULL : &row[map->sources[i]]);
    } while (packed.size && map->sent_schema->field_count);
}
