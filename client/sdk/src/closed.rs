//! NVIDIA's closed libraries, which both the `simgpu` command and the C interfaces must explain.

/// How their files' names start.
const CLOSED: [&str; 12] = [
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcufile",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libnccl",
    "libnpp",
    "libnvinfer",
    "libnvjpeg",
];

/// What to tell the user, if the file with this name is one of them.
pub fn explain(file: &str) -> Option<String> {
    CLOSED.iter().any(|start| file.starts_with(start)).then(|| {
        format!(
            "the program needs {file}, one of NVIDIA's closed libraries, which work only with NVIDIA's own driver: \
             replace its calls with kernels that you compile, or with Thrust, CUB or cuRAND's device API"
        )
    })
}
