#include "connectors/files/reader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/path.h"
#include "connectors/files/framing.h"
#include "connectors/files/objects.h"
#include "connectors/files/rotation.h"
#include "connectors/files/text_input.h"

enum { LISTING_INTERVAL_MS = 100, BUCKET_LISTING_INTERVAL_MS = 1000, GROWING_INTERVAL_MS = 10 };

typedef struct {
    mr_file_partition shared;
    mr_known_file *known;
    mr_framing framing;
    int64_t framed;  /* Bytes that `framing` has been through. */
    int64_t skip_to; /* What lies before this has been sent, perhaps before a restart. */
    bool may_grow;   /* It may be read on later, so it has a bookmark. */
    bool is_waiting; /* It has something to read in the next round. */
    bool is_due;     /* This round reads it, up to `due_size`. */
    int64_t due_size;
} file_state;

struct mr_file_reader {
    const mr_file_table *table;
    mr_threaded_source *source;
    bool follows;      /* It looks for more until it is stopped. */
    bool tracks_files; /* A stream of files, which follows their rotation and survives one with a wrong header. */
    bool needs_header; /* An empty file is one that is being written anew, and must not empty a refreshed table. */
    bool is_refresh;
    mr_arena arena;
    mr_lister lister;
    mr_writers writers; /* Its events bring the next listing forward. */
    mr_known_files *known;
    mr_known_objects *objects; /* If the path is in a bucket. An object does not grow while it is read. */
    bool is_stale;             /* A file was rotated between its listing and its reading. */
    mr_buf waiting;            /* Pointers to the file_states that have something to read. */
    mr_buf due;                /* Pointers to the file_states that this round reads. */
    uint64_t probe;            /* The last watermark probe before this round's first listing. */
};

static mr_file_batch *new_batch(mr_file_reader *reader, mr_file_batch_kind kind, file_state *file)
{
    mr_file_batch *batch = (mr_file_batch *)mr_threaded_source_new_batch(reader->source);
    batch->kind = kind;
    batch->file = file ? &file->shared : NULL;
    return batch;
}

static bool is_stopping(const mr_file_reader *reader)
{
    return *mr_threaded_source_stopping(reader->source);
}

static file_state *add_file(mr_file_reader *reader, mr_known_file *known, bool may_grow)
{
    const mr_codec *codec = reader->table->codec;
    file_state *file = known->reading = MR_ARENA_NEW(&reader->arena, file_state);
    *file = (file_state){ .shared = { .first_path = known->listed.path, .header.codec = codec },
                          .known = known,
                          .framing = mr_framing_for(codec),
                          .skip_to = known->saved_position,
                          .may_grow = may_grow };
    file->shared.partition.base.table = codec->table;
    file->shared.partition.base.label = mr_arena_format(&reader->arena, "%s, line", known->listed.path);
    file->shared.partition.base.position = known->saved_position;
    file->shared.partition.base.bookmark =
        may_grow || (reader->objects && reader->tracks_files) ? file->shared.bookmark : NULL;
    return file;
}

