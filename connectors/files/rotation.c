#include "connectors/files/rotation.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "connectors/files/file_index.h"
#include "connectors/files/rotated_names.h"

enum { HANDLES_MAX = 32, VACATED_COMPARED_MAX = 16 };

/* A file that the table's path no longer matches is followed until it has been still for so long. */
#define UNLISTED_FOLLOWED_US (3600 * MR_US_PER_SECOND)

/* A path that its file has left. */
typedef struct {
    mr_known_file *file;
    const char *path;
    int64_t modified_us;
    bool was_unlisted;
} vacated_path;

struct mr_known_files {
    const mr_writers *writers;
    bool follows;
    mr_arena arena;
    mr_file_index index;
    mr_buf present; /* Pointers to the files that the last update saw. */
    mr_buf vacated; /* The vacated paths are kept for as long as any file is not identified. */
    struct {
        const mr_known_file *file;
        int fd;
        /* Open handles to the files that changed last, to find those if they leave their directory. */
    } handles[HANDLES_MAX];
    size_t handle_count;
    uint64_t update;
    /* These belong to the update that is under way: */
    mr_arena *scratch;
    mr_known_list seen, missed;
    struct unknown_file *unknown;
    size_t unknown_count;
    bool undecided;
};

typedef enum { LISTED, FOLLOWED, SIBLING } found_by;

typedef struct unknown_file {
    mr_listed_file listed;
    found_by found_by;
    bool is_told;
    mr_known_file *copy; /* The copy that an earlier update took this file for. */
    /* These are set while the file is examined: */
    int fd;
    mr_bookmark bookmark;
} unknown_file;

static int open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool is_packed(const char *path)
{
    return mr_path_ends_with(path, ".gz");
}

static bool is_at(const mr_known_file *file, const char *path)
{
    return strcmp(file->listed.path, path) == 0;
}

static bool is_missing(const mr_known_files *known, const mr_known_file *file)
{
    return file->seen_in != known->update && !file->original;
}

static int *handle_of(mr_known_files *known, const mr_known_file *file)
{
    for (size_t i = 0; i < HANDLES_MAX; i++)
        if (known->handles[i].file == file && known->handles[i].fd >= 0)
            return &known->handles[i].fd;
    return NULL;
}

static void close_handle(int *fd)
{
    if (fd && *fd >= 0) {
        close(*fd);
        *fd = -1;
    }
}

static void keep_handle(mr_known_files *known, const mr_known_file *file)
{
    if (!known->follows || handle_of(known, file))
        return;
    size_t slot = known->handle_count++ % HANDLES_MAX;
    close_handle(&known->handles[slot].fd);
    known->handles[slot].file = file;
    known->handles[slot].fd = open(file->listed.path, O_PATH | O_CLOEXEC);
}

static void see(mr_known_files *known, mr_known_file *file, bool changed)
{
    file->seen_in = known->update;
    file->is_there = true;
    file->changed = changed;
    MR_ARENA_PUSH(known->scratch, known->seen.items, known->seen.count, file);
}

static void vacate(mr_known_files *known, mr_known_file *file)
{
    mr_buf_append(&known->vacated,
                  &(vacated_path){ file, file->listed.path, file->bookmark.modified_us, file->bookmark.unlisted },
                  sizeof(vacated_path));
}

/* Records that the known file is the one at this path, which the bookmark describes. */
static void place(mr_known_files *known, mr_known_file *file, const char *path, mr_bookmark bookmark, found_by by)
{
    bool moved = !file->listed.path || !is_at(file, path);
    if (moved && file->listed.path && file->missed_in != known->update)
        vacate(known, file);
    if (bookmark.inode != file->bookmark.inode)
        close_handle(handle_of(known, file));
    bookmark.place = moved || !file->seen_in ? mr_bookmark_place(path) : bookmark.place;
    bookmark.unlisted = by != LISTED;
    bookmark.replaced = false;
    file->bookmark = bookmark;
    file->listed = (mr_listed_file){ moved ? mr_arena_string(&known->arena, mr_bytes_of(path)) : file->listed.path,
                                     bookmark.whole.size, bookmark.modified_us, bookmark.inode, true };
    mr_file_index_add(&known->index, file);
    if (file->original)
        return;
    keep_handle(known, file);
    see(known, file, true);
}

static bool is_unchanged(const mr_known_file *file, const mr_listed_file *listed)
{
    return listed->inode == file->listed.inode && listed->size == file->listed.size &&
           listed->modified_us == file->listed.modified_us && is_at(file, listed->path);
}

