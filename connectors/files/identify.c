#include "connectors/files/identify.h"

#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "connectors/files/rotated_names.h"

enum { VACATED_COMPARED_MAX = 16 };

static bool is_unchanged(const mr_known_file *file, const mr_listed_file *listed)
{
    return listed->inode == file->listed.inode && listed->size == file->listed.size &&
           listed->modified_us == file->listed.modified_us && mr_known_file_is_at(file, listed->path);
}

/* With no time of birth, a new file may have the inode of one that was removed. A renamed one keeps its time, or grows.
 * A file that was empty and has changed may be a copy, or may have been filled and rotated in between. */
static bool has_same_inode(const mr_known_file *file, const mr_listed_file *listed, mr_bookmark *extended)
{
    *extended = file->bookmark;
    if (extended->inode != listed->inode ||
        (!extended->whole.size && (listed->size || listed->modified_us != extended->modified_us)) ||
        (!extended->born_ns && !mr_known_file_is_at(file, listed->path) && listed->size == extended->whole.size &&
         listed->modified_us != extended->modified_us))
        return false;
    int fd = mr_open_to_read(listed->path);
    bool is_same = fd >= 0 && mr_bookmark_extend(extended, fd);
    mr_close_handle(&fd);
    return is_same;
}

/* A second link to a file that has been seen is passed over. */
bool mr_identify_by_inode(mr_known_files *known, mr_unknown_file *found)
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
            if (!mr_known_file_is_missing(known, file) ||
                (found->found_by == MR_FOUND_AS_SIBLING && mr_known_file_is_at(file, listed->path)))
                return true;
            if (unchanged)
                mr_known_file_see(known, file, false);
            else
                mr_known_file_locate(known, file, listed->path, extended, found->found_by);
            return true;
        }
    }
    return false;
}

static mr_sample_fit compare(mr_sample sample, const mr_known_file *file, const mr_unknown_file *found)
{
    return mr_sample_compare(sample, found->fd,
                             mr_path_is_gzip(found->listed.path) && !mr_path_is_gzip(file->listed.path));
}

static bool starts_with_all_of(const mr_known_file *file, const mr_unknown_file *found)
{
    return compare(file->bookmark.head, file, found) == MR_SAMPLE_FITS &&
           compare(file->bookmark.whole, file, found) == MR_SAMPLE_FITS;
}

static bool identify_as(mr_known_files *known, mr_known_file *file, const mr_unknown_file *found)
{
    mr_bookmark bookmark = found->bookmark;
    /* An empty file is not opened for reading, since it may be a copy that is about to be filled. */
    bookmark.ended =
        !bookmark.whole.size || (file->bookmark.ended && bookmark.whole.size == file->bookmark.whole.size &&
                                 bookmark.whole.hash == file->bookmark.whole.hash);
    mr_known_file_locate(known, file, found->listed.path, bookmark, found->found_by);
    return true;
}

typedef bool original_test(mr_known_files *known, mr_known_file *file, mr_unknown_file *found, bool is_sure);

/* Tries each file that had a name that this one's is derived from. Between two numbered names, such as app.log.1 and
 * app.log.2, only packing or a lost inode counts: they may as well be two batches with the same content. */
static bool try_originals(mr_known_files *known, mr_unknown_file *found, original_test *test)
{
    const char *path = found->listed.path;
    mr_original_names names = mr_original_names_of(path, known->scratch);
    for (size_t i = 0; i < names.count; i++) {
        mr_known_list files = mr_file_index_find_path(&known->index, mr_bytes_of(names.items[i].path));
        for (size_t j = files.count; j--;) {
            mr_known_file *file = files.items[j];
            bool is_related = mr_known_file_is_at(file, names.items[i].path) || !file->bookmark.inode ||
                              (mr_path_is_gzip(path) && !mr_path_is_gzip(file->listed.path));
            if (is_related && !file->original && file->bookmark.whole.size && !mr_known_file_is_at(file, path) &&
                test(known, file, found, names.items[i].is_sure))
                return true;
        }
    }
    return false;
}

static bool take_whole_copy(mr_known_files *known, mr_known_file *file, mr_unknown_file *found, bool is_sure)
{
    return mr_known_file_is_missing(known, file) && (is_sure || file->missed_in == known->update) &&
           starts_with_all_of(file, found) && identify_as(known, file, found);
}

