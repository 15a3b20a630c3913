/* x' x within each block of columns.
 *
 * Rows are dealt out to panels a batch at a time, and each block starts a new panel. While the products of one batch
 * are summed, the next is dealt, a few rows after each tile.
 */

#define BATCH 128          /* Rows. A span of panels then fits the first-level cache. */
#define APART (BATCH + 1)  /* Vectors from panel to panel. A power of two would crowd one set of that cache. */
#define LEAD 8             /* Rows that are fetched ahead of the one being dealt. */
#define Dealer NAMED(Dealer)

typedef struct {
    const Rows *rows;
    Size n_panels, n_dealt;
    float *row;     /* The row at hand, and then a zero. */
    int32_t *picks; /* For each lane of each panel, a place in `row`. */
    char *is_run;   /* For each panel, whether its picks are consecutive. */
    Vector *panels; /* For two batches: an even and an odd one. */
} Dealer;

static void NAMED(choose_picks)(Dealer *dealer, const Blocks *blocks) {
    const Size *columns = blocks->columns;
    for (Size b = 0, p = 0; b < blocks->count; columns += blocks->sizes[b++])
        for (Size start = 0; start < blocks->sizes[b]; start += LANES, p++) {
            int32_t *picks = dealer->picks + p * LANES;
            dealer->is_run[p] = 1;
            for (Size l = 0; l < LANES; l++) {
                picks[l] = start + l < blocks->sizes[b] ? columns[start + l] : dealer->rows->width;
                dealer->is_run[p] &= picks[l] == picks[0] + l;
            }
        }
}

INLINE Vector *NAMED(batch_of)(const Dealer *dealer, Size row) {
    return dealer->panels + row / BATCH % 2 * dealer->n_panels * APART;
}

TARGET static void NAMED(deal_until)(Dealer *dealer, Size stop) {
    const Rows *rows = dealer->rows;
    const Size width = rows->width, n_panels = dealer->n_panels;
    float *restrict row = dealer->row;
    for (; dealer->n_dealt < MIN(stop, rows->count); dealer->n_dealt++) {
        Size i = dealer->n_dealt;
        const float *x = row_at(rows, i * rows->ends), *y = row_at(rows, (i + 1) * rows->ends - 1);
        if (rows->ends == 2) {
            for (Size c = 0; c < width; c++) row[c] = x[c] - y[c];
        } else {
            memcpy(row, x, width * sizeof(float));
        }
        Vector *target = NAMED(batch_of)(dealer, i) + i % BATCH;
        const int32_t *picks = dealer->picks;
        const char *is_run = dealer->is_run;
        for (Size p = 0; p < n_panels; p++, picks += LANES, target += APART) {
            if (is_run[p]) {
                *target = *(const Vector *)(row + picks[0]);
            } else { /* `volatile` keeps these as single moves. Many processors' gather instructions are slower. */
                UNROLLED for (int l = 0; l < LANES; l++) ((volatile float *)target)[l] = row[picks[l]];
            }
        }
    }
}

/* Add a tile to the sums of a block that is `n` panels wide. */
TARGET INLINE void NAMED(add_tile)(int span, const float *a, const Vector *panels, Size depth, Vector *sums, Size n,
                                   Fetcher *fetcher) {
    Vector tile[HEIGHT][SPAN];
    FOR_TILE(r, p, span) __builtin_prefetch(sums + r * n + p, 0, 2);
    NAMED(multiply)(tile, span, a, 0, NULL, panels, APART, depth, fetcher);
    FOR_TILE(r, p, span) sums[r * n + p] += tile[r][p];
}

/* Add every row's products to the lower triangles of the sums. `work` is the total of the spans of a batch's tiles. */
TARGET static void NAMED(add_products)(Dealer *dealer, const Blocks *blocks, Size work, Vector *all_sums) {
    const Rows *rows = dealer->rows;
    Fetcher fetcher = fetcher_for(rows, BATCH, PARTS(work, SPAN) * BATCH);
    NAMED(deal_until)(dealer, BATCH);
    for (Size start = 0; start < rows->count; start += BATCH) {
        Size depth = MIN(BATCH, rows->count - start), done = 0;
        Vector *panels = NAMED(batch_of)(dealer, start), *sums = all_sums;
        for (Size b = 0; b < blocks->count; b++) {
            Size n = PARTS(blocks->sizes[b], LANES);
            for (Size first = 0, widest; first < n; first += widest) {
                widest = NAMED(next_span)(n - first);
                for (Size top = first * LANES; top < n * LANES; top += HEIGHT) {
                    const float *a = (const float *)(panels + top / LANES * APART) + top % LANES;
                    Size span = MIN(widest, top / LANES - first + 1); /* It ends at the diagonal. */
                    done += span;
                    Size due = start + BATCH + done * BATCH / work;
                    aim(&fetcher, dealer->n_dealt, due - dealer->n_dealt + LEAD);
                    Vector *target = sums + top * n + first;
                    WITH_SPAN(span, NAMED(add_tile), a, panels + first * APART, depth, target, n, &fetcher);
                    NAMED(deal_until)(dealer, due);
                }
            }
            panels += n * APART, sums += n * n * LANES;
        }
    }
}

/* Write whole, unpadded matrices. Going by strips keeps the mirrored writes within a few lines. */
static void NAMED(mirror)(const float *lower, const Blocks *blocks, float *out) {
    for (Size b = 0; b < blocks->count; b++) {
        Size size = blocks->sizes[b], padded = PARTS(size, LANES) * LANES;
        for (Size left = 0; left < size; left += LANES)
            for (Size i = left; i < size; i++)
                for (Size j = left; j < MIN(left + LANES, i + 1); j++)
                    out[i * size + j] = out[j * size + i] = lower[i * padded + j];
        out += size * size, lower += padded * padded;
    }
}

/* `out` takes the blocks' square matrices, one after another. */
int NAMED(gram)(const Rows *rows, const Blocks *blocks, float *out) {
    Size n_panels = 0, n_sums = 0, work = 0, n_row = rows->width / LANES + 1;
    for (Size b = 0; b < blocks->count; b++) {
        Size n = PARTS(blocks->sizes[b], LANES);
        n_panels += n, n_sums += n * n * LANES, work += n * (n + 1);
    }
    void *memory = allocate((n_sums + 2 * n_panels * APART + n_row + n_panels) * sizeof(Vector) + n_panels);
    if (!memory) return 0;
    Vector *sums = first_line(memory), *panels = sums + n_sums;
    Vector *row = panels + 2 * n_panels * APART, *picks = row + n_row;
    Dealer dealer = {rows, n_panels, 0, (float *)row, (int32_t *)picks, (char *)(picks + n_panels), panels};
    NAMED(choose_picks)(&dealer, blocks);
    NAMED(add_products)(&dealer, blocks, work, sums);
    NAMED(mirror)((const float *)sums, blocks, out);
    free(memory);
    return 1;
}
