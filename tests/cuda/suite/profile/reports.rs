//! The summary, the trace and the page.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{kernel, profile, profiled, value};
use crate::support::Compiler::Nvcc13;
use crate::support::{cached_build, command, finish, installed, source};

/// The page as Chromium has it once it has loaded.
fn in_browser(page: &Path) -> Option<String> {
    let mut browser = command(installed("/usr/bin/chromium-headless-shell".into(), "Chromium")?);
    let data = tempfile::tempdir().unwrap();
    browser.args(["--no-sandbox", "--dump-dom"]).arg(format!("--user-data-dir={}", data.path().display()));
    Some(finish(browser.arg(page)).expect_success().stdout)
}

/// With `SIMGPU_BLESS=1` this rewrites the tutorial's output.
#[test]
fn the_tutorial_shows_what_the_profiler_prints() {
    const PROMPT: &str = "```console\n$ simgpu profile ";
    let Some(nvcc) = Nvcc13.path() else { return };
    let (root, page) = (source("").canonicalize().unwrap(), source("docs/tutorial.md"));
    let program = cached_build(&nvcc, &source("examples/transpose.cu"), &[]);
    let tutorial = fs::read_to_string(&page).unwrap();
    let rerun = |session: &str| {
        let (words, rest) = (session.lines().next().unwrap(), session.split_once("```").unwrap().1);
        let (options, arguments) = words.split_once("examples/transpose.cu").unwrap();
        let mut run = profile(&options.split_whitespace().collect::<Vec<_>>(), &program);
        let run = finish(run.args(arguments.split_whitespace()).current_dir(&root)).expect_success();
        format!("{PROMPT}{words}\n{}{}```{rest}", run.stdout, run.stderr)
    };
    let mut parts = tutorial.split(PROMPT);
    let current = parts.next().unwrap().to_owned() + &parts.map(rerun).collect::<String>();
    if std::env::var_os("SIMGPU_BLESS").is_some() {
        return fs::write(page, current).unwrap();
    }
    assert!(tutorial.matches(PROMPT).count() >= 3);
    let change = tutorial.lines().zip(current.lines()).find(|(shown, printed)| shown != printed);
    assert!(current == tutorial, "run this test with SIMGPU_BLESS=1, and read docs/tutorial.md again: {change:#?}");
}

#[test]
fn the_reports_agree_and_name_the_line() {
    let Some(nvcc) = Nvcc13.path() else { return };
    let program = cached_build(&nvcc, &source("examples/transpose.cu"), &[]);
    let folder = tempfile::tempdir().unwrap();
    let [trace, page] = ["trace.json", "page.html"].map(|name| folder.path().join(name));
    let files = ["--trace", trace.to_str().unwrap(), "--html", page.to_str().unwrap()];
    let devices = profiled(&[&["--device", "m2050,k20c"], &files[..]].concat(), program, &[]);

    let text = fs::read_to_string(source("examples/transpose.cu")).unwrap();
    for (device, passes) in devices.iter().zip([32.0, 16.0]) {
        for (name, cause, culprit) in
            [("naive", "uncoalesced stores", "out[x * N"), ("tiled", "bank conflicts", "= tile[x]")]
        {
            let bottleneck = &kernel(device, name)["bottleneck"];
            assert!(bottleneck["sentence"].as_str().unwrap().contains(cause), "{bottleneck}");
            assert!(
                text.lines().nth(bottleneck["at"]["line"].as_u64().unwrap() as usize - 1).unwrap().contains(culprit)
            );
        }
        assert_eq!(value(kernel(device, "tiled"), "shared_load_transactions_per_request"), passes);
        assert_eq!(kernel(device, "padded")["bottleneck"]["resource"], "dram");
    }

    let trace: Value = serde_json::from_slice(&fs::read(trace).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let naive: Vec<&Value> = events.iter().filter(|event| event["name"] == "naive").collect();
    assert_eq!(naive.len(), 2);
    for (event, device) in naive.into_iter().zip(&devices) {
        let nanoseconds = kernel(device, "naive")["time_ns"].as_f64().unwrap();
        assert!((1e3 * event["dur"].as_f64().unwrap() / nanoseconds - 1.0).abs() < 0.01, "{event}");
    }
    assert!(
        events.iter().any(|event| event["args"]["name"].as_str().is_some_and(|name| name.starts_with("Copy engine")))
    );

    let Some(page) = in_browser(&page) else { return };
    for expected in [
        "Tesla M2050",
        "Tesla K20c",
        "Roofline",
        "Default stream",
        "Copy engine",
        "Threads in a block",
        "<tr class=\"hot",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
    assert!(
        !page.contains("NaN") && !page.contains("<script") && !page.contains("http://") && !page.contains("https://")
    );
}

#[test]
fn names_and_source_stay_text() {
    let Some(nvcc) = Nvcc13.path() else { return };
    let folder = tempfile::tempdir().unwrap();
    let [file, page] = ["<u>.cu", "page.html"].map(|name| folder.path().join(name));
    let program = "\u{feff}struct script {};\r\n\
        template <class T> __global__ void store(int *to) {\r\n\
        \tto[32 * threadIdx.x] = 1; // </code><img src=x onerror=alert(1)> größer \x1b[2J\r\n}\r\n\
        int main() { int *to; cudaMalloc(&to, 1 << 20); store<script><<<64, 1024>>>(to); return 3; }\r\n";
    // nvcc gives a file's name to a shell, so the odd one is only included.
    fs::write(&file, program).unwrap();
    let main = folder.path().join("main.cu");
    fs::write(&main, "#include \"<u>.cu\"\n").unwrap();

    let run = finish(profile(&["--lines", "--html", page.to_str().unwrap()], &main).env("NVCC", nvcc));
    assert_eq!((run.status.code(), &run.stdout[..]), (Some(3), ""), "{}", run.stderr);
    let culprit = "<u>.cu:3: to[32 * threadIdx.x] = 1; // </code><img src=x onerror=alert(1)> größer \\u{1b}[2J\n";
    assert!(run.stderr.ends_with(culprit) && !run.stderr.contains('\x1b'), "{}", run.stderr);

    let Some(page) = in_browser(&page) else { return };
    for text in ["store&lt;script&gt;", "&lt;u&gt;.cu", "&lt;/code&gt;&lt;img src=x onerror=alert(1)&gt; größer"] {
        assert!(page.contains(text), "{text}");
    }
    assert!(!page.contains("</script>") && !page.contains("</u>") && !page.contains("<img src=\""));
}

#[test]
fn mistakes_are_found_before_the_program_runs() {
    let refusal = |options: &[&str]| {
        let run = finish(profile(options, "echo").arg("ran"));
        assert!(!run.status.success() && run.stdout.is_empty());
        run.stderr
    };
    assert!(refusal(&["--metrics", "gld_eficiency"]).contains("did you mean \"gld_efficiency\"?"));
    assert!(refusal(&["--html", "/no/such/folder/page.html"]).contains("cannot write /no/such/folder/page.html"));
    assert!(finish(&mut profile(&[], "true")).expect_success().stderr.contains("ran no kernel"));
}

#[test]
fn a_report_does_not_replace_the_program_under_another_name() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.cu"), "int main() {}").unwrap();
    let run = finish(profile(&["--json", "./a.cu"], "a.cu").current_dir(&folder));
    assert!(run.stderr.contains("is the program itself"), "{}", run.stderr);
    assert_eq!(fs::read_to_string(folder.path().join("a.cu")).unwrap(), "int main() {}");
}
