// Inference by a forest of decision trees, whose nodes hold pointers to their children.

#define FEATURES 8
#define TREES 16
#define NODES 1023

typedef struct Node {
    GLOBAL const struct Node *below, *above;
    // Negative in a leaf, whose threshold is its answer.
    int feature;
    float threshold;
} Node;

#if DEVICE
KERNEL attach(GLOBAL Node *nodes) {
    GLOBAL Node *tree = nodes + BLOCK_X * NODES;
    for (int i = THREAD_X; i < NODES / 2; i += BLOCK_WIDTH) tree[i].below = tree + 2 * i + 1, tree[i].above = tree + 2 * i + 2;
}

KERNEL predict(int n, GLOBAL const Node *nodes, GLOBAL const float *samples, GLOBAL float *answers) {
    int i = GLOBAL_X;
    if (i >= n) return;

    float sum = 0.0f;
    for (int tree = 0; tree < TREES; tree++) {
        GLOBAL const Node *node = nodes + tree * NODES;
        while (node->feature >= 0)
            node = samples[i * FEATURES + node->feature] < node->threshold ? node->below : node->above;
        sum += node->threshold;
    }
    answers[i] = sum;
}
#endif

#if HOST
WORKLOAD(forest) {
    const int n = bench.size(1009, 50021, 200003);
    vector<Node> nodes;
    for (int i = 0; i < TREES * NODES; i++) {
        const bool leaf = i % NODES >= NODES / 2 || (i % NODES > 30 && bench.below(6) == 0);
        nodes.push_back({nullptr, nullptr, leaf ? -1 : bench.below(FEATURES), bench.between(0.2f, 0.8f)});
    }
    const vector<float> samples = bench.floats(n * FEATURES, 0, 1);
    auto d_nodes = bench.output(nodes);
    auto d_samples = bench.input(samples);
    auto d_answers = bench.zeros<float>(n);

    bench.time([&] {
        LAUNCH(attach, TREES, 128, d_nodes);
        LAUNCH(predict, blocks(n, 128), 128, n, d_nodes, d_samples, d_answers);
    });

    vector<float> answers(n);
    for (int i = 0; i < n; i++)
        for (const Node *tree = nodes.data(); tree < nodes.data() + nodes.size(); tree += NODES) {
            int at = 0;
            while (tree[at].feature >= 0) at = 2 * at + (samples[i * FEATURES + tree[at].feature] < tree[at].threshold ? 1 : 2);
            answers[i] += tree[at].threshold;
        }
    return matches(bench.read(d_answers, n), answers, 1e-6);
}
#endif
