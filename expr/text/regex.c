#include "expr/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

#include "base/clock.h"
#include "expr/text/regex_syntax.h"
#include "expr/text/utf8.h"

enum { SHORT_TEXT_MAX = 256, CACHE_SLOTS = 64, PAUSE_MAX_MS = 100, STACK_START_BYTES = 32 << 10 };

struct mr_regex {
    mr_regex_translation translation;
    pcre2_code *plain; /* NULL when the pattern is fixed text. */
    pcre2_code *timed; /* The same, but it calls out at each starting place. */
};

typedef struct {
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    struct {
        mr_arena arena;
        mr_bytes pattern;
        const mr_regex *regex;
    } cache[CACHE_SLOTS];
} scratch;

static _Thread_local scratch *own_scratch;
static pthread_key_t scratch_key;

static void free_scratch(void *object)
{
    scratch *s = object;
    for (size_t i = 0; i < CACHE_SLOTS; i++)
        mr_arena_free(&s->cache[i].arena);
    pcre2_match_data_free(s->match);
    pcre2_match_context_free(s->context);
    pcre2_jit_stack_free(s->stack);
    free(s);
}

static void create_scratch_key(void)
{
    MR_ASSERT(pthread_key_create(&scratch_key, free_scratch) == 0);
}

static scratch *thread_scratch(void)
{
    if (MR_LIKELY(own_scratch))
        return own_scratch;
    scratch *s = MR_NEW(scratch);
    s->match = pcre2_match_data_create(MR_REGEX_GROUPS_MAX + 1, NULL);
    s->context = pcre2_match_context_create(NULL);
    s->stack = pcre2_jit_stack_create(STACK_START_BYTES, MR_REGEX_STACK_MAX_MB << 20, NULL);
    if (!s->match || !s->context)
        mr_out_of_memory();
    pcre2_jit_stack_assign(s->context, NULL, s->stack);
    pcre2_set_heap_limit(s->context, MR_REGEX_STACK_MAX_MB << 10);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_scratch_key);
    pthread_setspecific(scratch_key, s);
    return own_scratch = s;
}

static void free_code(void *code)
{
    pcre2_code_free(code);
}

static pcre2_code *compile_code(mr_arena *arena, const char *source, uint32_t options, const char **problem)
{
    int status;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, options, &status, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[128];
        pcre2_get_error_message(status, message, sizeof message);
        *problem = mr_arena_format(arena, "It is beyond what the matcher can do: %s.", (const char *)message);
        return NULL;
    }
    /* Where the system forbids machine code, this fails and pcre2_match interprets. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    mr_arena_defer(arena, free_code, code);
    return code;
}

const mr_regex *mr_regex_compile(mr_arena *arena, mr_bytes pattern, mr_error *err)
{
    mr_regex *regex = MR_ARENA_NEW(arena, mr_regex);
    const char *problem = mr_regex_translate(arena, pattern, &regex->translation);
    if (!problem && !regex->translation.fixed_text.size) {
        const char *source = regex->translation.source;
        /* PCRE2 would not go back into a repeat when a callout after it fails. */
        uint32_t options = PCRE2_UTF | (regex->translation.has_callouts ? PCRE2_NO_AUTO_POSSESS : 0);
        regex->plain = compile_code(arena, source, options, &problem);
        regex->timed =
            compile_code(arena, mr_arena_format(arena, "(?C%d)(?:%s)", MR_CALLOUT_TIME, source), options, &problem);
    }
    if (!problem)
        return regex;
    mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN, "INVALID_PARAMETER_VALUE.PATTERN",
                   "cannot use this pattern as a regular expression");
    mr_error_cause(err, "%s", problem);
    return NULL;
}

const mr_regex *mr_regex_cached(mr_bytes pattern, mr_error *err)
{
    __auto_type slot = &thread_scratch()->cache[XXH3_64bits(pattern.data, pattern.size) % CACHE_SLOTS];
    if (slot->regex && mr_bytes_equal(slot->pattern, pattern))
        return slot->regex;
    mr_arena_free(&slot->arena);
    slot->regex = mr_regex_compile(&slot->arena, pattern, err);
    if (slot->regex)
        slot->pattern = (mr_bytes){ mr_arena_string(&slot->arena, pattern), pattern.size };
    return slot->regex;
}

int mr_regex_group_count(const mr_regex *regex)
{
    return regex->translation.group_count;
}

int mr_regex_group_named(const mr_regex *regex, mr_bytes name)
{
    return mr_regex_find_name(&regex->translation, name);
}

/* A long pause counts for little, since the thread may not have been running. */
static bool has_time_left(mr_regex_matcher *search)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    int64_t now_ns = now.tv_sec * INT64_C(1000) * MR_NS_PER_MS + now.tv_nsec;
    if (search->checked_ns)
        search->spent_ns += MR_MIN(now_ns - search->checked_ns, PAUSE_MAX_MS * MR_NS_PER_MS);
    search->checked_ns = now_ns;
    return search->spent_ns < MR_REGEX_TIME_MAX_MS * MR_NS_PER_MS;
}

/* 0 goes on, 1 fails this path, and a negative number ends the search. */
static int on_callout(pcre2_callout_block *block, void *context)
{
    mr_regex_matcher *search = context;
    if (block->callout_number == MR_CALLOUT_TIME)
        return has_time_left(search) ? 0 : PCRE2_ERROR_MATCHLIMIT;
    if (block->callout_number >= MR_CALLOUT_CHECK)
        return search->lookbehind_ends[block->callout_number - MR_CALLOUT_CHECK] != block->current_position;
    search->lookbehind_ends[block->callout_number - MR_CALLOUT_MARK] = block->current_position;
    return 0;
}

static bool run_code(mr_regex_matcher *search)
{
    scratch *s = thread_scratch();
    mr_bytes text = search->text;
    pcre2_set_match_limit(s->context, MR_MIN(MR_REGEX_STEPS_MAX + MR_REGEX_STEPS_PER_BYTE * text.size, INT32_MAX));
    pcre2_set_callout(s->context, on_callout, search);
    int status = pcre2_match(text.size > SHORT_TEXT_MAX ? search->regex->timed : search->regex->plain,
                             (PCRE2_SPTR)(text.size ? text.data : ""), text.size, search->next, PCRE2_NO_UTF_CHECK,
                             s->match, s->context);
    if (status < 0) {
        search->gave_up = status != PCRE2_ERROR_NOMATCH;
        return false;
    }
    const size_t *offsets = pcre2_get_ovector_pointer(s->match);
    search->start = offsets[0];
    search->end = offsets[1];
    return true;
}

bool mr_regex_matcher_find(mr_regex_matcher *search)
{
    if (search->next > search->text.size)
        return false;
    if (!search->regex->plain) {
        mr_bytes fixed = search->regex->translation.fixed_text;
        search->start = mr_bytes_find(search->text, search->next, fixed);
        search->next = search->end = search->start + fixed.size;
        return search->start != SIZE_MAX;
    }
    if (!run_code(search))
        return false;
    search->next = search->end;
    if (search->start == search->end)
        search->next += search->end < search->text.size ? mr_utf8_step(search->text, search->end) : 1;
    return true;
}

mr_bytes mr_regex_matcher_group(const mr_regex_matcher *search, int group)
{
    if (group == 0)
        return mr_bytes_slice(search->text, search->start, search->end);
    const size_t *offsets = pcre2_get_ovector_pointer(own_scratch->match);
    return mr_bytes_slice(search->text, offsets[2 * group], offsets[2 * group + 1]);
}