/* With no time of birth, a new file may have the inode of one that was removed. A renamed one keeps its time, or grows.
 * A file that was empty and has changed may be a copy, or may have been filled and rotated in between. */
static bool has_same_inode(const mr_known_file *file, const mr_listed_file *listed, mr_bookmark *extended)
{
    *extended = file->bookmark;
    if (extended->inode != listed->inode ||
        (!extended->whole.size && (listed->size || listed->modified_us != extended->modified_us)) ||
        (!extended->born_ns && !is_at(file, listed->path) && listed->size == extended->whole.size &&
         listed->modified_us != extended->modified_us))
        return false;
    int fd = open_to_read(listed->path);
    bool is_same = fd >= 0 && mr_bookmark_extend(extended, fd);
    close_handle(&fd);
    return is_same;
}

/* Rule 1. A second link to a file that has been seen is passed over. */
static bool identify_by_inode(mr_known_files *known, unknown_file *found)
{
    const mr_listed_file *listed = &found->listed;
    mr_known_list files = mr_file_index_find(&known->index, listed->inode);
    for (size_t i = files.count; i--;) {
        mr_known_file *file = files.items[i];
        mr_bookmark extended;
        bool unchanged = is_unchanged(file, listed);
        if (file->original) {
            found->copy = unchanged || has_same_inode(file, listed, &extended) ? file : found->copy;
        } else if (unchanged || has_same_inode(file, listed, &extended)) {
            if (!is_missing(known, file) || (found->found_by == SIBLING && is_at(file, listed->path)))
                return true;
            if (unchanged)
                see(known, file, false);
            else
                place(known, file, listed->path, extended, found->found_by);
            return true;
        }
    }
    return false;
}

static bool has_known_original(const mr_known_files *known, const char *path)
{
    mr_original_names names = mr_original_names_of(path, known->scratch);
    for (size_t i = 0; i < names.count; i++)
        if (mr_file_index_find_path(&known->index, mr_bytes_of(names.items[i].path)).count)
            return true;
    return false;
}

static void consider(mr_known_files *known, const mr_listed_file *listed, found_by by)
{
    unknown_file found = { *listed, by };
    if (!identify_by_inode(known, &found) && (by != SIBLING || has_known_original(known, listed->path)))
        MR_ARENA_PUSH(known->scratch, known->unknown, known->unknown_count, found);
}

static void follow(mr_known_files *known, const char *path)
{
    mr_listed_file listed;
    if (mr_files_stat(path, &listed) && listed.regular)
        consider(known, &listed, FOLLOWED);
}

static size_t directory_size(const char *path)
{
    return basename(path) - path;
}

/* Names are compared as text, so a file that has stayed in its directory keeps the directory as the table writes it. */
static void follow_handle(mr_known_files *known, const mr_known_file *file, int handle)
{
    char real[PATH_MAX];
    if (!realpath(mr_arena_format(known->scratch, "/proc/self/fd/%d", handle), real))
        return;
    uint64_t place = mr_bookmark_place(real);
    const char *old = file->listed.path;
    const char *beside = mr_arena_format(known->scratch, "%.*s%s", (int)directory_size(old), old, basename(real));
    if (place != file->bookmark.place)
        follow(known, mr_bookmark_place(beside) == place ? beside : mr_arena_string(known->scratch, mr_bytes_of(real)));
}

static void look_for_missing(mr_known_files *known, mr_known_file *file)
{
    const mr_bookmark *bookmark = &file->bookmark;
    if (bookmark->unlisted && bookmark->ended && file->seen_in &&
        mr_wall_clock_us() - bookmark->modified_us > UNLISTED_FOLLOWED_US) {
        close_handle(handle_of(known, file));
        return;
    }
    if (bookmark->unlisted && !bookmark->replaced)
        follow(known, file->listed.path);
    int *handle = is_missing(known, file) ? handle_of(known, file) : NULL;
    if (handle)
        follow_handle(known, file, *handle);
    if (!is_missing(known, file))
        return;
    close_handle(handle);
    file->is_there = false;
    MR_ARENA_PUSH(known->scratch, known->missed.items, known->missed.count, file);
    if (!bookmark->replaced)
        vacate(known, file);
}

static mr_bytes directory_of(const vacated_path *vacated)
{
    return (mr_bytes){ vacated->path, directory_size(vacated->path) };
}

static int by_directory(const void *a, const void *b)
{
    return mr_bytes_compare(directory_of(a), directory_of(b));
}

