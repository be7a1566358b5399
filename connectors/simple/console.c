/* connectors/simple/console.c: prints rows: as a table on a terminal, and as JSON lines otherwise.
 * A table's cells travel to the output thread with tabs between them. Its columns widen as rows demand, and the
 * header is printed again when they do. */
#include <stdlib.h>
#include <unistd.h>
#include <utf8proc.h>

#include "connectors/formats/format.h"
#include "connectors/printable.h"
#include "connectors/text_sink.h"
#include "connectors/upserts.h"
#include "expr/convert.h"

enum { PADDED_WIDTH_MAX = 60 }; /* A longer cell sticks out, so that one long value does not spoil every row. */

/* The planner may still choose upsert mode once the connector has planned. */
typedef struct {
    const mr_codec *of_rows, *of_upserts;
} console_plan;

typedef struct {
    mr_text_sink text;
    const mr_output *output;
    const mr_codec *codec;
    mr_buf names; /* As an encoded row. */
    size_t *widths;
    bool headed, started;
} console;

static void encode_json(mr_async_sink *async, const mr_value *row, mr_arena *scratch, mr_buf *out)
{
    mr_codec_encode(((console *)async)->codec, row, scratch, out);
}

static void encode_upsert(mr_async_sink *async, const mr_value *row, mr_arena *scratch, mr_buf *out)
{
    encode_json(async, mr_upsert_shown(((console *)async)->output, row, scratch), scratch, out);
}

/* A delete shows its row's last values, and `_op` is blank for any other row. */
static void encode_cells(mr_async_sink *async, const mr_value *row, mr_arena *scratch, mr_buf *out)
{
    const mr_codec *codec = ((console *)async)->codec;
    uint32_t column_count = ((console *)async)->output->schema->field_count;
    mr_buf text = { .arena = scratch };
    for (uint32_t i = 0; i < codec->schema->field_count; i++) {
        text.size = 0;
        if (row[i].null)
            mr_buf_text(&text, i < column_count ? "NULL" : "");
        else
            mr_value_format(&text, codec->schema->fields[i].type, &row[i], codec->options.values.zone);
        mr_append_printable(out, mr_buf_bytes(&text), "");
        mr_buf_byte(out, '\t');
    }
}

static mr_bytes take_until(mr_bytes *text, char stop)
{
    mr_bytes taken = { text->data, (const char *)memchr(text->data, stop, text->size) - text->data };
    *text = (mr_bytes){ text->data + taken.size + 1, text->size - taken.size - 1 };
    return taken;
}

static size_t width_of(mr_bytes cell)
{
    size_t width = 0;
    for (size_t at = 0; at < cell.size;) {
        utf8proc_int32_t code;
        at += utf8proc_iterate((const utf8proc_uint8_t *)cell.data + at, cell.size - at, &code);
        width += utf8proc_charwidth(code);
    }
    return width;
}

static void widen(console *self, mr_bytes row)
{
    for (size_t *width = self->widths; row.size; width++) {
        size_t needed = width_of(take_until(&row, '\t'));
        needed = MR_MIN(needed, PADDED_WIDTH_MAX);
        self->headed &= needed <= *width;
        *width = MR_MAX(*width, needed);
    }
}

static void print_row(const console *self, mr_bytes row, mr_buf *out)
{
    for (uint32_t i = 0; row.size; i++) {
        mr_bytes cell = take_until(&row, '\t');
        int width = (int)width_of(cell), padding = MR_MAX((int)self->widths[i] - width, 0);
        bool to_right = mr_type_is_number(self->codec->schema->fields[i].type);
        mr_buf_printf(out, "%s%*s%.*s%*s", i ? " | " : "", to_right ? padding : 0, "", (int)cell.size, cell.data,
                      to_right || !row.size ? 0 : padding, "");
    }
    mr_buf_byte(out, '\n');
}

static void print_header(console *self, mr_buf *out)
{
    if (self->started)
        mr_buf_byte(out, '\n');
    print_row(self, mr_buf_bytes(&self->names), out);
    for (uint32_t i = 0; i < self->codec->schema->field_count; i++) {
        mr_buf_text(out, i ? "-+-" : "");
        for (size_t dash = 0; dash < self->widths[i]; dash++)
            mr_buf_byte(out, '-');
    }
    mr_buf_byte(out, '\n');
    self->headed = self->started = true;
}

/* An empty line ends a table. */
static void lay_out(mr_text_sink *text, mr_bytes rows, mr_buf *out)
{
    console *self = (console *)text;
    for (mr_bytes rest = rows; rest.size;)
        widen(self, take_until(&rest, '\n'));
    while (rows.size) {
        mr_bytes row = take_until(&rows, '\n');
        if (row.size ? !self->headed : !self->started)
            print_header(self, out);
        if (row.size)
            print_row(self, row, out);
        self->headed = row.size > 0;
    }
}

static void release(mr_async_sink *async)
{
    console *self = (console *)async;
    mr_buf_free(&self->names);
    free(self->widths);
    free(self);
}

static mr_sink *open_sink(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    console *self = MR_NEW(console);
    const console_plan *plan = output->connector_data;
    bool upserts = output->mode == MR_MODE_UPSERT;
    self->output = output;
    self->codec = upserts ? plan->of_upserts : plan->of_rows;
    const mr_type *schema = self->codec->schema;
    self->text = (mr_text_sink){ .async.sink.finish = mr_text_sink_finish,
                                 .fd = STDOUT_FILENO,
                                 .destination = "standard output",
                                 .async.append = upserts ? encode_upsert : encode_json,
                                 .async.release = release };
    if (isatty(STDOUT_FILENO)) {
        self->text.async.append = encode_cells;
        self->text.lay_out = lay_out;
        self->text.async.table_end = "\n";
        for (uint32_t i = 0; i < schema->field_count; i++) {
            mr_append_printable(&self->names, mr_bytes_of(schema->fields[i].name), "");
            mr_buf_byte(&self->names, '\t');
        }
        self->widths = mr_calloc(schema->field_count, sizeof *self->widths);
        widen(self, mr_buf_bytes(&self->names));
    }
    return mr_text_sink_start(&self->text, env, err);
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    console_plan *planned = MR_ARENA_NEW(&plan->arena, console_plan);
    const mr_type *with_op =
        mr_upsert_schema(&plan->arena, &(mr_output){ .schema = output->schema, .mode = MR_MODE_UPSERT });
    output->connector_data = planned;
    return mr_upsert_check_shown(output, err) &&
           (planned->of_rows = mr_codec_for_writing(plan, output->table, output->schema, MR_FORMAT_JSON, true, err)) &&
           (planned->of_upserts = mr_codec_for_writing(plan, output->table, with_op, MR_FORMAT_JSON, true, err));
}

static const mr_option_spec options[] = {
    { MR_OPTION_IGNORED, "numRows" },
    { MR_OPTION_IGNORED, "truncate" },
    { MR_OPTION_INCLUDE, .included = mr_upsert_options },
    { MR_OPTION_INCLUDE, .included = mr_json_format_options },
    { 0 },
};

const mr_connector mr_console_connector = {
    .name = "console",
    .options = options,
    .write = plan_write,
    .open_sink = open_sink,
    .takes_upserts = true,
};