/* Lines that were added between the copy and the truncation may have been read, and are in neither file. */
static bool take_short_copy(mr_known_files *known, mr_known_file *file, mr_unknown_file *found, bool is_sure)
{
    const mr_bookmark *bookmark = &file->bookmark;
    bool in_time = found->bookmark.modified_us <= bookmark->modified_us + MR_FILE_SETTLES_US;
    if (!mr_known_file_is_missing(known, file) || file->missed_in != known->update || !bookmark->head.size ||
        !in_time || compare(bookmark->head, file, found) != MR_SAMPLE_FITS ||
        compare(bookmark->whole, file, found) != MR_SAMPLE_TOO_SHORT)
        return false;
    return identify_as(known, file, found);
}

/* Rule 2. A copy may have any name if it appears as its original is truncated. */
static bool identify_whole_copy(mr_known_files *known, mr_unknown_file *found)
{
    if (try_originals(known, found, take_whole_copy))
        return true;
    for (size_t i = 0;
         found->found_by == MR_FOUND_IN_LISTING && i < MR_MIN(known->missed.count, (size_t)VACATED_COMPARED_MAX); i++) {
        mr_known_file *file = known->missed.items[i];
        mr_listed_file successor;
        if (file->bookmark.whole.size && !mr_known_file_is_at(file, found->listed.path) &&
            mr_files_stat(file->listed.path, &successor) && successor.inode == file->bookmark.inode &&
            successor.modified_us != file->bookmark.modified_us && take_whole_copy(known, file, found, false))
            return true;
    }
    return false;
}

static bool identify_short_copy(mr_known_files *known, mr_unknown_file *found)
{
    mr_known_file *original = found->copy ? found->copy->original : NULL;
    if (original && mr_known_file_is_missing(known, original) &&
        compare(original->bookmark.whole, original, found) == MR_SAMPLE_TOO_SHORT)
        return identify_as(known, original, found);
    return try_originals(known, found, take_short_copy);
}

/* The missing files that were last at this one's place, or under its path. */
static mr_known_list predecessors_of(mr_known_files *known, const mr_unknown_file *found)
{
    mr_known_list lists[] = { mr_file_index_find(&known->index, found->bookmark.place),
                              mr_file_index_find_path(&known->index, mr_bytes_of(found->listed.path)) };
    mr_known_list predecessors = { 0 };
    for (size_t i = 0; i < MR_COUNT(lists); i++) {
        mr_known_list files = lists[i];
        for (size_t j = files.count; j--;) {
            mr_known_file *file = files.items[j];
            if (mr_known_file_is_missing(known, file) && !file->bookmark.replaced &&
                (file->bookmark.place == found->bookmark.place || mr_known_file_is_at(file, found->listed.path)))
                MR_ARENA_PUSH(known->scratch, predecessors.items, predecessors.count, file);
        }
    }
    return predecessors;
}

/* Leaves the file to a later update. It returns true, as a rule does that has dealt with the file. */
static bool postpone(mr_known_files *known)
{
    return known->undecided = true;
}

/* A file that the table's path does not match is examined only for a while, so being recent is no reason to postpone
 * it. */
static bool is_being_written(const mr_known_files *known, const mr_unknown_file *found)
{
    return known->follows && found->found_by != MR_FOUND_AS_SIBLING
               ? mr_writers_wait_us(known->writers, found->fd, MR_FILE_SETTLES_US) > 0
               : mr_file_has_writer(found->fd);
}

/* Whether the file, of `size` bytes, holds all that was found. A packed copy is made of all that a file held. */
static bool holds(const mr_known_file *file, int fd, int64_t size, const mr_unknown_file *found)
{
    if (mr_path_is_gzip(found->listed.path) && !mr_path_is_gzip(file->listed.path))
        return starts_with_all_of(file, found) &&
               compare((mr_sample){ .size = size + 1 }, file, found) == MR_SAMPLE_TOO_SHORT;
    return found->bookmark.whole.size && found->bookmark.born_ns >= file->bookmark.born_ns &&
           mr_sample_compare(found->bookmark.whole, fd, false) == MR_SAMPLE_FITS;
}

