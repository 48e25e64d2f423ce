use std::path::PathBuf;
use std::{env, fs, io};

/// Large and rare, so kept out of the messages that hold them.
const BOXED: [(&str, &str); 3] =
    [("Error.site", "FaultSite"), ("Notice.kind.finding", "Finding"), ("Notice.kind.kernel_profile", "KernelProfile")];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=simgpu");
    let mut compiler = protox::Compiler::new(["."])?;
    let mut files = fs::read_dir("simgpu/v1")?.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>()?;
    files.sort();
    compiler.include_imports(true).include_source_info(true).open_files(files)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    fs::write(out.join("weights.rs"), weights(&compiler))?;

    let grpc = env::var_os("CARGO_FEATURE_GRPC").is_some();
    BOXED
        .iter()
        .fold(tonic_prost_build::configure(), |builder, (field, _)| builder.boxed(format!(".simgpu.v1.{field}")))
        .build_client(grpc)
        .build_server(grpc)
        .build_transport(false)
        .bytes(".")
        .codec_path("crate::codec::Codec")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}

/// Implements `Weigh` for every message.
fn weights(compiler: &protox::Compiler) -> String {
    let mut code = String::new();
    for message in compiler.file_descriptor_set().file.iter().flat_map(|file| &file.message_type) {
        let arms = message.field.iter().filter_map(|field| {
            let item = field.type_name().trim_start_matches(".simgpu.v1.");
            let listed = field.label().as_str_name() == "LABEL_REPEATED";
            let weight = match field.r#type().as_str_name() {
                "TYPE_MESSAGE" if listed || BOXED.iter().any(|(_, boxed)| *boxed == item) => {
                    format!("Some(size_of::<crate::v1::{item}>() + crate::v1::{item}::weigh(contents)?)")
                }
                "TYPE_MESSAGE" => format!("crate::v1::{item}::weigh(contents)"),
                "TYPE_STRING" | "TYPE_BYTES" if listed => "Some(size_of::<crate::Bytes>())".to_owned(),
                // Packed numbers may have a byte each.
                _ if listed => "Some(size_of::<u64>() * contents.len().max(1))".to_owned(),
                _ => return None,
            };
            Some(format!("{} => {weight}, ", field.number()))
        });
        code += &format!(
            "#[allow(unused_variables, clippy::all)] impl Weigh for crate::v1::{} {{ \
             fn weigh_field(tag: u32, contents: &[u8]) -> Option<usize> {{ match tag {{ {}_ => Some(0) }} }} }}\n",
            message.name(),
            arms.collect::<String>()
        );
    }
    code
}
