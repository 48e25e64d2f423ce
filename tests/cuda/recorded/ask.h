// A program here asserts nothing. It prints a line for each question, as `question -> answer`.
#pragma once

#include <cuda.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <set>
#include <string>

// A call of the runtime. The last error is shown only where it is not what the call gave.
inline std::string answer(cudaError_t status) {
    cudaError_t last = cudaGetLastError();
    return cudaGetErrorName(status) + (last == status ? "" : ", last " + std::string(cudaGetErrorName(last)));
}

inline std::string answer(CUresult status) {
    const char *name;
    return cuGetErrorName(status, &name) ? std::to_string(status) : name;
}

inline std::string answer(long long value) { return std::to_string(value); }

// The question being asked, which outlives a process that it kills.
struct Progress {
    int number;
    const char *question;
};
inline auto *progress = (Progress *)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
inline std::set<int> fatal;

template <class Call> void ask(const char *question, Call call) {
    *progress = {progress->number + 1, question};
    if (fatal.count(progress->number)) return;
    std::string text = answer(call());
    if (fatal.upper_bound(progress->number) == fatal.end()) std::printf("%s -> %s\n", question, text.c_str());
}

#define ASK(...) ask(#__VA_ARGS__, [&] { return __VA_ARGS__; })
#define VALUE(...) ask(#__VA_ARGS__, [&] { return (long long)(__VA_ARGS__); })
#define LAUNCH(...) ask(#__VA_ARGS__, [&] { return __VA_ARGS__, cudaPeekAtLastError(); })

// Each section has a process of its own, so that nothing sticks. If a question kills it, another goes on without that.
inline void section(const char *name, void (*questions)()) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    std::printf("# %s\n", name);
    fatal.clear();
    for (int status;;) {
        progress->number = 0;
        if (fork() == 0) questions(), _exit(0);
        wait(&status);
        if (status == 0 || !fatal.insert(progress->number).second) return;
        std::printf("%s -> crashes\n", progress->question);
    }
}

#define SECTION(questions) section(#questions, questions)
