/* state/list.h: circular lists whose links live inside their members. A member leaves without naming its list. */
#pragma once

#include "base/base.h"

typedef struct mr_link mr_link;
struct mr_link {
    mr_link *previous, *next;
};

/* Makes an empty list, or a member of none. */
static inline void mr_list_init(mr_link *list)
{
    list->previous = list->next = list;
}

static inline bool mr_list_is_empty(const mr_link *list)
{
    return list->next == list;
}

static inline void mr_list_append(mr_link *list, mr_link *link)
{
    *link = (mr_link){ list->previous, list };
    list->previous->next = link;
    list->previous = link;
}

static inline void mr_list_remove(mr_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    mr_list_init(link);
}

static inline void mr_list_move(mr_link *list, mr_link *link)
{
    mr_list_remove(link);
    mr_list_append(list, link);
}

/* Moves all of `from` to the front of `list`, in constant time. */
static inline void mr_list_splice(mr_link *list, mr_link *from)
{
    if (mr_list_is_empty(from))
        return;
    from->previous->next = list->next;
    list->next->previous = from->previous;
    list->next = from->next;
    list->next->previous = list;
    mr_list_init(from);
}
