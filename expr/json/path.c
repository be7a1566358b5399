/* expr/json/path.c: parses paths, and follows one through JSON text as get_json_object does. */
#include "expr/json/path.h"

#include <ctype.h>

typedef struct {
    const char *at, *end;
    bool of_json;
} path_parser;

static void skip_spaces(path_parser *p)
{
    while (p->of_json && p->at < p->end && isspace((unsigned char)*p->at))
        p->at++;
}

static bool accept(path_parser *p, char byte)
{
    skip_spaces(p);
    bool found = p->at < p->end && *p->at == byte;
    p->at += found;
    return found;
}

static mr_bytes name_until(path_parser *p, char stop, char other_stop)
{
    skip_spaces(p);
    const char *first = p->at;
    while (p->at < p->end && *p->at != stop && *p->at != other_stop)
        p->at++;
    return (mr_bytes){ first, p->at - first };
}

static bool parse_subscript(path_parser *p, mr_path_step *step)
{
    char quote = accept(p, '\'') ? '\'' : !p->of_json && accept(p, '"') ? '"' : 0;
    if (quote) {
        step->name = name_until(p, quote, p->of_json ? '?' : quote);
        return accept(p, quote);
    }
    step->kind = p->of_json && accept(p, '*') ? MR_PATH_EVERY : MR_PATH_INDEX;
    const char *first = p->at;
    while (step->kind == MR_PATH_INDEX && p->at < p->end && isdigit((unsigned char)*p->at) && step->index <= INT32_MAX)
        step->index = step->index * 10 + (*p->at++ - '0');
    return step->kind == MR_PATH_EVERY || p->at > first;
}

static bool parse_step(path_parser *p, mr_path_step *step)
{
    *step = (mr_path_step){ .kind = MR_PATH_NAME };
    if (accept(p, '.')) {
        step->name = name_until(p, '.', '[');
        if (!step->name.size)
            return false;
    } else if (!accept(p, '[') || !parse_subscript(p, step) || !accept(p, ']')) {
        return false;
    }
    /* Spark's wildcard for names never matches. */
    return !p->of_json || step->kind != MR_PATH_NAME || (step->name.size && step->name.data[0] != '*');
}

const mr_path_step *mr_path_parse(mr_arena *arena, mr_bytes text, mr_path_dialect dialect)
{
    if (!text.size || text.data[0] != '$')
        return NULL;
    path_parser p = { text.data + 1, text.data + text.size, dialect == MR_PATH_OF_JSON };
    mr_path_step *steps = NULL, step;
    size_t count = 0;
    for (skip_spaces(&p); p.at < p.end; skip_spaces(&p)) {
        if (count == MR_VALUE_ITEMS_MAX || !parse_step(&p, &step))
            return NULL;
        MR_ARENA_PUSH(arena, steps, count, step);
    }
    MR_ARENA_PUSH(arena, steps, count, (mr_path_step){ .kind = MR_PATH_END });
    return steps;
}

/* What becomes of a match: a string loses its quotes, stays as it is, or an array loses its brackets too. */
typedef enum { BARE, QUOTED, FLATTENED } style;

typedef struct {
    mr_json_scan *scan;
    mr_buf out;
    mr_bytes bare; /* A string that is the whole answer, which needs no copy. */
    bool is_bare;
    uint32_t gathering; /* How many lists of matches are open. */
} extraction;

static bool follow(extraction *e, const mr_json_token *token, const mr_path_step *path, style how);

static void begin_value(extraction *e)
{
    if (e->out.size && e->out.data[e->out.size - 1] != '[')
        mr_buf_byte(&e->out, ',');
}

/* Returns how many elements held a match. */
static size_t follow_each(extraction *e, const mr_path_step *path, style how)
{
    size_t matches = 0;
    mr_json_token item;
    for (size_t i = 0; !e->scan->problem && mr_json_next_element(e->scan, i) && mr_json_read_token(e->scan, &item); i++)
        matches += follow(e, &item, path, how);
    return matches;
}

/* `[*]`. Where it is the first, one match is given alone, and none leaves no brackets behind. */
static bool follow_every(extraction *e, const mr_path_step *rest, style how)
{
    bool flattens = rest->kind == MR_PATH_EVERY, gathers = !flattens && how != QUOTED;
    size_t before = e->out.size;
    begin_value(e);
    size_t opening = e->out.size;
    mr_buf_byte(&e->out, '[');
    e->gathering += gathers;
    size_t matches = follow_each(e, rest + flattens, flattens || how == FLATTENED ? FLATTENED : QUOTED);
    e->gathering -= gathers;
    if (!gathers || matches > 1)
        mr_buf_byte(&e->out, ']');
    else if (matches)
        memmove(e->out.data + opening, e->out.data + opening + 1, --e->out.size - opening);
    else
        e->out.size = before;
    return matches > 0;
}

static bool follow_one(extraction *e, const mr_path_step *path, style how)
{
    bool named = path->kind == MR_PATH_NAME, found = false;
    mr_json_token item;
    mr_bytes name = { 0 };
    for (size_t i = 0; !e->scan->problem && mr_json_next(e->scan, i, named ? '}' : ']'); i++) {
        if ((named && !mr_json_read_name(e->scan, &name)) || !mr_json_read_token(e->scan, &item))
            return false;
        if (named ? !found && item.kind != MR_JSON_NULL && mr_bytes_equal(name, path->name) : i == path->index)
            found = follow(e, &item, path + 1, !named && path[1].kind == MR_PATH_EVERY ? QUOTED : how);
        else if (!mr_json_skip_children(e->scan, &item))
            return false;
    }
    return found;
}

static bool follow(extraction *e, const mr_json_token *token, const mr_path_step *path, style how)
{
    if (path->kind != MR_PATH_END) {
        if (token->kind == (path->kind == MR_PATH_NAME ? MR_JSON_OBJECT : MR_JSON_ARRAY))
            return path->kind == MR_PATH_EVERY ? follow_every(e, path + 1, how) : follow_one(e, path, how);
        mr_json_skip_children(e->scan, token);
        return false;
    }
    if (how == FLATTENED && token->kind == MR_JSON_ARRAY)
        return follow_each(e, path, how) > 0;
    if (how == BARE && token->kind == MR_JSON_STRING) {
        e->bare = token->text;
        return e->is_bare = true;
    }
    begin_value(e);
    return mr_json_copy(e->scan, token, !e->gathering, &e->out);
}

bool mr_json_extract(mr_json_scan *scan, const mr_path_step *path, mr_bytes *out)
{
    extraction e = { .scan = scan, .out.arena = scan->arena };
    mr_json_token root;
    if (!mr_json_read_token(scan, &root) || !follow(&e, &root, path, BARE) || scan->problem)
        return false;
    *out = e.is_bare ? e.bare : mr_buf_bytes(&e.out);
    return true;
}
