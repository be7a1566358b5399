/* Writes the Avro schema that holds a SQL type. */
#include <math.h>

#include "expr/binary/schema.h"

typedef struct {
    mr_buf *out;
    bool evolvable;
    uint32_t names; /* Each record and fixed needs its own. */
    mr_error *err;
} deriver;

static const char *const plain[MR_STRUCT + 1] = {
    [MR_VOID] = "\"null\"",
    [MR_BOOLEAN] = "\"boolean\"",
    [MR_TINYINT] = "\"int\"",
    [MR_SMALLINT] = "\"int\"",
    [MR_INT] = "\"int\"",
    [MR_BIGINT] = "\"long\"",
    [MR_FLOAT] = "\"float\"",
    [MR_DOUBLE] = "\"double\"",
    [MR_STRING] = "\"string\"",
    [MR_BINARY] = "\"bytes\"",
    [MR_DATE] = "{\"type\":\"int\",\"logicalType\":\"date\"}",
    [MR_TIMESTAMP] = "{\"type\":\"long\",\"logicalType\":\"timestamp-micros\"}",
    [MR_TIMESTAMP_NTZ] = "{\"type\":\"long\",\"logicalType\":\"local-timestamp-micros\"}",
};

static bool derive(deriver *d, const mr_type *type, const bool *not_null);

static bool derive_item(deriver *d, const mr_type *type, bool nullable)
{
    nullable &= type->kind != MR_VOID;
    mr_buf_text(d->out, !nullable ? "" : d->evolvable ? "[\"null\"," : "[");
    bool derived = derive(d, type, NULL);
    mr_buf_text(d->out, !nullable ? "" : d->evolvable ? "]" : ",\"null\"]");
    return derived;
}

static bool derive_record(deriver *d, const mr_type *type, const bool *not_null)
{
    static const char letters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    /* A precision of zero prints the first one's number as nothing. */
    mr_buf_printf(d->out, "{\"type\":\"record\",\"name\":\"topLevelRecord%.0u\",\"fields\":[", d->names++);
    for (uint32_t i = 0; i < type->field_count; i++) {
        const char *name = type->fields[i].name;
        bool nullable = !not_null || !not_null[i];
        if (*name <= '9' || name[strspn(name, letters)]) {
            mr_error_set(d->err, MR_FAULT_USAGE, MR_NO_SPAN, "Avro cannot have a field named \"%s\"", name);
            return mr_error_hint(d->err, "Use AS to give it a name of letters, digits and underscores.");
        }
        mr_buf_printf(d->out, "%s{\"name\":\"%s\",\"type\":", i ? "," : "", name);
        if (!derive_item(d, type->fields[i].type, nullable))
            return false;
        mr_buf_text(d->out, nullable && d->evolvable ? ",\"default\":null}" : "}");
    }
    mr_buf_text(d->out, "]}");
    return true;
}

static bool derive(deriver *d, const mr_type *type, const bool *not_null)
{
    if (plain[type->kind]) {
        mr_buf_text(d->out, plain[type->kind]);
        return true;
    }
    if (type->kind == MR_DECIMAL) {
        if (d->evolvable)
            mr_buf_text(d->out, "{\"type\":\"bytes\"");
        else
            mr_buf_printf(d->out, "{\"type\":\"fixed\",\"name\":\"fixed%u\",\"size\":%d", d->names++,
                          (int)ceil((type->precision * log2(10) + 1) / 8));
        mr_buf_printf(d->out, ",\"logicalType\":\"decimal\",\"precision\":%d,\"scale\":%d}", type->precision,
                      type->scale);
        return true;
    }
    if (type->kind == MR_STRUCT)
        return derive_record(d, type, not_null);
    if (type->kind != MR_ARRAY && (type->kind != MR_MAP || type->key->kind != MR_STRING))
        return mr_error_set(d->err, MR_FAULT_USAGE, MR_NO_SPAN, "Avro cannot hold %s",
                            mr_type_sql(d->out->arena, type));
    mr_buf_text(d->out, type->kind == MR_MAP ? "{\"type\":\"map\",\"values\":" : "{\"type\":\"array\",\"items\":");
    bool derived = derive_item(d, type->element, true);
    mr_buf_byte(d->out, '}');
    return derived;
}

bool mr_avro_schema_of(const mr_type *type, const bool *not_null, bool evolvable, mr_buf *out, mr_error *err)
{
    return derive(&(deriver){ out, evolvable, .err = err }, type, not_null);
}
