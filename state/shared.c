/* How the store's threads wake each other, and how any of them fails it. */
#include "state/shared.h"

void mr_store_set_loop(mr_store *store, uint32_t worker, mr_loop *loop)
{
    pthread_mutex_lock(&store->lock);
    store->loops[worker] = loop;
    pthread_mutex_unlock(&store->lock);
}

void mr_store_announce(mr_store *store)
{
    pthread_mutex_lock(&store->lock);
    for (uint32_t i = 0; i < store->config.worker_count; i++)
        if (store->loops[i])
            mr_loop_wake(store->loops[i]);
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

void mr_store_fail(mr_store *store, const mr_error *why)
{
    pthread_mutex_lock(&store->lock);
    if (!atomic_load(&store->failed)) {
        store->failure = *why;
        atomic_store(&store->failed, true);
    }
    pthread_mutex_unlock(&store->lock);
    mr_store_announce(store);
}
