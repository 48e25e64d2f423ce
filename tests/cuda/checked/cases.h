// Each case is a faulty program and, with `fixed`, its corrected twin: run `PROGRAM CASE [fixed]`.
// A comment `bug: CASE KIND` or `note: CASE KIND` marks a line that a finding of that kind must name.
#pragma once

#include <cstdio>
#include <cstring>

struct Case {
    const char *name;
    void (*run[2])();
    Case *next;
    static inline Case *all;
    Case(const char *name, void (*faulty)(), void (*fixed)()) : name(name), run{faulty, fixed}, next(all) { all = this; }
};

#define CASE(name)                                                 \
    template <bool fixed> void run_##name();                       \
    Case case_##name(#name, run_##name<false>, run_##name<true>);  \
    template <bool fixed> void run_##name()

// Device memory that holds 0, 1, 2 and so on, or nothing yet.
enum Fill { COUNTING, ZERO, BLANK };
template <class T> struct Array {
    T *data;
    explicit Array(int count, Fill fill = COUNTING) {
        cudaMalloc(&data, count * sizeof(T));
        T *host = new T[count];
        for (int i = 0; i < count; i++) host[i] = T{fill == COUNTING ? i : 0};
        if (fill != BLANK) cudaMemcpy(data, host, count * sizeof(T), cudaMemcpyHostToDevice);
        delete[] host;
    }
    ~Array() { cudaFree(data); }
    operator T *() const { return data; }
};
using Ints = Array<int>;

int main(int argc, char **argv) {
    for (Case *it = Case::all; it && argc > 1; it = it->next)
        if (!std::strcmp(it->name, argv[1])) {
            it->run[argc > 2]();
            std::puts("done");
            return 0;
        }
    return 2;
}
