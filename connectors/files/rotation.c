/* One update: takes in a listing, looks for the files that have gone missing, and orders what is to be read. */
#include "connectors/files/rotation.h"

#include <limits.h>
#include <stdlib.h>

#include "base/log.h"
#include "connectors/files/identify.h"
#include "connectors/files/rotated_names.h"

/* A file that the table's path no longer matches is followed until it has been still for so long. */
#define UNLISTED_FOLLOWED_US (3600 * MR_US_PER_SECOND)

static bool has_known_original(const mr_known_files *known, const char *path)
{
    mr_original_names names = mr_original_names_of(path, known->scratch);
    for (size_t i = 0; i < names.count; i++)
        if (mr_file_index_find_path(&known->index, mr_bytes_of(names.items[i].path)).count)
            return true;
    return false;
}

static void consider(mr_known_files *known, const mr_listed_file *listed, mr_found_by by)
{
    mr_unknown_file found = { *listed, by };
    if (!mr_identify_by_inode(known, &found) && (by != MR_FOUND_AS_SIBLING || has_known_original(known, listed->path)))
        MR_ARENA_PUSH(known->scratch, known->unknown, known->unknown_count, found);
}

static void follow(mr_known_files *known, const char *path)
{
    mr_listed_file listed;
    if (mr_files_stat(path, &listed) && listed.regular)
        consider(known, &listed, MR_FOUND_BY_FOLLOWING);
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
        mr_close_handle(mr_known_file_handle(known, file));
        return;
    }
    if (bookmark->unlisted && !bookmark->replaced)
        follow(known, file->listed.path);
    int *handle = mr_known_file_is_missing(known, file) ? mr_known_file_handle(known, file) : NULL;
    if (handle)
        follow_handle(known, file, *handle);
    if (!mr_known_file_is_missing(known, file))
        return;
    mr_close_handle(handle);
    file->is_there = false;
    MR_ARENA_PUSH(known->scratch, known->missed.items, known->missed.count, file);
    if (!bookmark->replaced)
        mr_known_file_vacate(known, file);
}

static mr_bytes directory_of(const mr_vacated_path *vacated)
{
    return (mr_bytes){ vacated->path, directory_size(vacated->path) };
}

static int by_directory(const void *a, const void *b)
{
    return mr_bytes_compare(directory_of(a), directory_of(b));
}

static void list_siblings(mr_known_files *known)
{
    size_t count = known->vacated.size / sizeof(mr_vacated_path);
    if (!count)
        return;
    mr_vacated_path *vacated = mr_arena_copy(known->scratch, known->vacated.data, known->vacated.size);
    qsort(vacated, count, sizeof *vacated, by_directory);
    for (size_t i = 0; i < count; i++)
        vacated[i].file->missed_in = known->update;
    for (size_t i = 0; i < count; i++) {
        if (i && by_directory(&vacated[i - 1], &vacated[i]) == 0)
            continue;
        mr_listing siblings = mr_files_list_directory(directory_of(&vacated[i]), known->scratch);
        for (size_t j = 0; j < siblings.count; j++)
            consider(known, &siblings.items[j], MR_FOUND_AS_SIBLING);
    }
}

static int in_reading_order(const void *a, const void *b)
{
    const mr_known_file *first = *(mr_known_file *const *)a, *second = *(mr_known_file *const *)b;
    int order = strverscmp(first->base, second->base);
    order =
        order ? order : MR_ORDER(mr_known_file_is_at(first, first->base), mr_known_file_is_at(second, second->base));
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
    const mr_vacated_path *vacated = (const mr_vacated_path *)known->vacated.data;
    for (size_t i = 0; !known->undecided && i < known->vacated.size / sizeof *vacated; i++) {
        const mr_known_file *file = vacated[i].file;
        mr_listed_file there;
        if (mr_known_file_is_missing(known, file) && !file->bookmark.ended && file->bookmark.whole.size &&
            (file->bookmark.replaced || !mr_files_stat(file->listed.path, &there)))
            mr_log(MR_LOG_WARNING, "\"%s\" was removed or replaced before it was read to its end", file->listed.path);
    }
}

/* A saved file that was not found is dropped from the checkpoint, unless an undecided one may turn out to be it. */
static mr_known_list finish_update(mr_known_files *known)
{
    for (size_t i = 0; known->undecided && i < known->missed.count; i++) {
        mr_known_file *file = known->missed.items[i];
        if (mr_known_file_is_missing(known, file) && !file->bookmark.replaced)
            MR_ARENA_PUSH(known->scratch, known->seen.items, known->seen.count, file);
    }
    mr_known_list changed = { 0 };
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
            MR_ARENA_PUSH(known->scratch, changed.items, changed.count, file);
        }
    }
    if (!known->undecided)
        known->vacated.size = 0;
    if (changed.count)
        qsort(changed.items, changed.count, sizeof *changed.items, in_reading_order);
    return changed;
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
            consider(known, &listing->items[i], MR_FOUND_IN_LISTING);
    mr_known_file **present = (mr_known_file **)known->present.data;
    for (size_t i = 0; i < known->present.size / sizeof *present; i++)
        if (mr_known_file_is_missing(known, present[i]))
            look_for_missing(known, present[i]);
    list_siblings(known);
    if (!mr_identify_unknown_files(known, err))
        return false;
    *out = finish_update(known);
    return true;
}

mr_known_files *mr_known_files_create(const mr_connector_env *env, const mr_writers *writers, bool follows)
{
    mr_known_files *known = MR_NEW(mr_known_files);
    *known = (mr_known_files){ writers, follows };
    for (size_t i = 0; i < MR_FILE_HANDLES_MAX; i++)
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
        if (saved[i]->bookmark.unlisted || mr_known_file_is_at(saved[i], path))
            return true;
    return false;
}

void mr_known_files_destroy(mr_known_files *known)
{
    for (size_t i = 0; i < MR_FILE_HANDLES_MAX; i++)
        mr_close_handle(&known->handles[i].fd);
    mr_file_index_free(&known->index);
    mr_buf_free(&known->present);
    mr_buf_free(&known->vacated);
    mr_arena_free(&known->arena);
    free(known);
}