static bool has_finished_since(const mr_file_reader *reader, const mr_known_file *known)
{
    int fd = open(known->listed.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool finished = mr_writers_wait_us(&reader->writers, fd, MR_FILE_SETTLES_US) == 0;
    close(fd);
    return finished;
}

static void notice_file(mr_file_reader *reader, mr_known_file *known, bool may_grow, mr_buf *found)
{
    bool is_new = !known->reading;
    file_state *file = is_new ? add_file(reader, known, may_grow) : known->reading;
    if ((file->is_waiting || file->is_due) && !known->changed)
        return;
    bool unread = reader->objects
                      ? known->is_there && !known->bookmark.ended
                      : !may_grow || (known->is_there && !known->bookmark.ended &&
                                      (known->changed || !reader->follows || has_finished_since(reader, known)));
    if (unread && !file->is_waiting) {
        file->is_waiting = true;
        mr_buf_append(&reader->waiting, &file, sizeof file);
    }
    int64_t size = mr_path_is_gzip(known->listed.path) ? 0 : known->listed.size;
    if (unread || is_new || known->changed)
        mr_buf_append(found,
                      &(mr_found_file){ &file->shared, known->listed.path, known->bookmark, is_new, unread, size },
                      sizeof(mr_found_file));
}

/* A pipe, or a file of a static table, is read once and need not be known again. */
static void notice_files_read_once(mr_file_reader *reader, const mr_listing *listing, mr_buf *found)
{
    for (size_t i = 0; i < listing->count; i++) {
        const mr_listed_file *listed = &listing->items[i];
        if ((reader->tracks_files && listed->regular) || (i && strcmp(listed->path, listed[-1].path) == 0))
            continue;
        mr_known_file *known = MR_ARENA_NEW(&reader->arena, mr_known_file);
        known->listed = *listed;
        known->listed.path = mr_arena_string(&reader->arena, mr_bytes_of(listed->path));
        notice_file(reader, known, false, found);
        reader->follows &= listed->regular;
    }
}

static bool look_for_files(mr_file_reader *reader, bool first, mr_error *err)
{
    mr_arena scratch = { 0 };
    mr_listing listing = { &(mr_listed_file){ .path = "standard input" }, 1 };
    mr_known_list changed = { 0 };
    mr_buf found = { .arena = &scratch };
    bool listed =
        reader->objects
            ? mr_known_objects_update(reader->objects, &reader->lister, &scratch, &changed, err)
            : (reader->table->standard || mr_files_list(&reader->lister, reader->table, &scratch, &listing, err)) &&
                  (!reader->tracks_files || mr_known_files_update(reader->known, &listing, &scratch, &changed, err));
    for (size_t i = 0; i < changed.count; i++)
        notice_file(reader, changed.items[i], !reader->objects, &found);
    if (listed && !reader->objects && (first || reader->follows))
        notice_files_read_once(reader, &listing, &found);
    if (listed && (found.size || first)) {
        mr_file_batch *batch = new_batch(reader, MR_FILES_FOUND, NULL);
        mr_buf_append(&batch->base.index, found.data, found.size);
        mr_threaded_source_put_batch(reader->source, &batch->base);
    }
    reader->lister.may_be_missing = reader->tracks_files;
    reader->is_stale = false;
    mr_arena_free(&scratch);
    return listed;
}

/* The header may show that the file has another separator than the table. */
static bool offer_to_header(mr_file_reader *reader, file_state *file, mr_bytes record, mr_bytes below)
{
    bool is_row = mr_csv_header_offer(&file->shared.header, file->known->listed.path, record, below, &reader->arena);
    file->framing.csv = &file->shared.header.codec->options;
    return is_row;
}

/* Sends the whole records in the batch's text, each with the `flaw` if there is one, and returns a batch that starts
 * with the rest. */
static mr_file_batch *send_records(mr_file_reader *reader, file_state *file, mr_file_batch *batch, bool final,
                                   const char *flaw)
{
    const mr_codec *codec = reader->table->codec;
    mr_bytes rest = { mr_buf_string(&batch->base.text), batch->base.text.size };
    for (mr_frame frame; mr_framing_next(&file->framing, &rest, final, &frame);) {
        mr_file_record record = { frame.text.data - batch->base.text.data, frame.text.size, frame.line,
                                  file->framed + (rest.data - batch->base.text.data), frame.flaw ? frame.flaw : flaw };
        if (codec->kind != MR_FORMAT_JSON && file->framed + (int64_t)record.start < file->skip_to)
            record.flaw = "the row went on after it was read, when the file ended in the middle of it";
        bool is_row = frame.flaw || codec->kind != MR_FORMAT_CSV || offer_to_header(reader, file, frame.text, rest);
        if (file->shared.header.problem && !reader->tracks_files)
            break;
        if (is_row && record.next_position > file->skip_to)
            mr_buf_append(&batch->base.index, &record, sizeof record);
    }
    file->framed += rest.data - batch->base.text.data;
    if (!batch->base.index.size) {
        if (rest.data != batch->base.text.data)
            memmove(batch->base.text.data, rest.data, rest.size);
        batch->base.text.size = rest.size;
        return batch;
    }
    mr_file_batch *next = new_batch(reader, MR_FILE_RECORDS, file);
    mr_buf_append(&next->base.text, rest.data, rest.size);
    batch->bookmark = file->known->bookmark;
    batch->base.record_count = batch->base.index.size / sizeof(mr_file_record);
    mr_threaded_source_put_batch(reader->source, &batch->base);
    return next;
}

static bool check_header(mr_file_reader *reader, file_state *file, bool final, mr_error *err)
{
    mr_csv_header *header = &file->shared.header;
    bool was_settled = header->settled;
    if (final)
        mr_csv_header_end(header, file->known->listed.path, &reader->arena);
    if (final && reader->needs_header && !header->settled)
        return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "\"%s\" is empty, without even its header",
                            file->known->listed.path);
    if (header->problem && reader->tracks_files && !was_settled)
        mr_log_error(MR_LOG_WARNING, header->problem);
    if (!header->problem || reader->tracks_files)
        return true;
    *err = *header->problem;
    return false;
}