static void look_at_siblings(mr_known_files *known)
{
    size_t count = known->vacated.size / sizeof(vacated_path);
    if (!count)
        return;
    vacated_path *vacated = mr_arena_copy(known->scratch, known->vacated.data, known->vacated.size);
    qsort(vacated, count, sizeof *vacated, by_directory);
    for (size_t i = 0; i < count; i++)
        vacated[i].file->missed_in = known->update;
    for (size_t i = 0; i < count; i++) {
        if (i && by_directory(&vacated[i - 1], &vacated[i]) == 0)
            continue;
        mr_listing siblings = mr_files_list_directory(directory_of(&vacated[i]), known->scratch);
        for (size_t j = 0; j < siblings.count; j++)
            consider(known, &siblings.items[j], SIBLING);
    }
}

static mr_sample_fit compare(mr_sample sample, const mr_known_file *file, const unknown_file *found)
{
    return mr_sample_compare(sample, found->fd, is_packed(found->listed.path) && !is_packed(file->listed.path));
}

static bool starts_with_all_of(const mr_known_file *file, const unknown_file *found)
{
    return compare(file->bookmark.head, file, found) == MR_SAMPLE_FITS &&
           compare(file->bookmark.whole, file, found) == MR_SAMPLE_FITS;
}

static bool take_over(mr_known_files *known, mr_known_file *file, const unknown_file *found)
{
    mr_bookmark bookmark = found->bookmark;
    /* An empty file is not opened for reading, since it may be a copy that is about to be filled. */
    bookmark.ended =
        !bookmark.whole.size || (file->bookmark.ended && bookmark.whole.size == file->bookmark.whole.size &&
                                 bookmark.whole.hash == file->bookmark.whole.hash);
    place(known, file, found->listed.path, bookmark, found->found_by);
    return true;
}

typedef bool known_test(mr_known_files *known, mr_known_file *file, unknown_file *found, bool is_sure);

/* Tries each file that had a name that this one's is derived from. Between two numbered names, such as app.log.1 and
 * app.log.2, only packing or a lost inode counts: they may as well be two batches with the same content. */
static bool try_originals(mr_known_files *known, unknown_file *found, known_test *test)
{
    const char *path = found->listed.path;
    mr_original_names names = mr_original_names_of(path, known->scratch);
    for (size_t i = 0; i < names.count; i++) {
        mr_known_list files = mr_file_index_find_path(&known->index, mr_bytes_of(names.items[i].path));
        for (size_t j = files.count; j--;) {
            mr_known_file *file = files.items[j];
            bool is_related = is_at(file, names.items[i].path) || !file->bookmark.inode ||
                              (is_packed(path) && !is_packed(file->listed.path));
            if (is_related && !file->original && file->bookmark.whole.size && !is_at(file, path) &&
                test(known, file, found, names.items[i].is_sure))
                return true;
        }
    }
    return false;
}

static bool take_whole_copy(mr_known_files *known, mr_known_file *file, unknown_file *found, bool is_sure)
{
    return is_missing(known, file) && (is_sure || file->missed_in == known->update) &&
           starts_with_all_of(file, found) && take_over(known, file, found);
}

/* Lines that were added between the copy and the truncation may have been read, and are in neither file. */
static bool take_short_copy(mr_known_files *known, mr_known_file *file, unknown_file *found, bool is_sure)
{
    const mr_bookmark *bookmark = &file->bookmark;
    bool in_time = found->bookmark.modified_us <= bookmark->modified_us + MR_FILE_SETTLES_US;
    if (!is_missing(known, file) || file->missed_in != known->update || !bookmark->head.size || !in_time ||
        compare(bookmark->head, file, found) != MR_SAMPLE_FITS ||
        compare(bookmark->whole, file, found) != MR_SAMPLE_TOO_SHORT)
        return false;
    return take_over(known, file, found);
}

/* Rule 2. A copy may have any name if it appears as its original is truncated. */
static bool identify_whole_copy(mr_known_files *known, unknown_file *found)
{
    if (try_originals(known, found, take_whole_copy))
        return true;
    for (size_t i = 0; found->found_by == LISTED && i < MR_MIN(known->missed.count, (size_t)VACATED_COMPARED_MAX);
         i++) {
        mr_known_file *file = known->missed.items[i];
        mr_listed_file successor;
        if (file->bookmark.whole.size && !is_at(file, found->listed.path) &&
            mr_files_stat(file->listed.path, &successor) && successor.inode == file->bookmark.inode &&
            successor.modified_us != file->bookmark.modified_us && take_whole_copy(known, file, found, false))
            return true;
    }
    return false;
}

