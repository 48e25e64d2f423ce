//! The tests that the docs give as evidence exist.

use std::fs;
use std::path::Path;

fn sources(folder: &Path) -> String {
    let read = |path: &Path| match path.extension() {
        _ if path.is_dir() => sources(path),
        Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap().replace("    ", ""),
        _ => String::new(),
    };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn every_promise_and_limit_names_a_test_that_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = ["security", "limits"].map(|page| fs::read_to_string(root.join(format!("docs/{page}.md"))).unwrap());
    let blocks = pages.iter().flat_map(|page| page.split("\n\n"));
    let tables = blocks.filter(|block| block.lines().next().is_some_and(|head| head.ends_with("| Test |")));
    let rows: Vec<_> = tables.flat_map(|table| table.lines().skip(2)).collect();
    assert!(rows.len() > 80);
    for row in rows {
        let cell = row.rsplit('|').nth(1).unwrap();
        let quoted: Vec<_> = cell.split('`').skip(1).step_by(2).collect();
        let tests: Vec<_> = match quoted[..] {
            [name, folder] if cell.contains("`, in `") => vec![(folder, name)],
            _ => quoted.iter().map(|test| test.split_once(' ').unwrap()).collect(),
        };
        assert!(!tests.is_empty(), "{row}");
        for (suite, name) in tests {
            let source = sources(&match suite {
                "cuda" => root.join("tests/cuda/suite"),
                "remote" => root.join("tests/cuda/remote"),
                "limits" => root.join("tests/fuzz/tests"),
                folder if folder.contains('/') => root.join(folder),
                _ => root.join("tests/server/tests").join(suite),
            });
            // The last is a row of `with_each_nvcc!`.
            let forms = [format!("test]\nfn {name}"), format!("test]\nasync fn {name}"), format!("\n{name}: \"")];
            assert!(forms.iter().any(|form| source.contains(form)), "{suite} has no test {name}");
        }
    }
}
