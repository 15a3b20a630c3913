/* Add row i of `rows` to row i of `sums`, whose places may repeat. With `wide`, the sums are float64. */
TARGET int NAMED(add)(const Rows *rows, const Rows *sums, int wide) {
    const Size width = rows->width, bytes = width * (wide ? sizeof(double) : sizeof(float));
    for (Size i = 0; i < rows->count; i++) {
        const float *restrict row = row_at(rows, i);
        char *sum = (char *)row_at(sums, i), *next = (char *)row_at(sums, MIN(i + 1, rows->count - 1));
        if (next != sum)
            for (Size at = 0; at < bytes; at += LINE) __builtin_prefetch(next + at, 0, 2);
        if (wide) {
            for (Size c = 0; c < width; c++) ((double *)sum)[c] += row[c];
        } else {
            for (Size c = 0; c < width; c++) ((float *)sum)[c] += row[c];
        }
    }
    return 1;
}