static bool tell_short_copy(mr_known_files *known, unknown_file *found)
{
    mr_known_file *original = found->copy ? found->copy->original : NULL;
    if (original && is_missing(known, original) &&
        compare(original->bookmark.whole, original, found) == MR_SAMPLE_TOO_SHORT)
        return take_over(known, original, found);
    return try_originals(known, found, take_short_copy);
}

/* The missing files that were last at this one's place, or under its path. */
static mr_known_list predecessors_of(mr_known_files *known, const unknown_file *found)
{
    mr_known_list lists[] = { mr_file_index_find(&known->index, found->bookmark.place),
                              mr_file_index_find_path(&known->index, mr_bytes_of(found->listed.path)) };
    mr_known_list predecessors = { 0 };
    for (size_t i = 0; i < MR_COUNT(lists); i++) {
        mr_known_list files = lists[i];
        for (size_t j = files.count; j--;) {
            mr_known_file *file = files.items[j];
            if (is_missing(known, file) && !file->bookmark.replaced &&
                (file->bookmark.place == found->bookmark.place || is_at(file, found->listed.path)))
                MR_ARENA_PUSH(known->scratch, predecessors.items, predecessors.count, file);
        }
    }
    return predecessors;
}

static bool put_off(mr_known_files *known)
{
    return known->undecided = true;
}

/* A file that the table's path does not match is examined only for a while, so being recent is no reason to postpone
 * it. */
static bool is_being_written(const mr_known_files *known, const unknown_file *found)
{
    return known->follows && found->found_by != SIBLING
               ? mr_writers_wait_us(known->writers, found->fd, MR_FILE_SETTLES_US) > 0
               : mr_file_has_writer(found->fd);
}

/* Whether the file, of `size` bytes, holds all that was found. A packed copy is made of all that a file held. */
static bool holds(const mr_known_file *file, int fd, int64_t size, const unknown_file *found)
{
    if (is_packed(found->listed.path) && !is_packed(file->listed.path))
        return starts_with_all_of(file, found) &&
               compare((mr_sample){ .size = size + 1 }, file, found) == MR_SAMPLE_TOO_SHORT;
    return found->bookmark.whole.size && found->bookmark.born_ns >= file->bookmark.born_ns &&
           mr_sample_compare(found->bookmark.whole, fd, false) == MR_SAMPLE_FITS;
}

static bool hold_copy(mr_known_files *known, mr_known_file *file, unknown_file *found, bool is_sure)
{
    if (is_missing(known, file))
        return false;
    int fd = open_to_read(file->listed.path);
    mr_bookmark now = file->bookmark;
    bool is_copy = mr_bookmark_extend(&now, fd) && holds(file, fd, now.whole.size, found);
    bool is_intact = mr_bookmark_extend(&now, fd);
    close_handle(&fd);
    if (!is_intact) /* It has been truncated or moved since it was listed. */
        return put_off(known);
    if (!is_copy) /* A longer copy, such as a.json.tmp, may be about to take the file's place. */
        return is_sure && known->follows && found->bookmark.born_ns >= file->bookmark.born_ns &&
               starts_with_all_of(file, found) && is_being_written(known, found) && put_off(known);
    if (!is_sure || !(file->reading || file->saved_position || is_packed(found->listed.path)))
        return is_being_written(known, found) && put_off(known);
    if (!found->copy) {
        found->copy = MR_ARENA_NEW(&known->arena, mr_known_file);
        mr_log(MR_LOG_NOTE, "\"%s\" is a copy of \"%s\", so its lines are not read again", found->listed.path,
               file->listed.path);
    }
    found->copy->original = file;
    place(known, found->copy, found->listed.path, found->bookmark, found->found_by);
    return true;
}

/* Whether the file is a generation of a log that was rotated more than once between two listings. */
static bool is_skipped_generation(const mr_known_files *known, const unknown_file *found)
{
    const vacated_path *vacated = (const vacated_path *)known->vacated.data;
    mr_bytes base = mr_rotated_base(found->listed.path);
    for (size_t i = 0; base.data[base.size] && i < known->vacated.size / sizeof *vacated; i++) {
        /* An older file that moves to the next number shows a rotation too, even if the log itself was never seen. */
        const char *path = vacated[i].path;
        if (mr_bytes_equal(base, vacated[i].was_unlisted ? mr_rotated_base(path) : mr_bytes_of(path)) &&
            vacated[i].modified_us && found->bookmark.modified_us > vacated[i].modified_us)
            return true;
    }
    return false;
}

