/* The signatures that botocore gives for the same keys, region and time. */
#include "connectors/aws/signer.h"
#include "tests/unit/unit.h"

enum { START_OF_2024 = 1704067200 };

static const struct {
    const char *token, *signature;
} cases[] = {
    { NULL, "&X-Amz-Signature=b32c592aae4a61b8cf0ad46a45612588ead93eb6b04fdbeeab9110c7962b6295&" },
    { "TOKEN/a+b=", "&X-Amz-Signature=a61919bf74a08716154d3cd7df2faea1026f2dbcfe70d7c1929fb306a8db66f4&" },
};

START_TEST(msk_url)
{
    mr_arena arena = { 0 };
    mr_aws_keys keys = { "AKIDEXAMPLE", "SECRETEXAMPLE", cases[_i].token };
    const char *url = mr_aws_msk_url(&keys, "us-east-1", START_OF_2024, &arena);
    ck_assert_msg(strstr(url, cases[_i].signature), "%s", url);
    mr_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, msk_url, 0, MR_COUNT(cases));
}
