/* A type as Spark's DataType.json() writes it. */
#include "expr/json/json.h"

static void write_member(mr_buf *out, const char *before, const mr_type *type, const char *after)
{
    mr_buf_text(out, before);
    mr_json_write_type(out, type);
    mr_buf_text(out, after);
}

void mr_json_write_type(mr_buf *out, const mr_type *type)
{
    static const char *const renamed[MR_STRUCT] = {
        [MR_TINYINT] = "byte", [MR_SMALLINT] = "short", [MR_INT] = "integer", [MR_BIGINT] = "long"
    };
    if (type->kind == MR_ARRAY) {
        write_member(out, "{\"type\":\"array\",\"elementType\":", type->element, ",\"containsNull\":true}");
    } else if (type->kind == MR_MAP) {
        write_member(out, "{\"type\":\"map\",\"keyType\":", type->key, "");
        write_member(out, ",\"valueType\":", type->element, ",\"valueContainsNull\":true}");
    } else if (type->kind == MR_STRUCT) {
        mr_buf_text(out, "{\"type\":\"struct\",\"fields\":[");
        for (uint32_t i = 0; i < type->field_count; i++) {
            mr_buf_text(out, i ? ",{\"name\":" : "{\"name\":");
            mr_json_write_string(out, mr_bytes_of(type->fields[i].name));
            write_member(out, ",\"type\":", type->fields[i].type, ",\"nullable\":true,\"metadata\":{}}");
        }
        mr_buf_text(out, "]}");
    } else {
        mr_arena scratch = { 0 };
        mr_json_write_string(out,
                             mr_bytes_of(renamed[type->kind] ? renamed[type->kind] : mr_type_name(&scratch, type)));
        mr_arena_free(&scratch);
    }
}