/* A copy of a file that is still there is not read. */
static bool skip_copy(mr_known_files *known, mr_known_file *file, mr_unknown_file *found, bool is_sure)
{
    if (mr_known_file_is_missing(known, file))
        return false;
    int fd = mr_open_to_read(file->listed.path);
    mr_bookmark now = file->bookmark;
    bool is_copy = mr_bookmark_extend(&now, fd) && holds(file, fd, now.whole.size, found);
    bool is_intact = mr_bookmark_extend(&now, fd);
    mr_close_handle(&fd);
    if (!is_intact) /* It has been truncated or moved since it was listed. */
        return postpone(known);
    if (!is_copy) /* A longer copy, such as a.json.tmp, may be about to take the file's place. */
        return is_sure && known->follows && found->bookmark.born_ns >= file->bookmark.born_ns &&
               starts_with_all_of(file, found) && is_being_written(known, found) && postpone(known);
    if (!is_sure || !(file->reading || file->saved_position || mr_path_is_gzip(found->listed.path)))
        return is_being_written(known, found) && postpone(known);
    if (!found->copy) {
        found->copy = MR_ARENA_NEW(&known->arena, mr_known_file);
        mr_log(MR_LOG_NOTE, "\"%s\" is a copy of \"%s\", so its lines are not read again", found->listed.path,
               file->listed.path);
    }
    found->copy->original = file;
    mr_known_file_locate(known, found->copy, found->listed.path, found->bookmark, found->found_by);
    return true;
}

/* Whether the file is a generation of a log that was rotated more than once between two listings. */
static bool is_skipped_generation(const mr_known_files *known, const mr_unknown_file *found)
{
    const mr_vacated_path *vacated = (const mr_vacated_path *)known->vacated.data;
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

static void replace(mr_known_files *known, mr_known_file *file, const mr_unknown_file *found)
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
static bool identify_the_rest(mr_known_files *known, mr_unknown_file *found)
{
    if (found->found_by == MR_FOUND_AS_SIBLING && !is_skipped_generation(known, found))
        return true;
    mr_known_list predecessors = predecessors_of(known, found);
    for (size_t i = 0; i < predecessors.count; i++)
        if (predecessors.items[i]->bookmark.whole.size && starts_with_all_of(predecessors.items[i], found))
            return identify_as(known, predecessors.items[i], found);
    if (try_originals(known, found, skip_copy))
        return true;
    /* A file that is half compressed, or was emptied a moment ago to be written again, cannot be identified yet. */
    if (mr_path_is_gzip(found->listed.path) && is_being_written(known, found))
        return postpone(known);
    if (predecessors.count && !found->listed.size && mr_file_has_writer(found->fd) &&
        mr_wall_clock_us() - found->listed.modified_us < MR_FILE_SETTLES_US)
        return postpone(known);
    for (size_t i = 0; i < predecessors.count; i++)
        if (!predecessors.items[i]->bookmark.whole.size)
            return identify_as(known, predecessors.items[i], found);
    for (size_t i = 0; i < predecessors.count; i++)
        replace(known, predecessors.items[i], found);
    return identify_as(known, MR_ARENA_NEW(&known->arena, mr_known_file), found);
}

static bool is_known_copy(const mr_known_files *known, const mr_unknown_file *found)
{
    return found->copy && !mr_known_file_is_missing(known, found->copy->original) &&
           found->listed.size == found->copy->listed.size;
}

static bool apply_rule(mr_known_files *known, bool (*rule)(mr_known_files *, mr_unknown_file *), mr_error *err)
{
    for (mr_unknown_file *found = known->unknown; found != known->unknown + known->unknown_count; found++) {
        if (found->is_identified ||
            (found->is_identified = mr_identify_by_inode(known, found) || is_known_copy(known, found)))
            continue;
        found->fd = mr_open_to_read(found->listed.path);
        if (found->fd < 0 && errno != ENOENT) {
            if (found->found_by == MR_FOUND_IN_LISTING)
                return mr_error_system(err, "could not open \"%s\"", found->listed.path);
            continue;
        }
        bool is_as_listed = found->fd >= 0 && mr_bookmark_of(found->listed.path, found->fd, &found->bookmark) &&
                            found->bookmark.inode == found->listed.inode;
        found->is_identified = is_as_listed ? rule(known, found) : postpone(known);
        mr_close_handle(&found->fd);
    }
    return true;
}

/* A file is identified before its compressed copy, and an original before a copy whose name extends its own. */
static int in_identifying_order(const void *a, const void *b)
{
    const mr_unknown_file *first = a, *second = b;
    int order = MR_ORDER(mr_path_is_gzip(first->listed.path), mr_path_is_gzip(second->listed.path));
    order = order ? order : MR_ORDER(first->found_by, second->found_by);
    return order ? order : strverscmp(first->listed.path, second->listed.path);
}

bool mr_identify_unknown_files(mr_known_files *known, mr_error *err)
{
    if (known->unknown_count)
        qsort(known->unknown, known->unknown_count, sizeof *known->unknown, in_identifying_order);
    return apply_rule(known, identify_whole_copy, err) && apply_rule(known, identify_short_copy, err) &&
           apply_rule(known, identify_the_rest, err);
}
