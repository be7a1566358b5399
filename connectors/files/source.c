/* connectors/files/source.c: the worker's side of reading files: decodes what reader.c has queued.
 * Each file is a partition, so one that is still to be read holds the watermark, and its rows are not made late. */
#include <stdlib.h>
#include <strings.h>
#include <xxhash.h>

#include "connectors/files/reader.h"
#include "expr/text/utf8.h"

typedef struct {
    mr_threaded_source *threaded;
    mr_file_reader *reader;
    const mr_codec *codec;
    const mr_partitioning *partitioning;
    const mr_added_columns *added;
    mr_arena arena;
    bool fail_fast;
    const mr_file_batch *batch;
    const mr_file_record *next_record; /* In the batch's index. */
} file_source;

/* A file gets its id with its first records, because the id hashes the file's first bytes. */
static void identify(const file_source *self, mr_file_partition *file, const mr_bookmark *seen)
{
    const char *table = self->codec->table->name;
    const uint64_t traits[] = { seen->inode, (uint64_t)seen->born_ns, seen->head.hash };
    file->id = XXH3_64bits_withSeed(traits, sizeof traits, XXH3_64bits(table, strlen(table)));
    if (!seen->inode) /* Standard input is never the same twice. */
        arc4random_buf(&file->id, sizeof file->id);
}

static void add_file(file_source *self, mr_file_partition *file)
{
    file->partition.base.tells_end = file->partition.base.counts_bytes = true;
    mr_threaded_source_adopt(self->threaded, &file->partition);
}

/* One listing is applied at once, so that no checkpoint sees half of a rotation. */
static void apply_listing(file_source *self, const mr_found_file *found, size_t count)
{
    for (; count; count--, found++) {
        mr_file_partition *file = found->file;
        file->partition.base.name = found->path;
        mr_bookmark_format(&found->bookmark, file->bookmark);
        file->partition.is_finished = !found->unread;
        file->partition.base.known_end = found->unread ? found->size : 0;
        if (found->is_new)
            add_file(self, file);
    }
}

static void begin_batch(void *owner, mr_source_batch *base)
{
    file_source *self = owner;
    const mr_file_batch *batch = self->batch = (mr_file_batch *)base;
    if (batch->kind == MR_FILES_FOUND) {
        apply_listing(self, (const mr_found_file *)base->index.data, base->index.size / sizeof(mr_found_file));
        return;
    }
    mr_threaded_partition *partition = &batch->file->partition;
    self->next_record = (const mr_file_record *)base->index.data;
    if (partition->base.bookmark)
        mr_bookmark_format(&batch->bookmark, batch->file->bookmark);
    if (batch->kind == MR_FILE_RECORDS && !batch->file->id)
        identify(self, batch->file, &batch->bookmark);
    if (batch->kind == MR_FILE_DONE) {
        partition->base.position = MR_MAX(partition->base.position, batch->position);
        partition->base.known_end = batch->has_more ? partition->base.known_end : 0;
        partition->base.probed = MR_MAX(partition->base.probed, batch->probe);
        partition->is_finished = !batch->has_more;
    }
}

static inline const mr_value *decode(const file_source *self, const mr_file_record *framed, mr_bytes text,
                                     mr_arena *arena, mr_error *err)
{
    const mr_csv_header *header = &self->batch->file->header;
    if (framed->flaw) {
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "%s", framed->flaw);
    } else if (self->codec->kind == MR_FORMAT_JSON) {
        return mr_codec_decode(self->codec, text, arena, err);
    } else if (!header->problem) {
        return mr_csv_header_decode(header, text, arena, err);
    } else {
        *err = *header->problem;
        err->fault = MR_FAULT_RECORD;
    }
    return NULL;
}

