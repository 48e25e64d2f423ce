//! `simgpu job`, and the pages that describe jobs.

use std::fs;
use std::process::Command;

use serde_json::Value;
use simgpu_server_tests::program;

use crate::Site;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The exit status, stdout and stderr.
fn simgpu_job(site: &Site, arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(program("simgpu"));
    let output = command.arg("job").args(arguments).env("SIMGPU_SERVER", site.address()).current_dir(site.path(""));
    let (output, text) = (output.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn succeeds(site: &Site, arguments: &[&str]) -> String {
    let (status, stdout, stderr) = simgpu_job(site, arguments);
    assert_eq!(status, 0, "{stdout}{stderr}");
    stdout
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// As NumPy writes it.
fn npy(dtype: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

#[test]
fn the_example_is_submitted_watched_fetched_listed_and_deleted() {
    let site = Site::new("");
    let _daemon = site.start();
    let submit = ["submit", &format!("{ROOT}/examples/job/saxpy.toml"), "--key", "first"];
    let id = succeeds(&site, &submit).trim_end().to_owned();
    assert_eq!(succeeds(&site, &submit).trim_end(), id);
    assert!(succeeds(&site, &["watch", &id]).ends_with(&format!("{id} succeeded\n")));
    assert!(succeeds(&site, &["get", &id, "--out", "results"]).contains("saved as results/y.npy"));
    assert!(fs::read(site.path("results/y.npy")).unwrap().ends_with(&floats(&[12.0, 24.0, 36.0, 48.0])));
    let list: Value = serde_json::from_str(&succeeds(&site, &["list", "--json", "--state", "succeeded"])).unwrap();
    assert_eq!((&list["jobs"][0]["id"], &list["jobs"][0]["label"]), (&id.clone().into(), &"saxpy".into()));
    assert!(succeeds(&site, &["list"]).contains(&id));
    assert_eq!(succeeds(&site, &["cancel", &id]), format!("{id} succeeded\n"));
    succeeds(&site, &["delete", &id]);
    assert!(matches!(simgpu_job(&site, &["get", &id]), (125, _, why) if why.contains("there is no job")));
}

#[test]
fn cuda_source_runs_on_npy_and_raw_data() {
    let site = Site::new("");
    let _daemon = site.start();
    let source = r#"
        #include <cstdio>
        struct Step { char times; double plus; };
        __constant__ float last[1];
        namespace maths { __global__ void scale(float *y, const float *x, Step step, short n, float extra, bool loud) {
            int i = threadIdx.x;
            if (i < n) y[i] += x[i] * step.times + step.plus + extra + last[0];
            if (loud && i == 0) printf("\033[2Jy0=%g\n", y[0]);
        } }"#;
    let job = |block| {
        let text = format!(
            "\u{feff}format = 1\r\nmodule = 'scale.cu' # ü\r\n[buffers]\r\n\ty = {{ file = 'y.npy', output = true }}
            x = {{ file = 'x.raw', output = true }}
            last = {{ variable = true, type = 'f32', values = [1000] }}
            [[launch]]
            kernel = 'maths::scale'\ngrid = [1, 1]\nblock = {block}\nrepeat = 2
            args = ['y', {{ buffer = 'x', offset = 4 }}, [{{ i8 = 3 }}, {{ f64 = 0.5 }}], {block}, 100, true]"
        );
        fs::write(site.path("job.toml"), text).unwrap();
    };
    fs::write(site.path("scale.cu"), source).unwrap();
    fs::write(site.path("y.npy"), npy("<f4", "False", "(2, 1)", &floats(&[1.0, 2.0]))).unwrap();
    fs::write(site.path("x.raw"), floats(&[0.0, 10.0, 20.0])).unwrap();
    job(2);
    let got: Value = serde_json::from_str(&succeeds(&site, &["submit", "job.toml", "--out", "out", "--json"])).unwrap();
    assert_eq!(got["printed"], "\x1b[2Jy0=1131.5\n\x1b[2Jy0=2262\n");
    let saved = fs::read(site.path("out/y.npy")).unwrap();
    assert!(saved.ends_with(&floats(&[2262.0, 2323.0])) && String::from_utf8_lossy(&saved).contains("(2, 1"));
    assert_eq!(fs::read(site.path("out/x.bin")).unwrap(), floats(&[0.0, 10.0, 20.0]));
    assert!(succeeds(&site, &["get", got["id"].as_str().unwrap()]).ends_with("\\u{1b}[2Jy0=2262\n"));

    job(3);
    let (status, report, _) = simgpu_job(&site, &["submit", "job.toml", "--wait"]);
    assert!(status == 1 && report.contains("scale.cu:7") && report.contains("cudaErrorIllegalAddress"), "{report}");
}

#[test]
fn a_mistake_has_its_line_and_the_nearest_name() {
    let site = Site::new("");
    let example = fs::read_to_string(format!("{ROOT}/examples/job/saxpy.toml")).unwrap();
    let example = example.replace("../saxpy.ptx", &format!("{ROOT}/examples/saxpy.ptx"));
    for (name, file) in [
        ("big", npy(">f4", "False", "(1,)", &[0; 4])),
        ("columns", npy("<f4", "True", "(2, 2)", &[0; 16])),
        ("cut", npy("<f4", "False", "(4,)", &[0; 12])),
        ("doubles", npy("<f8", "False", "(4,)", &[0; 32])),
        ("vast", npy("<f4", "False", "(4294967296, 4294967296, 8)", &[])),
    ] {
        fs::write(site.path(format!("{name}.npy")), file).unwrap();
    }
    let x = "values = [1, 2, 3, 4]";
    for (right, wrong, words) in [
        ("block =", "blokc =", ":17: unknown setting \"blokc\"; did you mean \"block\"?"),
        ("\"y\"]", "\"yy\"]", ":18: unknown buffer \"yy\"; did you mean \"y\"?"),
        ("2.0,", "{ f322 = 2.0 },", ":18: unknown type \"f322\"; did you mean \"f32\"?"),
        ("[4,", "[{ u8 = 256 },", ":18: 256 is no u8"),
        ("grid = 1", "grid = [1, 0]", ":16: expected x, [x, y]"),
        ("grid = 1", "grid = 1\nrepeat = 9223372036854775807", "at most 10000 launches"),
        ("saxpy.ptx", "absent.ptx", ":7: cannot read"),
        (x, "values = [1], shape = [2, 2]", ":11: buffer x: its data has 4 bytes, and its shape has 16"),
        (x, "output = true", ":11: buffer x: give `file`"),
        (x, "file = '/dev/zero'", "is a device"),
        (&format!("{ROOT}/examples/saxpy.ptx"), "/dev/zero", "must be smaller than 64.0 MiB"),
        (x, "file = 'big.npy'", "big-endian"),
        (x, "file = 'columns.npy'", "Fortran order"),
        (x, "file = 'cut.npy'", "do not match its header"),
        (x, "file = 'doubles.npy'", "its file holds \"<f8\""),
        (x, "file = 'vast.npy'", "its shape is not that of any array"),
    ] {
        fs::write(site.path("job.toml"), example.replace(right, wrong)).unwrap();
        let (status, _, why) = simgpu_job(&site, &["submit", "job.toml"]);
        assert!(status == 125 && why.contains(words), "{wrong}: {why}");
    }
}

mod grpcurl {
    use super::*;

    #[test]
    fn the_manuals_job_is_one_plain_call() {
        let site = Site::new("");
        let _daemon = site.start();
        let page = fs::read_to_string(format!("{ROOT}/docs/jobs.md")).unwrap();
        let script =
            page.split("```sh\n").find(|block| block.contains("grpcurl")).unwrap().split("```").next().unwrap();
        let script = script.replace("127.0.0.1:50051", &format!("unix://{}", site.path("socket").display()));
        let script = format!("grpcurl() {{ command \"${{GRPCURL:-grpcurl}}\" \"$@\"; }}\n{script}");
        let output = Command::new("bash").args(["-euo", "pipefail", "-c", &script]).current_dir(ROOT).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        // 12.0, as a little-endian float in base64.
        assert!(said.contains("JOB_STATE_SUCCEEDED") && said.contains("\"AABAQQ==\""), "{output:?}");
    }
}
