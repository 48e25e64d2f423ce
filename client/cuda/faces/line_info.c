// Makes NVIDIA's run-time compilers keep the PTX in the cubins that they produce, by adding `-lineinfo` to their
// options, as NVCC_APPEND_FLAGS does for nvcc. numba-cuda, for one, hands the driver nothing but a cubin.
//
// This is preloaded. Most callers find the compilers with dlsym, so it stands in for that too. (LD_AUDIT would be
// tidier, but it stops programs with much thread-local data, such as rustc, from starting.) A sanitizer calls dlsym
// before its own string functions work, so none of those is used.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

static const char LINE_INFO[] = "-lineinfo";

// nvJitLinkCreate and nvrtcCompileProgram both take a pointer, a count and the options.
typedef int Compile(void *subject, int count, const char *const *options);

static const char *after(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return NULL;
    return text;
}

static int holds(const char *text, const char *part) {
    for (; *text; text++)
        if (after(text, part)) return 1;
    return 0;
}

static int with_line_info(Compile *compile, void *subject, int count, const char *const *options) {
    enum { MOST = 1024 };
    const char *more[MOST + 1];
    if (count < 0 || count > MOST || (count && !options)) return compile(subject, count, options);
    for (int i = 0; i < count; i++) {
        const char *option = more[i] = options[i];
        // NVRTC warns if it is asked twice.
        if (!option || after(option, LINE_INFO) || after(option, "-G") || after(option, "--device-debug") ||
            after(option, "--generate-line-info"))
            return compile(subject, count, options);
    }
    more[count] = LINE_INFO;
    return compile(subject, count + 1, more);
}

// A wrapper for each function found. A process may hold several versions of a compiler, each with several names.
static Compile *wrapped[16];
#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE(i)                                                                  \
    static int wrapper##i(void *subject, int count, const char *const *options) { \
        return with_line_info(wrapped[i], subject, count, options);               \
    }
EACH(DEFINE)
#define NAME(i) wrapper##i,
static Compile *const wrappers[] = {EACH(NAME)};

typedef void *Find(void *library, const char *name);

static Find *next_dlsym(void) {
    // The version that it has in every glibc on x86-64, and on AArch64.
    static const char *const versions[] = {"GLIBC_2.2.5", "GLIBC_2.17"};
    static Find *_Atomic next;
    for (size_t i = 0; !next && i < sizeof versions / sizeof *versions; i++)
        next = (Find *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return next;
}

static void *find_and_wrap(void *library, const char *name) {
    Compile *real = (Compile *)next_dlsym()(library, name);
    for (size_t i = 0; real && i < sizeof wrapped / sizeof *wrapped; i++) {
        Compile *held = __sync_val_compare_and_swap(&wrapped[i], NULL, real);
        if (!held || held == real) return wrappers[i];
    }
    return real;
}

// This must compile to a tail call, since dlsym's answer depends on who calls it.
void *dlsym(void *library, const char *name) {
    int compiles = holds(name, "nvJitLinkCreate") || holds(name, "nvrtcCompileProgram");
    return (compiles && library != RTLD_NEXT ? find_and_wrap : next_dlsym())(library, name);
}

// For programs that are linked with NVRTC. A version that is not the default one is hidden from everyone else.
#define LINKED(major)                                                                           \
    int linked##major(void *program, int count, const char *const *options) {                   \
        void *nvrtc = dlopen("libnvrtc.so." #major, RTLD_LAZY | RTLD_NOLOAD);                   \
        return with_line_info(next_dlsym()(nvrtc, "nvrtcCompileProgram"), program, count, options); \
    }                                                                                           \
    __asm__(".symver linked" #major ", nvrtcCompileProgram@libnvrtc.so." #major);
LINKED(12)
LINKED(13)
