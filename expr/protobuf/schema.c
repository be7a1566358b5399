/* A Protobuf message as an mr_schema, which is all that the formats and the functions see of it. */
#include "expr/protobuf/protobuf.h"

const mr_schema *mr_proto_schema(mr_arena *arena, const mr_proto_source *source, const mr_schema_options *options,
                                 mr_error *err)
{
    const void *root = mr_proto_link(arena, source, err);
    if (!root)
        return NULL;
    mr_schema schema = { mr_proto_sql_type, mr_proto_plan_reading, mr_proto_plan_writing, root, *options, true };
    return mr_arena_copy(arena, &schema, sizeof schema);
}
