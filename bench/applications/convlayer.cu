// A convolution layer of a neural network, a thread for each output: its place comes by division from a flat index.

FUNCTION float activation(int i, int size, int inputs, int outputs, GLOBAL const float *in, GLOBAL const float *weights) {
    int x = i % size, y = i / size % size, filter = i / (size * size) % outputs, image = i / (size * size * outputs);
    float sum = 0.0f;
    for (int channel = 0; channel < inputs; channel++)
        for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++) {
                int row = y + dy - 1, column = x + dx - 1;
                if (row >= 0 && row < size && column >= 0 && column < size)
                    sum += in[((image * inputs + channel) * size + row) * size + column] *
                           weights[((filter * inputs + channel) * 3 + dy) * 3 + dx];
            }
    return fmaxf(sum, 0.0f);
}

#if DEVICE
KERNEL convolve(int n, int size, int inputs, int outputs, GLOBAL const float *in, GLOBAL const float *weights,
                GLOBAL float *out) {
    for (int i = GLOBAL_X; i < n; i += GLOBAL_WIDTH) out[i] = activation(i, size, inputs, outputs, in, weights);
}
#endif

#if HOST
WORKLOAD(convlayer) {
    const int images = bench.size(1, 4, 16), size = bench.size(14, 56, 56), inputs = 12, outputs = 16;
    const int n = images * outputs * size * size;
    const vector<float> in = bench.floats(images * inputs * size * size, -1, 1);
    const vector<float> weights = bench.floats(outputs * inputs * 9, -1, 1);
    auto d_in = bench.input(in), d_weights = bench.input(weights);
    auto d_out = bench.zeros<float>(n);

    bench.time([&] { LAUNCH(convolve, blocks(n, 512), 512, n, size, inputs, outputs, d_in, d_weights, d_out); });

    vector<float> out(n);
    for (int i = 0; i < n; i++) out[i] = activation(i, size, inputs, outputs, in.data(), weights.data());
    return matches(bench.read(d_out, n), out, 1e-4);
}
#endif
