/* Linked into the ThreadSanitizer build. librdkafka uses C11 threads, which the sanitizer does not intercept, so these
 * stand in for the C library's and go through pthreads, which it does. glibc gives both the same layout. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

typedef struct {
    thrd_start_t run;
    void *argument;
} start;

static int status_of(int error_number)
{
    return error_number == 0 ? thrd_success : error_number == ETIMEDOUT ? thrd_timedout : thrd_error;
}

static void *begin(void *argument)
{
    start what = *(start *)argument;
    free(argument);
    return (void *)(intptr_t)what.run(what.argument);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    start *what = malloc(sizeof *what);
    *what = (start){ run, argument };
    return status_of(pthread_create(thread, NULL, begin, what));
}

int thrd_join(thrd_t thread, int *result)
{
    void *returned = NULL;
    int error_number = pthread_join(thread, &returned);
    if (result)
        *result = (int)(intptr_t)returned;
    return status_of(error_number);
}

void call_once(once_flag *flag, void (*run)(void))
{
    pthread_once((pthread_once_t *)flag, run);
}

int mtx_init(mtx_t *mutex, int type)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type & mtx_recursive ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_NORMAL);
    return status_of(pthread_mutex_init((pthread_mutex_t *)mutex, &attributes));
}

int mtx_lock(mtx_t *mutex)
{
    return status_of(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

int mtx_unlock(mtx_t *mutex)
{
    return status_of(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

void mtx_destroy(mtx_t *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

int cnd_wait(cnd_t *condition, mtx_t *mutex)
{
    return status_of(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *deadline)
{
    return status_of(pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, deadline));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
