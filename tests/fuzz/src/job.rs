//! Job files. After a NUL, an input holds the contents of every file that the job names, so no path is opened.

use std::path::Path;

use simgpu_jobfile::Files;
use simgpu_proto::files::TomlFile;
use simgpu_proto::v1::JobSpec;

use crate::texts;

const EVERYTHING: &str = r#"format = 1
module = "m.ptx"
label = "blur"
pool = "p"
card = "k40"
[buffers]
image = { file = "image.npy", type = "f32", shape = [2, 1] }
raw = { file = "raw", bytes = "8 B" }
blurred = { type = "u8", shape = [10, 20], output = true }
weights = { variable = true, type = "f64", values = [0.25, 1, 18446744073709551615, nan] }
[[launch]]
kernel = "blur"
grid = [120, 68]
block = [16, 16, 1]
shared_bytes = 64
cooperative = true
repeat = 3
args = ["image", { buffer = "blurred", offset = 64 }, -1920, 2.5, true, { u16 = 7 }, [{ i32 = 1 }, { f64 = 0.5 }]]
"#;

struct Everywhere<'a>(&'a [u8]);

impl Files for Everywhere<'_> {
    fn module(&self, _: &Path) -> anyhow::Result<Vec<u8>> {
        Ok(b"module".into())
    }

    fn data(&self, _: &Path) -> anyhow::Result<Vec<u8>> {
        Ok(self.0.into())
    }
}

pub fn read(text: &[u8], data: &[u8]) -> anyhow::Result<JobSpec> {
    simgpu_jobfile::read(&TomlFile::new("job.toml".into(), text)?, &Everywhere(data))
}

/// Returns whether it was a job. One that is must read the same as Windows would save it; a refusal names the file.
pub fn check(input: &[u8]) -> bool {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let [text, data] = [(); 2].map(|()| parts.next().unwrap_or_default());
    let spec = match read(text, data) {
        Ok(spec) => spec,
        Err(error) => {
            assert!(error.to_string().starts_with("job.toml"), "{error}");
            return false;
        }
    };
    for buffer in &spec.buffers {
        assert!(buffer.dtype.is_empty() || simgpu_jobfile::array_bytes(buffer) == Some(buffer.bytes), "{buffer:?}");
    }
    let text = String::from_utf8_lossy(text);
    // A string of several lines keeps its own line ends.
    if !["\"\"\"", "'''", "\r", "\u{feff}"].iter().any(|odd| text.contains(odd)) {
        let saved = format!("\u{feff}# één\r\n\t{}", text.replace('\n', "\t\r\n"));
        assert_eq!(format!("{:?}", read(saved.as_bytes(), data).map_err(drop)), format!("Ok({spec:?})"));
    }
    true
}

/// A .npy file with this header, and 8 bytes of data.
pub fn npy(header: &str) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &[1; 8]].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let array = npy(&format!("{:117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 1), }"));
    let mut seeds: Vec<Vec<u8>> = texts("examples/job", "toml").into_iter().map(String::into_bytes).collect();
    seeds.push([EVERYTHING.as_bytes(), &[0], &array].concat());
    seeds.push([EVERYTHING.replace("image.npy", "image").as_bytes(), &[0; 9]].concat());
    seeds
}
