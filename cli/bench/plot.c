/* Latency against percentile. Both axes are logarithmic, so that each further nine gets the same room. */
#include <math.h>

#include "base/markup.h"
#include "cli/bench/result.h"

enum { LEFT = 64, TOP = 32, WIDTH = 560, HEIGHT = 340, LEGEND_WIDTH = 280, BELOW = 48, LINE_HEIGHT = 20, NINES = 4 };
enum { POINTS = MR_BENCH_PERCENTILES - 1 }; /* The maximum has no place on the axis. */

#define LATENCY_MS_MIN 0.001

/* Readers with any colour vision can tell these apart. Further curves repeat them, dashed. */
static const char *const colours[] = { "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000" };

typedef struct {
    int low, high; /* Powers of ten, of milliseconds. */
} scale;

static scale scale_for(const mr_bench_results *results)
{
    double low = INFINITY, high = LATENCY_MS_MIN;
    for (uint32_t i = 0; i < results->count; i++)
        for (size_t point = 0; point < POINTS; point++) {
            low = fmin(low, results->items[i].latency_ms[point]);
            high = fmax(high, results->items[i].latency_ms[point]);
        }
    scale out = { (int)floor(log10(fmax(fmin(low, high), LATENCY_MS_MIN))), (int)ceil(log10(high)) };
    out.high += out.high == out.low;
    return out;
}

static double x_of(double percent)
{
    return LEFT + WIDTH * -log10(1 - percent / 100) / NINES;
}

static double y_of(scale range, double ms)
{
    return TOP + HEIGHT * (range.high - log10(fmax(ms, LATENCY_MS_MIN))) / (range.high - range.low);
}

static void write_axes(mr_buf *out, scale range)
{
    static const double percents[] = { 0, 50, 90, 99, 99.9, 99.99 };
    for (size_t i = 0; i < MR_COUNT(percents); i++) {
        double x = x_of(percents[i]);
        mr_buf_printf(out,
                      "<path d='M%.1f %dv%d' stroke='#ddd'/><text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n", x,
                      TOP, HEIGHT, x, TOP + HEIGHT + 18, percents[i]);
    }
    for (int power = range.low; power <= range.high; power++)
        for (int step = 1; step <= (power < range.high ? 3 : 1); step += 2) {
            double ms = step * pow(10, power), y = y_of(range, ms);
            mr_buf_printf(out,
                          "<path d='M%d %.1fh%d' stroke='#ddd'/><text x='%d' y='%.1f' text-anchor='end'>%g</text>\n",
                          LEFT, y, WIDTH, LEFT - 8, y + 4, ms);
        }
    mr_buf_printf(out, "<text x='%d' y='%d'>end-to-end latency, ms</text>\n", LEFT, TOP - 12);
    mr_buf_printf(out, "<text x='%d' y='%d' text-anchor='middle'>percentile</text>\n", LEFT + WIDTH / 2,
                  TOP + HEIGHT + 38);
}

static void write_curve(mr_buf *out, scale range, const mr_bench_result *result, uint32_t index)
{
    int legend_x = LEFT + WIDTH + 20, legend_y = TOP + 8 + (int)index * LINE_HEIGHT;
    mr_buf_printf(out, "<path fill='none' stroke='%s' stroke-width='2' stroke-dasharray='%s' d='M%d %dh24",
                  colours[index % MR_COUNT(colours)], index / MR_COUNT(colours) % 2 ? "6 3" : "none", legend_x,
                  legend_y);
    for (size_t point = 0; result->received > 0 && point < POINTS; point++)
        mr_buf_printf(out, "%c%.1f %.1f", point ? 'L' : 'M', x_of(mr_bench_percentiles[point]),
                      y_of(range, result->latency_ms[point]));
    mr_buf_printf(out, "'/>\n<text x='%d' y='%d'>", legend_x + 32, legend_y + 4);
    mr_markup_append(out, result->name);
    mr_buf_printf(out, ", %.0f/s", result->rate);
    if (result->missing > 0)
        mr_buf_printf(out, ", %.0f missing", result->missing);
    mr_buf_printf(out, "%s</text>\n", mr_bench_kept_rate(result) ? "" : ", rate not kept");
}

void mr_bench_write_plot(mr_buf *out, const mr_bench_results *results)
{
    int width = LEFT + WIDTH + LEGEND_WIDTH, height = TOP + MR_MAX(HEIGHT, (int)results->count * LINE_HEIGHT) + BELOW;
    mr_buf_printf(out,
                  "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
                  "font-family='sans-serif' font-size='13'>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
                  width, height, width, height);
    scale range = scale_for(results);
    write_axes(out, range);
    for (uint32_t i = 0; i < results->count; i++)
        write_curve(out, range, &results->items[i], i);
    mr_buf_text(out, "</svg>\n");
}
