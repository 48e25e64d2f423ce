//! The tests that the docs give as evidence exist.

use std::fs;
use std::path::Path;

fn sources(folder: &Path) -> String {
    let read = |path: &Path| match path.extension() {
        _ if path.is_dir() => sources(path),
        Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn every_test_that_the_security_page_names_is_in_its_suite() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let page = fs::read_to_string(root.join("docs/security.md")).unwrap();
    let tables = page.split("\n\n").filter(|block| block.lines().next().is_some_and(|head| head.ends_with("| Test |")));
    let rows: Vec<_> = tables.flat_map(|table| table.lines().skip(2)).collect();
    assert!(rows.len() > 30);
    for row in rows {
        let tests: Vec<_> = row.rsplit('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect();
        assert!(!tests.is_empty(), "{row}");
        for (suite, name) in tests.into_iter().map(|test| test.split_once(' ').unwrap()) {
            let source = sources(&match suite {
                "cuda" => root.join("tests/cuda/suite"),
                "remote" => root.join("tests/cuda/remote"),
                _ => root.join("tests/server/tests").join(suite),
            });
            // The second is a row of `with_each_nvcc!`.
            let forms = [format!("#[test]\nfn {name}"), format!("\n    {name}: \"")];
            assert!(forms.iter().any(|form| source.contains(form)), "{suite} has no test {name}");
        }
    }
}