static void replace(mr_known_files *known, mr_known_file *file, const unknown_file *found)
{
    if (!file->bookmark.replaced && file->bookmark.place == found->bookmark.place)
        mr_log(MR_LOG_WARNING, "\"%s\" has been replaced, and is read from its start", found->listed.path);
    if (file->bookmark.inode == found->bookmark.inode)
        file->bookmark.inode = file->listed.inode = 0;
    file->bookmark.replaced = file->changed = true;
    file->is_there = false;
    MR_ARENA_PUSH(known->scratch, known->seen.items, known->seen.count, file);
}

/* Rule 3, and the files that no rule identifies. */
static bool identify_the_rest(mr_known_files *known, unknown_file *found)
{
    if (found->found_by == SIBLING && !is_skipped_generation(known, found))
        return true;
    mr_known_list predecessors = predecessors_of(known, found);
    for (size_t i = 0; i < predecessors.count; i++)
        if (predecessors.items[i]->bookmark.whole.size && starts_with_all_of(predecessors.items[i], found))
            return take_over(known, predecessors.items[i], found);
    if (try_originals(known, found, hold_copy))
        return true;
    /* A file that is half compressed, or was emptied a moment ago to be written again, cannot be identified yet. */
    if (is_packed(found->listed.path) && is_being_written(known, found))
        return put_off(known);
    if (predecessors.count && !found->listed.size && mr_file_has_writer(found->fd) &&
        mr_wall_clock_us() - found->listed.modified_us < MR_FILE_SETTLES_US)
        return put_off(known);
    for (size_t i = 0; i < predecessors.count; i++)
        if (!predecessors.items[i]->bookmark.whole.size)
            return take_over(known, predecessors.items[i], found);
    for (size_t i = 0; i < predecessors.count; i++)
        replace(known, predecessors.items[i], found);
    return take_over(known, MR_ARENA_NEW(&known->arena, mr_known_file), found);
}

static bool is_known_copy(const mr_known_files *known, const unknown_file *found)
{
    return found->copy && !is_missing(known, found->copy->original) && found->listed.size == found->copy->listed.size;
}

static bool tell_each(mr_known_files *known, bool (*tell)(mr_known_files *, unknown_file *), mr_error *err)
{
    for (unknown_file *found = known->unknown; found != known->unknown + known->unknown_count; found++) {
        if (found->is_told || (found->is_told = identify_by_inode(known, found) || is_known_copy(known, found)))
            continue;
        found->fd = open_to_read(found->listed.path);
        if (found->fd < 0 && errno != ENOENT) {
            if (found->found_by == LISTED)
                return mr_error_system(err, "could not open \"%s\"", found->listed.path);
            continue;
        }
        bool is_as_listed = found->fd >= 0 && mr_bookmark_of(found->listed.path, found->fd, &found->bookmark) &&
                            found->bookmark.inode == found->listed.inode;
        found->is_told = is_as_listed ? tell(known, found) : put_off(known);
        close_handle(&found->fd);
    }
    return true;
}

/* A file is identified before its compressed copy, and an original before a copy whose name extends its own. */
static int in_identifying_order(const void *a, const void *b)
{
    const unknown_file *first = a, *second = b;
    int order = MR_ORDER(is_packed(first->listed.path), is_packed(second->listed.path));
    order = order ? order : MR_ORDER(first->found_by, second->found_by);
    return order ? order : strverscmp(first->listed.path, second->listed.path);
}

static int in_reading_order(const void *a, const void *b)
{
    const mr_known_file *first = *(mr_known_file *const *)a, *second = *(mr_known_file *const *)b;
    int order = strverscmp(first->base, second->base);
    order = order ? order : MR_ORDER(is_at(first, first->base), is_at(second, second->base));
    order = order ? order : MR_ORDER(first->listed.modified_us, second->listed.modified_us);
    return order ? order : strverscmp(second->listed.path, first->listed.path);
}

static const char *base_of(const mr_known_files *known, const mr_known_file *file)
{
    mr_bytes base = mr_rotated_base(file->listed.path);
    mr_known_list files = mr_file_index_find_path(&known->index, base);
    for (size_t i = files.count; i--;)
        if (mr_bytes_equal(mr_bytes_of(files.items[i]->listed.path), base))
            return files.items[i]->listed.path;
    return file->listed.path;
}

