# make demo               build, then run SAXPY on a simulated Tesla K20X
# make test               run every test
# make test-from-source   compile HEAD in the Dockerfile, then run it from the image and from `make install`
# make conformance        run Numba's CUDA tests, and programs for numba-cuda, PyCUDA and cudarc
# make conformance-quick  run a part of Numba's tests
# make tables             rewrite the tables in docs/compatibility.md
# make lint               rustfmt, clippy, ruff and mypy, and the dependencies' licences
# make fuzz               run each fuzz target, and compare the JIT with the interpreter, for FUZZ_SECONDS each
# make install            install under PREFIX
# make package            write a .deb and the Python wheel to PACKAGES
# make bench-interfaces   time each feature through each interface, along each of ROUTES, and how costs grow
# make bench              time simgpu against the OpenCL runtimes for CPUs; with BENCH, one bench/compare with those options
# make accuracy           compare modelled time with real cards; ACCURACY holds options for bench/accuracy/run
#
# Each installs what it lacks, through scripts/setup. PROFILE=dev gives a quicker build of slower programs.

PREFIX ?= /usr/local
PROFILE ?= release
FUZZ_SECONDS ?= 900
ROUTES ?= unix tcp distant
CARGO_TARGET_DIR ?= target
PACKAGES ?= $(CARGO_TARGET_DIR)/packages
SIMGPU_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/simgpu-tools
export SIMGPU_TOOLS

built = $(CARGO_TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))
cuda13 = $(SIMGPU_TOOLS)/cuda13/nvidia/cu13
# The shell does not expand the tilde of PREFIX=~/dir in quotes.
root = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(HOME)$(PREFIX:~%=%),$(PREFIX))

.PHONY: build demo test test-from-source conformance conformance-quick tables lint fuzz install package bench bench-interfaces accuracy

build:
	@scripts/setup build
	@scripts/setup nvcc
	cargo build --locked --profile $(PROFILE) --workspace --exclude simgpu-python

demo: build
	"$(built)/simgpu" run --device k20x examples/saxpy.cu

# Tests find each tool through its variable. One that is empty could not be installed.
test:
	@scripts/setup build
	@scripts/setup test
	cargo build --locked --workspace --lib --bins --tests --examples
	NVCC="$(cuda13)/bin/nvcc" \
	NVCC12="$$(command -v "$(SIMGPU_TOOLS)/cuda12/bin/nvcc")" \
	CLANG="$$(command -v clang++-22)" \
	GRPCURL="$$(command -v "$(SIMGPU_TOOLS)/grpc/bin/grpcurl")" \
	BUF="$$(command -v "$(SIMGPU_TOOLS)/grpc/bin/buf")" \
	cargo test --locked --workspace --no-fail-fast -- $$([ -x "$(SIMGPU_TOOLS)/grpc/bin/buf" ] || echo --skip grpcurl::) \
		$$([ -d /usr/lib/postgresql ] || echo --skip on_postgres)
	client/python/tests/run
	tests/deploy/run

test-from-source:
	tests/deploy/run --from-source=$(PROFILE) -k from_source

toolkit12 = $(SIMGPU_TOOLS)/toolkit12
numba_suite = CUDA_HOME="$(toolkit12)" NUMBA_CUDA_INCLUDE_PATH="$(toolkit12)/include" \
	"$(built)/simgpu" run --device k20x:2 -- "$(SIMGPU_TOOLS)/numba/bin/python" tests/conformance/numba_suite.py

conformance: build
	@scripts/setup numba
	@scripts/setup clients
	"$(built)/simgpu" run -- "$(SIMGPU_TOOLS)/numba-cuda/bin/python" tests/clients/with_numba.py
	"$(built)/simgpu" run -- "$(SIMGPU_TOOLS)/pycuda/bin/python" tests/clients/with_pycuda.py
	"$(built)/simgpu" run -- cargo run --locked --manifest-path tests/clients/cudarc/Cargo.toml \
		--target-dir "$(CARGO_TARGET_DIR)/cudarc"
	$(numba_suite)

conformance-quick: build
	@scripts/setup numba
	$(numba_suite) cudadrv cudapy.test_sync cudapy.test_warp_ops cudapy.test_cooperative_groups

tables:
	@scripts/setup build
	cargo build --locked --workspace
	SIMGPU_WRITE_TABLES=1 cargo test --locked --workspace --test cuda compatibility