/* Whether no writer has the file open, and it has been still for long enough. A run that will end waits for that. */
static bool has_settled(const mr_file_reader *reader, const file_state *file, int fd, int64_t still_us)
{
    int64_t left_us = mr_writers_wait_us(&reader->writers, fd, still_us);
    if (left_us && left_us != MR_FILE_IS_OPEN && !reader->follows) {
        if (left_us > still_us)
            mr_log(MR_LOG_NOTE,
                   "waiting up to a minute for the end of \"%s\", since its writer cannot be seen from here",
                   file->known->listed.path);
        mr_threaded_source_sleep(reader->source, (int)(left_us / MR_US_PER_MS) + 1);
        left_us = mr_writers_wait_us(&reader->writers, fd, still_us);
    }
    struct stat status;
    bool settled = !left_us && fstat(fd, &status) == 0 && status.st_size == file->known->listed.size;
    if (!settled && !reader->follows)
        mr_log(MR_LOG_NOTE, "\"%s\" is still being written, so its end is left to the next run",
               file->known->listed.path);
    return settled;
}

/* Whether to take the end of the file for the end of its last record. */
static bool is_finished(const mr_file_reader *reader, const file_state *file, const mr_text_input *input, mr_buf *rest)
{
    if (!file->may_grow)
        return true;
    mr_framing framing = file->framing;
    bool ends_midway =
        input->raw.size || (file->shared.header.titles && !file->shared.header.settled) ||
        mr_framing_next(&framing, &(mr_bytes){ mr_buf_string(rest), rest->size }, true, &(mr_frame){ 0 });
    return file->known->bookmark.whole.size == file->known->listed.size && file->known->listed.size <= file->due_size &&
           (!ends_midway || has_settled(reader, file, input->fd, MR_FILE_SETTLES_US));
}

/* A static table cannot wait for the rest of a line. CSV that is cut short still parses, so it is rejected here. */
static const char *flaw_of_last_line(const mr_file_reader *reader, const file_state *file, int fd, const mr_buf *rest)
{
    const mr_codec *codec = reader->table->codec;
    bool may_go_on = !file->may_grow && file->known->listed.regular && codec->kind == MR_FORMAT_CSV &&
                     codec->options.values.strict && rest->size && rest->data[rest->size - 1] != '\n';
    return may_go_on && mr_file_has_writer(fd) ? "the line has no end, and a writer still has the file open" : NULL;
}

/* The framing's state stays before the last record, since more may yet be added to that record. */
static mr_file_batch *send_last_records(mr_file_reader *reader, file_state *file, int fd, mr_file_batch *batch)
{
    mr_framing framing = file->framing;
    int64_t framed = file->framed;
    batch = send_records(reader, file, batch, true, flaw_of_last_line(reader, file, fd, &batch->base.text));
    file->skip_to = MR_MAX(file->skip_to, file->framed);
    framing.csv = file->framing.csv;
    file->framing = framing;
    file->framed = framed;
    file->known->bookmark.ended = true;
    return batch;
}

