/* RocksDB's C interface does not tell its version. */
#include <rocksdb/version.h>

extern "C" const char *mr_rocksdb_version(void)
{
    static const std::string version = rocksdb::GetRocksVersionAsString();
    return version.c_str();
}
