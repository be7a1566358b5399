/* Writes the Avro schema that holds a SQL type. */
#include <math.h>
#include <search.h>

#include "expr/avro/avro.h"

typedef struct {
    mr_buf *out;
    bool evolvable, is_in_namespace;
    void *records; /* Those that have been written, by name. */
    mr_error *err;
} deriver;

typedef struct {
    const char *name; /* In full. */
    const mr_type *type;
} record;

/* Where a type lies. Records are named after their path, as in Spark, so a new column renames none. */
typedef struct {
    const char *path;
    const mr_avro_node *existing; /* What the subject has there, or NULL. */
} place;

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

static bool derive(deriver *d, const mr_type *type, place at, const bool *not_null);

static bool derive_item(deriver *d, const mr_type *type, place at, bool nullable)
{
    nullable &= type->kind != MR_VOID;
    mr_buf_text(d->out, !nullable ? "" : d->evolvable ? "[\"null\"," : "[");
    bool derived = derive(d, type, at, NULL);
    mr_buf_text(d->out, !nullable ? "" : d->evolvable ? "]" : ",\"null\"]");
    return derived;
}

static const mr_avro_node *existing_of_kind(place at, mr_avro_kind kind)
{
    for (size_t i = 0; at.existing && i < mr_avro_branch_count(at.existing); i++)
        if (mr_avro_branch(at.existing, i)->kind == kind)
            return mr_avro_branch(at.existing, i);
    return NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const record *)a)->name, ((const record *)b)->name);
}

/* Defines the name, unless it is taken. Gives the record that has it. */
static const record *define(deriver *d, const record *wanted)
{
    record **found = tsearch(wanted, &d->records, by_name);
    if (!found)
        mr_out_of_memory();
    return *found;
}

static bool derive_record(deriver *d, const mr_type *type, place at, const bool *not_null)
{
    static const char letters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    mr_arena *arena = d->out->arena;
    const mr_avro_node *existing = existing_of_kind(at, MR_AVRO_RECORD);
    record *own = mr_arena_copy(arena, &(record){ existing ? existing->name : at.path, type }, sizeof *own);
    const record *holder = define(d, own);
    /* The subject may use one record in two places. */
    if (holder != own && existing && strcmp(mr_type_ddl(arena, holder->type), mr_type_ddl(arena, type)) == 0) {
        mr_json_write_string(d->out, mr_bytes_of(own->name));
        return true;
    }
    for (const char *path = at.path; holder != own; path = mr_arena_format(arena, "%s_", path)) {
        own->name = path;
        holder = define(d, own);
    }
    mr_buf_text(d->out, "{\"type\":\"record\",\"name\":");
    mr_json_write_string(d->out, mr_bytes_of(own->name));
    /* A name with no dot would take the namespace of the record around it. */
    mr_buf_text(d->out, d->is_in_namespace && !strchr(own->name, '.') ? ",\"namespace\":\"\"" : "");
    mr_buf_text(d->out, ",\"fields\":[");
    for (uint32_t i = 0; i < type->field_count; i++) {
        const char *name = type->fields[i].name;
        bool nullable = !not_null || !not_null[i];
        if (*name <= '9' || name[strspn(name, letters)]) {
            mr_error_set(d->err, MR_FAULT_USAGE, MR_NO_SPAN, "Avro cannot have a field named \"%s\"", name);
            return mr_error_hint(d->err, "Use AS to give it a name of letters, digits and underscores.");
        }
        mr_buf_printf(d->out, "%s{\"name\":\"%s\",\"type\":", i ? "," : "", name);
        int was = existing ? mr_name_index_exact(&existing->names, name) : -1;
        place inner = { mr_arena_format(arena, "%s.%s", at.path, name), was < 0 ? NULL : existing->items[was] };
        d->is_in_namespace = strchr(own->name, '.');
        if (!derive_item(d, type->fields[i].type, inner, nullable))
            return false;
        mr_buf_text(d->out, nullable && d->evolvable ? ",\"default\":null}" : "}");
    }
    mr_buf_text(d->out, "]}");
    return true;
}

static bool derive(deriver *d, const mr_type *type, place at, const bool *not_null)
{
    if (plain[type->kind]) {
        mr_buf_text(d->out, plain[type->kind]);
        return true;
    }
    if (type->kind == MR_DECIMAL) {
        if (d->evolvable)
            mr_buf_text(d->out, "{\"type\":\"bytes\"");
        else
            mr_buf_printf(d->out, "{\"type\":\"fixed\",\"name\":\"%s.fixed\",\"size\":%d", at.path,
                          (int)ceil((type->precision * log2(10) + 1) / 8));
        mr_buf_printf(d->out, ",\"logicalType\":\"decimal\",\"precision\":%d,\"scale\":%d}", type->precision,
                      type->scale);
        return true;
    }
    if (type->kind == MR_STRUCT)
        return derive_record(d, type, at, not_null);
    if (type->kind != MR_ARRAY && (type->kind != MR_MAP || type->key->kind != MR_STRING))
        return mr_error_set(d->err, MR_FAULT_USAGE, MR_NO_SPAN, "Avro cannot hold %s",
                            mr_type_sql(d->out->arena, type));
    mr_buf_text(d->out, type->kind == MR_MAP ? "{\"type\":\"map\",\"values\":" : "{\"type\":\"array\",\"items\":");
    const mr_avro_node *existing = existing_of_kind(at, type->kind == MR_MAP ? MR_AVRO_MAP : MR_AVRO_ARRAY);
    bool derived = derive_item(d, type->element, (place){ at.path, existing ? existing->items[0] : NULL }, true);
    mr_buf_byte(d->out, '}');
    return derived;
}

bool mr_avro_schema_of(const mr_type *type, const mr_avro_derivation *how, mr_buf *out, mr_error *err)
{
    deriver d = { out, how->is_evolvable, .err = err };
    bool derived =
        derive(&d, type, (place){ "topLevelRecord", how->existing ? how->existing->root : NULL }, how->not_null);
    mr_tree_free_nodes(d.records);
    return derived;
}
