/* The arithmetic of gram.h and stage.h.
 *
 * A *panel* is LANES columns of some rows, stored as one vector a row. A *tile* is the part of a product that the
 * registers hold: HEIGHT rows by a *span* of up to SPAN panels.
 */

#define HEIGHT (LANES / 2)
#define SPAN 3
#define EARLY 8 /* Steps of arithmetic by which an operand is asked for ahead. */
#define Vector NAMED(Vector)

typedef float Vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

/* Clang unrolls these loops only if their bounds are constants before inlining. */
#define FOR_PANELS(p, span) UNROLLED for (int p = 0; p < SPAN; p++) if (p < span)
#define FOR_TILE(r, p, span) UNROLLED for (int r = 0; r < HEIGHT; r++) FOR_PANELS(p, span)

/* Call a function whose first argument is the span, as a constant: only then does the tile stay in registers. */
#define WITH_SPAN(span, function, ...) \
    (span == 3 ? function(3, __VA_ARGS__) : span == 2 ? function(2, __VA_ARGS__) : function(1, __VA_ARGS__))

/* How many of the panels that are left the next tile takes. One alone waits on its loads, so four go as two and two. */
INLINE Size NAMED(next_span)(Size left) { return left == SPAN + 1 ? SPAN - 1 : MIN(left, SPAN); }

/* Row r of the tile becomes the sum, over k < depth, of a(r, k) times row k of the panels, which are `apart` vectors
 * apart. a(r, k) is a[offsets[k] + r * LANES] if `scattered`, and else a[k * LANES + r]. */
TARGET INLINE void NAMED(multiply)(Vector tile[HEIGHT][SPAN], int span, const float *a, int scattered,
                                   const Size *offsets, const Vector *panels, Size apart, Size depth,
                                   Fetcher *fetcher) {
    FOR_TILE(r, p, span) tile[r][p] = (Vector){0};
    for (Size start = 0; start < depth; start += STRETCH) {
        fetch(fetcher);
        for (Size k = start, stop = MIN(start + STRETCH, depth); k < stop; k++) {
            const float *column = a + (scattered ? offsets[k] : k * LANES);
            /* One operand stays in the first-level cache. The other streams in from the second, so ask for it early. */
            if (scattered) {
                FOR_PANELS(p, span) __builtin_prefetch(panels + p * apart + k + EARLY);
            } else {
                __builtin_prefetch(column + EARLY * LANES);
            }
            FOR_TILE(r, p, span) tile[r][p] += column[scattered ? r * LANES : r] * panels[p * apart + k];
        }
    }
}
