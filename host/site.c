#include "host/site.h"

#include "expr/json/json.h"
#include "expr/time/time.h"
#include "host/marshal.h"

static void put_type(mr_buf *out, const mr_type *type)
{
    mr_buf json = { .arena = out->arena };
    mr_json_write_type(&json, type ? type : &mr_type_void);
    mr_marshal_put_text(out, mr_buf_bytes(&json));
}

mr_bytes mr_site_describe(const mr_routine *routine, const mr_type *const *inputs, uint32_t input_count,
                          mr_arena *arena)
{
    mr_buf out = { .arena = arena };
    mr_marshal_put_tuple(&out, 7);
    mr_marshal_put_int(&out, routine->kind);
    mr_marshal_put_text(&out, mr_bytes_of(routine->handler ? routine->handler : routine->declared.name));
    mr_marshal_put_text(&out, mr_bytes_of(routine->source ? routine->source : ""));
    mr_marshal_put_tuple(&out, input_count);
    for (uint32_t i = 0; i < input_count; i++)
        put_type(&out, inputs[i]);
    put_type(&out, routine->gives);
    mr_marshal_put_tuple(&out, 2 * (size_t)routine->declared.option_count);
    for (uint32_t i = 0; i < routine->declared.option_count; i++) {
        mr_marshal_put_text(&out, mr_bytes_of(routine->declared.options[i].name));
        mr_marshal_put_text(&out, mr_bytes_of(routine->declared.options[i].value));
    }
    mr_marshal_put_text(&out, mr_bytes_of(mr_zone_id(routine->declared.session->zone)));
    return mr_buf_bytes(&out);
}
