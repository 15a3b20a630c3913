/* Which rows and columns a loop works on, and asking memory for them ahead of their use. */

typedef int64_t Size;

enum {
    LINE = 64,    /* Bytes in a cache line. */
    STRETCH = 16, /* Steps of arithmetic between two calls of `fetch`. */
};

/* `count` rows of a matrix, whose own rows lie `stride` bytes apart. With 1 end, row i is the one at places[i].
 * With 2 ends, it is the one at places[2 i] less the one at places[2 i + 1]. */
typedef struct {
    char *data;
    Size stride, width;
    const Size *places;
    Size count, ends;
} Rows;

/* Block b has the next sizes[b] of the columns. */
typedef struct {
    const Size *columns, *sizes;
    Size count;
} Blocks;

/* Asks for the rows at places[next] to places[stop - 1], `pace` lines at a time. */
typedef struct {
    const Rows *rows;
    Size next, stop, pace;
    uintptr_t line, end;
} Fetcher;

INLINE float *row_at(const Rows *rows, Size place) {
    return (float *)(rows->data + rows->places[place] * rows->stride);
}

/* A fetcher whose pace brings `count` rows in so many steps of arithmetic. */
INLINE Fetcher fetcher_for(const Rows *rows, Size count, Size steps) {
    Size lines = count * rows->ends * (rows->width * (Size)sizeof(float) / LINE + 1);
    return (Fetcher){.rows = rows, .pace = PARTS(lines, steps / STRETCH + 1)};
}

/* Let it go on to the `count` rows from `first`, and skip any earlier ones that it has fallen behind with. */
INLINE void aim(Fetcher *fetcher, Size first, Size count) {
    const Rows *rows = fetcher->rows;
    if (fetcher->next < first * rows->ends) fetcher->next = first * rows->ends;
    fetcher->stop = MIN(first + count, rows->count) * rows->ends;
}

INLINE void fetch(Fetcher *fetcher) {
    for (Size left = fetcher->pace; left; left--, fetcher->line += LINE) {
        if (fetcher->line >= fetcher->end) {
            if (fetcher->next >= fetcher->stop) return;
            const float *row = row_at(fetcher->rows, fetcher->next++);
            fetcher->line = (uintptr_t)row / LINE * LINE;
            fetcher->end = (uintptr_t)(row + fetcher->rows->width);
        }
        __builtin_prefetch((const void *)fetcher->line, 0, 2);
    }
}