/* For a table of text, or one with added columns. */
static const mr_value *decode_extended(const file_source *self, const mr_file_record *framed, mr_bytes text,
                                       mr_arena *arena, mr_error *err)
{
    const mr_csv_header *header = &self->batch->file->header;
    if (!framed->flaw && self->codec->kind == MR_FORMAT_TEXT)
        return mr_arena_copy(arena, &MR_TEXT(mr_utf8_repair(arena, text)), sizeof(mr_value));
    if (!framed->flaw && self->added->has_corrupt && !header->problem)
        return mr_decode_permissively(self->added, header, text, arena, err);
    return decode(self, framed, text, arena, err);
}

static const mr_value *add_columns(file_source *self, const mr_value *decoded, const mr_value *declared,
                                   mr_arena *arena)
{
    mr_file_partition *file = self->batch->file;
    if (self->added->has_path && !file->uri)
        file->uri = mr_arena_string(&self->arena, mr_bytes_of(mr_file_uri(file->first_path, arena)));
    return mr_added_columns_append(self->added, self->codec, decoded,
                                   MR_LIST(declared, self->partitioning->schema->field_count), file->uri, arena);
}

static inline __attribute__((always_inline)) mr_read read_any(void *owner, bool is_extended, mr_arena *arena,
                                                              mr_record *record, mr_error *err)
{
    file_source *self = owner;
    mr_file_partition *file = self->batch->file;
    const mr_file_record *framed = self->next_record++;
    *record = (mr_record){ .raw = { self->batch->base.text.data + framed->start, framed->size },
                           .partition = file->partition.index,
                           .offset = framed->line,
                           .id = file->id + (uint64_t)framed->next_position };
    const mr_value *decoded = record->row =
        (is_extended ? decode_extended : decode)(self, framed, record->raw, arena, err);
    if (!record->row && self->fail_fast) {
        mr_error why = *err;
        mr_error_raise(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, MR_MALFORMED_RECORD, "cannot read %s %" PRId64 ": %s",
                       file->partition.base.label, framed->line, why.what);
        mr_error_hint(err, "%s", why.hint);
        return MR_READ_FAILED;
    }
    if (record->row && self->partitioning->columns.count)
        record->row = mr_partitioning_join(self->partitioning, file->first_path, record->row, arena, err);
    if (is_extended && record->row)
        record->row = add_columns(self, decoded, record->row, arena);
    file->partition.base.position = framed->next_position;
    return record->row ? MR_READ_ROW : MR_READ_BAD;
}

static mr_read read_record(void *owner, mr_arena *arena, mr_record *record, mr_error *err)
{
    return read_any(owner, false, arena, record, err);
}

static mr_read read_extended_record(void *owner, mr_arena *arena, mr_record *record, mr_error *err)
{
    return read_any(owner, true, arena, record, err);
}

static bool run(void *owner, mr_error *err)
{
    return mr_file_reader_run(((file_source *)owner)->reader, err);
}

static void release(void *owner)
{
    mr_file_reader_destroy(((file_source *)owner)->reader);
    mr_arena_free(&((file_source *)owner)->arena);
    free(owner);
}

mr_source *mr_file_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    const mr_file_table *table = input->connector_data;
    bool is_extended = table->codec->kind == MR_FORMAT_TEXT || table->added.has_corrupt || table->added.has_path;
    const mr_threaded_source_class class = { "mr-files",  run,
                                             release,     sizeof(mr_file_batch),
                                             begin_batch, is_extended ? read_extended_record : read_record };
    file_source *self = MR_NEW(file_source);
    self->codec = table->codec;
    self->partitioning = &table->partitioning;
    self->added = &table->added;
    self->fail_fast = strcasecmp(mr_option_text(input->table, "mode", ""), "FAILFAST") == 0;
    self->threaded = mr_threaded_source_create(&class, self, input, env);
    mr_threaded_source_base(self->threaded)->reads_in_turn = true;
    self->reader = mr_file_reader_create(self->threaded, input, env);
    if (mr_file_reader_list(self->reader, err))
        return mr_threaded_source_start(self->threaded, err);
    mr_source *source = mr_threaded_source_base(self->threaded);
    source->close(source);
    return NULL;
}