static void warn_of_lost(const mr_known_files *known)
{
    const vacated_path *vacated = (const vacated_path *)known->vacated.data;
    for (size_t i = 0; !known->undecided && i < known->vacated.size / sizeof *vacated; i++) {
        const mr_known_file *file = vacated[i].file;
        mr_listed_file there;
        if (is_missing(known, file) && !file->bookmark.ended && file->bookmark.whole.size &&
            (file->bookmark.replaced || !mr_files_stat(file->listed.path, &there)))
            mr_log(MR_LOG_WARNING, "\"%s\" was removed or replaced before it was read to its end", file->listed.path);
    }
}

/* A saved file that was not found is dropped from the checkpoint, unless an undecided one may turn out to be it. */
static mr_known_list finish_update(mr_known_files *known)
{
    for (size_t i = 0; known->undecided && i < known->missed.count; i++) {
        mr_known_file *file = known->missed.items[i];
        if (is_missing(known, file) && !file->bookmark.replaced)
            MR_ARENA_PUSH(known->scratch, known->seen.items, known->seen.count, file);
    }
    mr_known_list news = { 0 };
    warn_of_lost(known);
    known->present.size = 0;
    for (size_t i = 0; i < known->seen.count; i++) {
        mr_known_file *file = known->seen.items[i];
        if (file->is_there)
            mr_buf_append(&known->present, &file, sizeof file);
        if (file->bookmark.replaced && !file->reading && !known->undecided)
            continue;
        if (file->changed || !file->bookmark.ended || !file->reading) {
            file->base = base_of(known, file);
            MR_ARENA_PUSH(known->scratch, news.items, news.count, file);
        }
    }
    if (!known->undecided)
        known->vacated.size = 0;
    if (news.count)
        qsort(news.items, news.count, sizeof *news.items, in_reading_order);
    return news;
}

bool mr_known_files_update(mr_known_files *known, const mr_listing *listing, mr_arena *scratch, mr_known_list *out,
                           mr_error *err)
{
    known->update++;
    known->scratch = scratch;
    known->seen = known->missed = (mr_known_list){ 0 };
    known->unknown = NULL;
    known->unknown_count = 0;
    known->undecided = false;
    for (size_t i = 0; i < listing->count; i++)
        if (listing->items[i].regular)
            consider(known, &listing->items[i], LISTED);
    mr_known_file **present = (mr_known_file **)known->present.data;
    for (size_t i = 0; i < known->present.size / sizeof *present; i++)
        if (is_missing(known, present[i]))
            look_for_missing(known, present[i]);
    look_at_siblings(known);
    if (known->unknown_count)
        qsort(known->unknown, known->unknown_count, sizeof *known->unknown, in_identifying_order);
    if (!tell_each(known, identify_whole_copy, err) || !tell_each(known, tell_short_copy, err) ||
        !tell_each(known, identify_the_rest, err))
        return false;
    *out = finish_update(known);
    return true;
}

mr_known_files *mr_known_files_create(const mr_connector_env *env, const mr_writers *writers, bool follows)
{
    mr_known_files *known = MR_NEW(mr_known_files);
    *known = (mr_known_files){ writers, follows };
    for (size_t i = 0; i < HANDLES_MAX; i++)
        known->handles[i].fd = -1;
    for (uint32_t i = 0; i < env->position_count; i++) {
        mr_known_file *file = MR_ARENA_NEW(&known->arena, mr_known_file);
        file->listed.path = mr_bookmark_parse(env->positions[i].partition, &known->arena, &file->bookmark);
        file->saved_position = env->positions[i].position;
        mr_file_index_add(&known->index, file);
        mr_buf_append(&known->present, &file, sizeof file);
    }
    return known;
}

bool mr_known_files_had(const mr_known_files *known, const char *path)
{
    mr_known_file *const *saved = (mr_known_file *const *)known->present.data;
    for (size_t i = 0; i < known->present.size / sizeof *saved; i++)
        if (saved[i]->bookmark.unlisted || is_at(saved[i], path))
            return true;
    return false;
}

void mr_known_files_destroy(mr_known_files *known)
{
    for (size_t i = 0; i < HANDLES_MAX; i++)
        close_handle(&known->handles[i].fd);
    mr_file_index_free(&known->index);
    mr_buf_free(&known->present);
    mr_buf_free(&known->vacated);
    mr_arena_free(&known->arena);
    free(known);
}
