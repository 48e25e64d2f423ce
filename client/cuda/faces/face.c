// A library with one of NVIDIA's names and no logic. Each export jumps through a slot, which starts at a function
// that refuses and is pointed at the implementation, if libsimgpu_cuda.so has one, when the face is loaded.
//
// build.rs defines FACE, and writes an EXPORT(name) for each function to exports.h.

void *simgpu_cuda_find(unsigned face, const char *name);
int simgpu_cuda_refuse(unsigned face, const char *name);

#if defined(__x86_64__)
#define JUMP(slot) "jmp *" slot "(%rip)"
#elif defined(__aarch64__)
#define JUMP(slot) "adrp x16, " slot "; ldr x16, [x16, :lo12:" slot "]; br x16"
#else
#error "no jump is written for this processor"
#endif

#define EXPORT(name)                                                             \
    static int refuse_##name(void) { return simgpu_cuda_refuse(FACE, #name); }   \
    __attribute__((visibility("hidden"))) void *slot_##name = refuse_##name;     \
    __asm__(".pushsection .text; .balign 16; .globl " #name "; .type " #name ", %function\n" \
            #name ": " JUMP("slot_" #name) "\n.size " #name ", . - " #name "; .popsection");
#include "exports.h"
#undef EXPORT

static const struct {
    const char *name;
    void **slot;
} exports[] = {
#define EXPORT(name) {#name, &slot_##name},
#include "exports.h"
};

__attribute__((constructor)) static void bind(void) {
    for (unsigned i = 0; i < sizeof exports / sizeof *exports; i++) {
        void *implementation = simgpu_cuda_find(FACE, exports[i].name);
        if (implementation) *exports[i].slot = implementation;
    }
}
