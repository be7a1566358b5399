#include "base/fiber.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#ifdef MR_CHECKED
enum { STACK_BYTES = 8 << 20 }; /* Frames are several times larger without optimisation, or with red zones. */
#else
enum { STACK_BYTES = 1 << 20 };
#endif
enum { GUARD_BYTES = 64 << 10 };

typedef void *context; /* The stack pointer, with the callee-saved registers above it. */

static void start(void);

/* The C library's swapcontext makes a system call for the signal mask, which would cost more than a record does.
 * Boost.Context switches stacks instead, except on x86-64. There its switch ends in a jump, which leaves the
 * processor's prediction of returns out of step, so a fiber that suspends a few calls deep is slower. */
#if defined(__x86_64__)
__attribute__((naked, noinline, no_sanitize("address", "thread"))) static void swap_stacks(context *from, context *to)
{
    __asm__("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
            "mov %rsp, (%rdi)\n"
            "mov (%rsi), %rsp\n"
            "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
            "ret");
}

/* Called through a pointer, so that the compiler assumes nothing about the registers and memory that it changes. */
static void (*const volatile context_swap)(context *from, context *to) = swap_stacks;

static void context_make(context *made, char *stack)
{
    uintptr_t *top = (uintptr_t *)(stack + STACK_BYTES);
    top[-2] = (uintptr_t)start; /* A null return address above it keeps the stack aligned as after a call. */
    *made = top - 8;
}
#else
/* These two functions have C linkage, but their header is C++. */
typedef struct {
    context stopped;
    context *keep_in;
} transfer;
transfer jump_fcontext(context to, context *keep_in);
context make_fcontext(void *stack_top, size_t stack_size, void (*enter)(transfer first));

static void context_swap(context *from, context *to)
{
    transfer back = jump_fcontext(*to, from);
    *back.keep_in = back.stopped;
}

static void enter(transfer first)
{
    *first.keep_in = first.stopped;
    start();
}

static void context_make(context *made, char *stack)
{
    *made = make_fcontext(stack + STACK_BYTES, STACK_BYTES, enter);
}
#endif

/* One end of a switch, with what the sanitizers must be told about it. */
typedef struct {
    context registers;
    const void *stack;
    size_t stack_size;
    void *tsan_fiber;
} side;

struct mr_fiber {
    side own, thread;
    void (*run)(void *argument);
    void *argument;
    char *mapping;
};

static _Thread_local mr_fiber *resumed;

static void arrive(side *from, void *fake_stack)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(fake_stack, &from->stack, &from->stack_size);
#endif
}

static void go(side *from, side *to)
{
    void *fake_stack = NULL;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_size);
#endif
#ifdef __SANITIZE_THREAD__
    from->tsan_fiber = __tsan_get_current_fiber();
    void (*swap)(context *, context *) = context_swap;
    __tsan_switch_to_fiber(to->tsan_fiber, 0);
    swap(&from->registers, &to->registers);
#else
    context_swap(&from->registers, &to->registers);
#endif
    arrive(to, fake_stack);
}

static void start(void)
{
    mr_fiber *fiber = resumed;
    arrive(&fiber->thread, NULL);
    fiber->run(fiber->argument);
    MR_UNREACHABLE();
}

mr_fiber *mr_fiber_create(void (*run)(void *argument), void *argument)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE) != 0)
        mr_out_of_memory();
    char *stack = mapping + GUARD_BYTES;
    madvise(stack, STACK_BYTES, MADV_NOHUGEPAGE);

    mr_fiber *fiber = MR_NEW(mr_fiber);
    *fiber = (mr_fiber){
        .own = { .stack = stack, .stack_size = STACK_BYTES }, .run = run, .argument = argument, .mapping = mapping
    };
    context_make(&fiber->own.registers, stack);
#ifdef __SANITIZE_THREAD__
    fiber->own.tsan_fiber = __tsan_create_fiber(0);
#endif
    return fiber;
}

void mr_fiber_destroy(mr_fiber *fiber)
{
#ifdef __SANITIZE_THREAD__
    __tsan_destroy_fiber(fiber->own.tsan_fiber);
#endif
    ASAN_UNPOISON_MEMORY_REGION(fiber->own.stack, STACK_BYTES);
    munmap(fiber->mapping, GUARD_BYTES + STACK_BYTES);
    free(fiber);
}

void mr_fiber_resume(mr_fiber *fiber)
{
    resumed = fiber;
    go(&fiber->thread, &fiber->own);
}

void mr_fiber_suspend(mr_fiber *fiber)
{
    go(&fiber->own, &fiber->thread);
}
