// The softmax of each row of a matrix, a block to a row: strided loops between two reductions.

#define THREADS 128

#if DEVICE
KERNEL softmax(int columns, GLOBAL const float *in, GLOBAL float *out) {
    SHARED float partial[THREADS];
    int t = THREAD_X;
    in += (size_t)BLOCK_X * columns, out += (size_t)BLOCK_X * columns;

    float most = -1e30f;
    for (int i = t; i < columns; i += THREADS) most = fmaxf(most, in[i]);
    partial[t] = most;
    __syncthreads();
    for (int stride = THREADS / 2; stride > 0; stride /= 2) {
        if (t < stride) partial[t] = fmaxf(partial[t], partial[t + stride]);
        __syncthreads();
    }
    most = partial[0];
    __syncthreads();

    float sum = 0.0f;
    for (int i = t; i < columns; i += THREADS) sum += out[i] = expf(in[i] - most);
    partial[t] = sum;
    __syncthreads();
    for (int stride = THREADS / 2; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        __syncthreads();
    }
    float scale = 1.0f / partial[0];
    for (int i = t; i < columns; i += THREADS) out[i] *= scale;
}
#endif

#if HOST
WORKLOAD(softmax) {
    const int rows = bench.size(100, 8000, 32000), columns = 1000;
    const vector<float> in = bench.floats(rows * columns, -20, 20);
    auto d_in = bench.input(in);
    auto d_out = bench.zeros<float>(in.size());

    bench.time([&] { LAUNCH(softmax, rows, THREADS, columns, d_in, d_out); });

    vector<double> out(in.size());
    for (size_t row = 0; row < in.size(); row += columns) {
        double sum = 0;
        for (int i = 0; i < columns; i++) sum += out[row + i] = std::exp(double(in[row + i]));
        for (int i = 0; i < columns; i++) out[row + i] /= sum;
    }
    return matches(bench.read(d_out, out.size()), out, 1e-6);
}
#endif