static void send_done(mr_file_reader *reader, file_state *file)
{
    mr_file_batch *done = new_batch(reader, MR_FILE_DONE, file);
    done->position = MR_MAX(file->skip_to, file->framed);
    done->has_more = file->is_waiting;
    done->probe = reader->probe;
    done->bookmark = file->known->bookmark;
    mr_threaded_source_put_batch(reader->source, &done->base);
}

/* Whether the open file is still the one that was listed. If not, the next listing finds out what became of that. */
static bool is_intact(mr_file_reader *reader, file_state *file, int fd)
{
    bool intact = !file->may_grow || mr_bookmark_extend(&file->known->bookmark, fd);
    reader->is_stale |= !intact;
    return intact;
}

static bool read_text(mr_file_reader *reader, file_state *file, mr_text_input *input, mr_error *err)
{
    mr_file_batch *batch = new_batch(reader, MR_FILE_RECORDS, file);
    bool healthy = true, intact = true;
    input->unwanted = file->framed;
    input->limit = file->may_grow ? MR_MAX(file->due_size, (int64_t)1) : 0;
    while (healthy && !input->ended && mr_threaded_source_await_input(reader->source, input->fd, -1)) {
        healthy = mr_text_input_read(input, &batch->base.text, err);
        if (!(intact = is_intact(reader, file, input->fd)) || !healthy)
            break;
        file->framed = MR_MAX(file->framed, input->passed_over);
        batch = send_records(reader, file, batch, false, NULL);
        healthy = check_header(reader, file, false, err);
        if (healthy && input->ended && is_finished(reader, file, input, &batch->base.text)) {
            batch = send_last_records(reader, file, input->fd, batch);
            healthy = mr_text_input_check_end(input, err) && check_header(reader, file, true, err);
        }
    }
    mr_threaded_source_recycle(reader->source, &batch->base);
    return healthy || !intact;
}

/* A file that is being written anew may end between two records, and then looks whole. */
static bool read_whole_text(mr_file_reader *reader, file_state *file, mr_text_input *input, mr_error *err)
{
    struct stat before, after;
    bool is_still = fstat(input->fd, &before) == 0 && !mr_file_has_writer(input->fd);
    if (is_still && !read_text(reader, file, input, err))
        return false;
    is_still = is_still && fstat(input->fd, &after) == 0 && after.st_size == before.st_size &&
               after.st_mtim.tv_sec == before.st_mtim.tv_sec && after.st_mtim.tv_nsec == before.st_mtim.tv_nsec;
    return is_still || mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "\"%s\" is being written", input->name);
}

/* A stream leaves an object that has gone or changed since it was listed to the next listing. */
static bool read_object(mr_file_reader *reader, file_state *file, mr_error *err)
{
    mr_known_file *known = file->known;
    int fd = -1;
    bool is_unread = known->is_there && !known->bookmark.ended;
    mr_s3_result result = is_unread ? mr_known_objects_fetch(reader->objects, known, &fd, err) : MR_S3_MISSING;
    bool healthy = result != MR_S3_FAILED && reader->tracks_files;
    if (result == MR_S3_OK) {
        mr_text_input input;
        mr_text_input_adopt(&input, known->listed.path, fd,
                            mr_option_text(reader->table->codec->table, "encoding", NULL));
        healthy = read_text(reader, file, &input, err);
        mr_text_input_close(&input);
    } else if (result != MR_S3_FAILED && is_unread) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "\"%s\" was removed or replaced before it was read",
                     known->listed.path);
        if (healthy && result == MR_S3_MISSING)
            mr_log_error(MR_LOG_WARNING, err);
        reader->is_stale = true;
    }
    if (healthy && !is_stopping(reader))
        send_done(reader, file);
    return healthy;
}