lint:
	@scripts/setup build
	@scripts/setup lint
	@scripts/setup python
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --features simgpu-fuzz/targets -- -D warnings
	"$(SIMGPU_TOOLS)/lint/bin/ruff" check --no-cache . bench/accuracy/run bench/compare bench/observing bench/tabulate scripts/notices
	PYTHONPATH="$(SIMGPU_TOOLS)/lint" python3 -m mypy --cache-dir=/dev/null --ignore-missing-imports \
		bench/compare scripts/conda_install.py tests/conformance
	PYTHONPATH="$(SIMGPU_TOOLS)/lint:$(SIMGPU_TOOLS)/python" python3 -m mypy --cache-dir=/dev/null --strict \
		client/python/package bench/interfaces/python.py examples/*.py bench/accuracy/run bench/accuracy/report.py
	PYTHONPATH="$(SIMGPU_TOOLS)/lint" python3 -m mypy --cache-dir=/dev/null --strict scripts/notices
	scripts/notices >/dev/null

fuzz:
	@scripts/setup build
	@scripts/setup nvcc
	@scripts/setup fuzz
	scripts/fuzz $(FUZZ_SECONDS)
	cargo run --locked --bin compare-kernels -- $(FUZZ_SECONDS)

install: build
	install -D -t "$(root)/bin" "$(built)/simgpu" "$(built)/simgpud"
	install -D -t "$(root)/libexec/simgpu" "$(built)/simgpu-engine" "$(built)/simgpu-compile"
	install -D -t "$(root)/lib/simgpu" "$(built)/libsimgpu_cuda.so" "$(built)/libsimgpu_line_info.so" \
		"$(built)"/libcudart.so.* "$(built)/libcuda.so.1"
	scripts/notices >"$(built)/NOTICES"
	install -D -m 644 -t "$(root)/share/doc/simgpu" LICENSE "$(built)/NOTICES"
	ln -sf libcuda.so.1 "$(root)/lib/simgpu/libcuda.so"
	[ ! -d "$(cuda13)" ] || ln -sfn "$(cuda13)" "$(root)/libexec/simgpu/cuda"

package: build
	@scripts/setup python
	@scripts/setup deb
	rm -rf "$(built)/deb"
	mkdir -p "$(PACKAGES)"
	$(MAKE) --assume-old=build install PREFIX=/usr DESTDIR="$(built)/deb"
	deploy/debian/build "$(built)/deb" "$(PACKAGES)"
	cp "$(built)/NOTICES" client/python/package/simgpu
	trap "rm client/python/package/simgpu/NOTICES" EXIT; \
	"$(SIMGPU_TOOLS)/python/bin/maturin" build --profile $(PROFILE) --manifest-path client/python/Cargo.toml --out "$(PACKAGES)"

bench: build
	[ -d "$${GPU_BENCH_CACHE:-$${XDG_CACHE_HOME:-$$HOME/.cache}/gpu-bench}/peers/intel" ] || bench/setup-peers
	PATH="$$PATH:$${CUDA_HOME:-/usr/local/cuda}/bin:$(cuda13)/bin" \
	$(if $(BENCH),bench/compare --launcher "'$(abspath $(built))/simgpu' run --" $(BENCH),bench/reproduce "$(abspath $(built))/simgpu")

clients = $(built)/interfaces

bench-interfaces: build
	@scripts/setup python
	cargo build --locked --profile $(PROFILE) --workspace --lib --bins --example interfaces
	mkdir -p "$(clients)"
	cp -r client/python/package/simgpu "$(clients)"
	cp "$(built)/libsimgpu_python.so" "$(clients)/simgpu/_native.abi3.so"
	for name in runtime driver growth; do PATH="$$PATH:$(cuda13)/bin" \
		"$(built)/simgpu" run -- nvcc -O2 bench/interfaces/$$name.cu -lcuda -o "$(clients)/$$name" || exit; done
	PYTHONPATH="$(clients):$(SIMGPU_TOOLS)/python" "$(built)/examples/interfaces" $(ROUTES) \
		"libcudart=$(clients)/runtime" "libcuda=$(clients)/driver" "Python SDK=python3 bench/interfaces/python.py"
	SIMGPU_CACHE_MIB=0 "$(built)/simgpu" run -- "$(clients)/growth"

accuracy: build
	bench/accuracy/run --simgpu "$(built)/simgpu" $(ACCURACY)
