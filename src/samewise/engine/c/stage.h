/* A stage of a cascade: each block of columns times its matrix, and the signed root of that.
 *
 * HEIGHT rows at a time are held in the first-level cache. Their values are read one by one, so the shuffle is free.
 */

/* x / sqrt(|x|), as the step `SignedRoot` has it. */
TARGET INLINE Vector NAMED(signed_root)(Vector x) {
#if LANES == 16 /* One step of Newton's takes the estimate from 14 bits to float32's own, in a sixth of the time. */
    Vector size = _mm512_abs_ps(x) + FLT_MIN, estimate = _mm512_rsqrt14_ps(size), root = x * estimate;
    return root + root * (0.5f - size * estimate * (0.5f * estimate));
#else
    return x / _mm256_sqrt_ps(_mm256_andnot_ps(_mm256_set1_ps(-0.0f), x) + FLT_MIN);
#endif
}

/* Put the roots of a tile in rows that are `n` vectors apart. */
TARGET INLINE void NAMED(map_tile)(int span, const Vector *held, const Size *offsets, const Vector *panels, Size depth,
                                   Vector *mapped, Size n, Fetcher *fetcher) {
    Vector tile[HEIGHT][SPAN];
    NAMED(multiply)(tile, span, (const float *)held, 1, offsets, panels, depth, depth, fetcher);
    FOR_TILE(r, p, span) mapped[r * n + p] = NAMED(signed_root)(tile[r][p]);
}

/* Copy a row-major matrix to panels that lie one after another. Returns their end. */
TARGET static Vector *NAMED(to_panels)(const float *matrix, Size depth, Size width, Vector *panels) {
    for (Size left = 0; left < width; left += LANES)
        for (Size k = 0; k < depth; k++, panels++) {
            if (left + LANES <= width) {
                *panels = *(const Vector *)(matrix + k * width + left);
            } else {
                memcpy(panels, matrix + k * width + left, (width - left) * sizeof(float));
            }
        }
    return panels;
}

/* Copy a row to its place in panels of HEIGHT rows. */
TARGET INLINE void NAMED(hold)(const float *row, Size width, Vector *held) {
    Size whole = width / LANES;
    for (Size p = 0; p < whole; p++) held[p * HEIGHT] = ((const Vector *)row)[p];
    memcpy(held + whole * HEIGHT, row + whole * LANES, width % LANES * sizeof(float));
}

/* Block b's matrix is sizes[b] by widths[b], and they lie one after another. `out` may be the same rows as `rows`. */
TARGET int NAMED(stage)(const Rows *rows, const Blocks *blocks, const Size *widths, const float *matrices,
                        const Rows *out) {
    Size n_columns = 0, n_weights = 0, n_tiles = 0, steps = 0;
    for (Size b = 0; b < blocks->count; b++) {
        Size n = PARTS(widths[b], LANES), depth = blocks->sizes[b];
        n_columns += depth, n_weights += n * depth, n_tiles += PARTS(n, SPAN), steps += PARTS(n, SPAN) * depth;
    }
    /* A block's last panel spills over: into the next block's place, which is written later, or past the end. */
    Size n_in = rows->width / LANES + 1, n_out = out->width / LANES + 2;
    void *memory = allocate((n_weights + HEIGHT * (n_in + n_out)) * sizeof(Vector) + n_columns * sizeof(Size));
    if (!memory) return 0;
    Vector *weights = first_line(memory), *unfilled = weights;
    Vector *held = weights + n_weights, *mapped = held + HEIGHT * n_in;
    Size *offsets = (Size *)(mapped + HEIGHT * n_out);
    for (Size k = 0; k < n_columns; k++)
        offsets[k] = blocks->columns[k] / LANES * HEIGHT * LANES + blocks->columns[k] % LANES;
    for (Size b = 0; b < blocks->count; matrices += blocks->sizes[b] * widths[b], b++)
        unfilled = NAMED(to_panels)(matrices, blocks->sizes[b], widths[b], unfilled);

    Fetcher fetcher = fetcher_for(rows, HEIGHT, steps), out_fetcher = fetcher_for(out, HEIGHT, (n_tiles - 1) * STRETCH);
    for (Size start = 0; start < rows->count; start += HEIGHT) {
        Size height = MIN(HEIGHT, rows->count - start);
        for (Size r = 0; r < height; r++) NAMED(hold)(row_at(rows, start + r), rows->width, held + r);
        aim(&fetcher, start + HEIGHT, HEIGHT);
        if (out->data != rows->data) aim(&out_fetcher, start, HEIGHT);
        const Vector *panels = weights;
        for (Size b = 0, k = 0, column = 0; b < blocks->count; k += blocks->sizes[b], column += widths[b], b++) {
            Size n = PARTS(widths[b], LANES), depth = blocks->sizes[b];
            Vector *target = (Vector *)((float *)mapped + column);
            for (Size p = 0, span; p < n; p += span, panels += span * depth) {
                span = NAMED(next_span)(n - p);
                fetch(&out_fetcher);
                WITH_SPAN(span, NAMED(map_tile), held, offsets + k, panels, depth, target + p, n_out, &fetcher);
            }
        }
        for (Size r = 0; r < height; r++)
            memcpy(row_at(out, start + r), mapped + r * n_out, out->width * sizeof(float));
    }
    free(memory);
    return 1;
}
