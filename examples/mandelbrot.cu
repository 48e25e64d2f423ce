// Draws the Mandelbrot set in the terminal and, given a file's name, as a PPM picture.
//
//   simgpu run examples/mandelbrot.cu mandelbrot.ppm

#include <vector>

#include "check.h"

constexpr int WIDTH = 1200, HEIGHT = 900, STEPS = 255;

// Neighbouring threads leave the loop at different times, so warps diverge along the set's edge.
__global__ void escape(unsigned char *steps) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= WIDTH || y >= HEIGHT) return;
    float c_re = -2.2f + 3.2f * x / WIDTH, c_im = -1.2f + 2.4f * y / HEIGHT, re = 0, im = 0;
    int step = 0;
    for (; step < STEPS && re * re + im * im <= 4; step++) {
        float next = re * re - im * im + c_re;
        im = 2 * re * im + c_im;
        re = next;
    }
    steps[y * WIDTH + x] = step;
}

static bool save(const char *path, const std::vector<unsigned char> &steps) {
    std::FILE *file = std::fopen(path, "wb");
    if (!file) return false;
    std::fprintf(file, "P6 %d %d 255\n", WIDTH, HEIGHT);
    for (int step : steps) {
        float t = sqrtf(float(step) / STEPS), u = 1 - t;
        for (float shade : {9 * u * t * t * t, 15 * u * u * t * t, 8.5f * u * u * u * t}) std::fputc(255 * shade, file);
    }
    return std::fclose(file) == 0;
}

int main(int argc, char **argv) {
    std::vector<unsigned char> steps(WIDTH * HEIGHT);
    unsigned char *device_steps;
    CHECK(cudaMalloc(&device_steps, steps.size()));
    escape<<<dim3((WIDTH + 31) / 32, (HEIGHT + 7) / 8), dim3(32, 8)>>>(device_steps);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(steps.data(), device_steps, steps.size(), cudaMemcpyDeviceToHost));

    for (int y = 30; y < HEIGHT; y += 30) {
        for (int x = 0; x < WIDTH; x += 15) {
            int step = steps[y * WIDTH + x];
            std::putchar(step == STEPS ? '@' : " .:-=+*#"[step < 24 ? step / 3 : 7]);
        }
        std::putchar('\n');
    }
    if (argc > 1 && !save(argv[1], steps)) {
        std::perror(argv[1]);
        return 1;
    }
}
