#include "connectors/files/known_files.h"

#include <fcntl.h>
#include <unistd.h>

int mr_open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool mr_known_file_is_at(const mr_known_file *file, const char *path)
{
    return strcmp(file->listed.path, path) == 0;
}

bool mr_known_file_is_missing(const mr_known_files *known, const mr_known_file *file)
{
    return file->seen_in != known->update && !file->original;
}

int *mr_known_file_handle(mr_known_files *known, const mr_known_file *file)
{
    for (size_t i = 0; i < MR_FILE_HANDLES_MAX; i++)
        if (known->handles[i].file == file && known->handles[i].fd >= 0)
            return &known->handles[i].fd;
    return NULL;
}

void mr_close_handle(int *fd)
{
    if (fd && *fd >= 0) {
        close(*fd);
        *fd = -1;
    }
}

static void keep_handle(mr_known_files *known, const mr_known_file *file)
{
    if (!known->follows || mr_known_file_handle(known, file))
        return;
    size_t slot = known->handle_count++ % MR_FILE_HANDLES_MAX;
    mr_close_handle(&known->handles[slot].fd);
    known->handles[slot].file = file;
    known->handles[slot].fd = open(file->listed.path, O_PATH | O_CLOEXEC);
}

void mr_known_file_see(mr_known_files *known, mr_known_file *file, bool changed)
{
    file->seen_in = known->update;
    file->is_there = true;
    file->changed = changed;
    MR_ARENA_PUSH(known->scratch, known->seen.items, known->seen.count, file);
}

void mr_known_file_vacate(mr_known_files *known, mr_known_file *file)
{
    mr_buf_append(&known->vacated,
                  &(mr_vacated_path){ file, file->listed.path, file->bookmark.modified_us, file->bookmark.unlisted },
                  sizeof(mr_vacated_path));
}

void mr_known_file_locate(mr_known_files *known, mr_known_file *file, const char *path, mr_bookmark bookmark,
                          mr_found_by by)
{
    bool moved = !file->listed.path || !mr_known_file_is_at(file, path);
    if (moved && file->listed.path && file->missed_in != known->update)
        mr_known_file_vacate(known, file);
    if (bookmark.inode != file->bookmark.inode)
        mr_close_handle(mr_known_file_handle(known, file));
    bookmark.place = moved || !file->seen_in ? mr_bookmark_place(path) : bookmark.place;
    bookmark.unlisted = by != MR_FOUND_IN_LISTING;
    bookmark.replaced = false;
    file->bookmark = bookmark;
    file->listed = (mr_listed_file){ moved ? mr_arena_string(&known->arena, mr_bytes_of(path)) : file->listed.path,
                                     bookmark.whole.size, bookmark.modified_us, bookmark.inode, true };
    mr_file_index_add(&known->index, file);
    if (file->original)
        return;
    keep_handle(known, file);
    mr_known_file_see(known, file, true);
}
