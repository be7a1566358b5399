#include "expr/numbers/real.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <iterator>

namespace
{

template <typename Real> mr_real_digits shortest(Real number)
{
    char text[40];
    const auto style = std::chars_format::scientific;
    char *end = std::to_chars(text, std::end(text), std::abs(number), style).ptr;
    if (text[1] == 'e' && std::fpclassify(number) == FP_SUBNORMAL) // Java gives the nearest two digits: 4.9E-324.
        end = std::to_chars(text, std::end(text), std::abs(number), style, 1).ptr;

    mr_real_digits result = { text[0] - '0', 0 };
    const char *at = text + 1 + (text[1] == '.');
    for (; *at != 'e'; at++, result.exponent--)
        result.digits = result.digits * 10 + (*at - '0');
    int exponent = 0;
    std::from_chars(at + 1 + (at[1] == '+'), end, exponent);
    return { number < 0 ? -result.digits : result.digits, result.exponent + exponent };
}

template <typename Real> bool parse(const char *text, size_t size, double *out)
{
    Real number = 0;
    auto [end, error] = std::from_chars(text, text + size, number);
    if (error == std::errc::result_out_of_range) { // It does not say in which direction.
        char *terminated = strndup(text, size);
        number = terminated && std::abs(std::strtod(terminated, nullptr)) < 1 ? 0 : INFINITY;
        number = text[0] == '-' ? -number : number;
        std::free(terminated);
    }
    *out = number;
    return error != std::errc::invalid_argument && end == text + size;
}

} // namespace

mr_real_digits mr_real_shortest(double number, bool single)
{
    return single ? shortest(static_cast<float>(number)) : shortest(number);
}

bool mr_real_parse(const char *text, size_t size, bool single, double *out)
{
    return single ? parse<float>(text, size, out) : parse<double>(text, size, out);
}