static bool read_file(mr_file_reader *reader, file_state *file, mr_error *err)
{
    mr_text_input input;
    const char *path = file->known->listed.path,
               *encoding = mr_option_text(reader->table->codec->table, "encoding", NULL);
    bool healthy = true;
    if (mr_text_input_open(&input, reader->table->standard ? NULL : path, encoding, err)) {
        if (reader->is_refresh && file->known->listed.regular)
            healthy = read_whole_text(reader, file, &input, err);
        /* A gzip file that is still being written cannot be told from a damaged one. */
        else if (!input.compressed || !file->may_grow ||
                 has_settled(reader, file, input.fd, reader->follows ? MR_FILE_SETTLES_US : 0))
            healthy = read_text(reader, file, &input, err);
        mr_text_input_close(&input);
    } else {
        healthy = file->may_grow && input.is_gone;
        reader->is_stale = true;
    }
    if (healthy && !is_stopping(reader))
        send_done(reader, file);
    return healthy;
}

static bool await_changes(mr_file_reader *reader)
{
    if (!reader->follows)
        return reader->is_stale && !is_stopping(reader);
    /* Awaiting input would tell the worker that every file is caught up. */
    bool goes_on = reader->waiting.size ? mr_threaded_source_sleep(reader->source, GROWING_INTERVAL_MS)
                                        : mr_threaded_source_await_input(reader->source, reader->writers.fd,
                                                                         reader->objects ? BUCKET_LISTING_INTERVAL_MS
                                                                                         : LISTING_INTERVAL_MS);
    mr_writers_take_events(&reader->writers);
    return goes_on;
}

static bool read_round(mr_file_reader *reader, mr_error *err)
{
    reader->due.size = 0;
    mr_buf_append(&reader->due, reader->waiting.data, reader->waiting.size);
    reader->waiting.size = 0;
    file_state **due = (file_state **)reader->due.data;
    size_t count = reader->due.size / sizeof *due;
    for (size_t i = 0; i < count; i++) {
        due[i]->is_waiting = false;
        due[i]->is_due = true;
        due[i]->due_size = due[i]->known->listed.size;
    }
    if (count && reader->follows && !look_for_files(reader, false, err))
        return false;
    for (size_t i = 0; i < count && !is_stopping(reader); i++) {
        if (!(reader->objects ? read_object : read_file)(reader, due[i], err))
            return false;
        due[i]->is_due = false;
    }
    return true;
}

bool mr_file_reader_run(mr_file_reader *reader, mr_error *err)
{
    while (read_round(reader, err)) {
        if (!await_changes(reader))
            return true;
        reader->probe = mr_threaded_source_probe(reader->source);
        if (!look_for_files(reader, false, err))
            break;
    }
    return false;
}

bool mr_file_reader_list(mr_file_reader *reader, mr_error *err)
{
    return look_for_files(reader, true, err);
}

void mr_file_reader_destroy(mr_file_reader *reader)
{
    mr_writers_close(&reader->writers);
    if (reader->known)
        mr_known_files_destroy(reader->known);
    mr_known_objects_destroy(reader->objects);
    mr_lister_free(&reader->lister);
    mr_buf_free(&reader->waiting);
    mr_buf_free(&reader->due);
    mr_arena_free(&reader->arena);
    free(reader);
}

mr_file_reader *mr_file_reader_create(mr_threaded_source *source, const mr_input *input, const mr_connector_env *env)
{
    mr_file_reader *reader = MR_NEW(mr_file_reader);
    reader->table = input->connector_data;
    reader->source = source;
    reader->follows = input->streaming && !env->available_now;
    reader->tracks_files = input->streaming && !reader->table->standard;
    reader->needs_header = input->refresh_us && mr_option_bool(input->table, "header", false);
    reader->is_refresh = env->is_refresh && input->refresh_us;
    reader->lister.streaming = reader->tracks_files;
    bool is_in_bucket = mr_is_bucket_url(reader->table->path);
    mr_writers_watch(&reader->writers, reader->follows && !is_in_bucket ? reader->table->path : NULL);
    if (is_in_bucket) {
        reader->objects = mr_known_objects_create(reader->table, env, mr_threaded_source_stopping(source));
    } else {
        reader->known = mr_known_files_create(env, &reader->writers, reader->follows);
        reader->lister.may_be_missing = mr_known_files_had(reader->known, reader->table->path);
    }
    return reader;
}
