/* connectors/kafka/native/codecs.h: a record batch's compression, in the framings that Kafka's clients use.
 * Threads: one at a time for each mr_kafka_codecs. */
#pragma once

#include "base/buf.h"

typedef enum { MR_KAFKA_UNCOMPRESSED, MR_KAFKA_GZIP, MR_KAFKA_SNAPPY, MR_KAFKA_LZ4, MR_KAFKA_ZSTD } mr_kafka_codec;

enum { MR_KAFKA_DEFAULT_LEVEL = -1 };

/* The libraries' working memory, each made at its first use. Zeroed, it is ready. */
typedef struct {
    struct z_stream_s *inflater, *deflater;
    struct LZ4F_dctx_s *lz4;
    struct ZSTD_DCtx_s *zstd_in;
    struct ZSTD_CCtx_s *zstd_out;
} mr_kafka_codecs;

typedef enum { MR_DECOMPRESSED, MR_DECOMPRESS_DAMAGED, MR_DECOMPRESS_TOO_LARGE } mr_decompressed;

/* Both append to `out`. One mr_kafka_codecs compresses at one level. */
void mr_kafka_compress(mr_kafka_codecs *codecs, mr_kafka_codec codec, int level, mr_bytes in, mr_buf *out);
mr_decompressed mr_kafka_decompress(mr_kafka_codecs *codecs, mr_kafka_codec codec, mr_bytes in, size_t bytes_max,
                                    mr_buf *out);
void mr_kafka_codecs_free(mr_kafka_codecs *codecs);
