//! The names of kernels and variables, which C++ mangles.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

use crate::{CudaCode, Error};

/// How many names an error lists.
const SHOWN: usize = 8;
/// A name may refer to its own parts, and so double in length with every few bytes. A longer one stays mangled.
const MAX_READABLE_BYTES: usize = 64 << 10;

/// A name as its author wrote it, such as `blas::scale<float>`.
pub fn readable(name: &str) -> String {
    demangle(name, DemangleOptions::new().no_params()).unwrap_or_else(|| name.to_owned())
}

/// A mangled kernel's name with its parameters' types, such as `scale(float*, int)`.
pub fn signature(name: &str) -> Option<String> {
    demangle(name, DemangleOptions::new())
}

fn demangle(name: &str, options: DemangleOptions) -> Option<String> {
    // A plain name such as `f` is also the mangling of a type.
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok())??;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &options.no_return_type()).ok().map(|()| text.0)
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.0 += more;
        if self.0.len() > MAX_READABLE_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The index of the one of a module's `names` that `wanted` means. `kind` says what they are names of.
///
/// That is the name itself, its [`signature`] or its [`readable`] form, or else that without its template arguments,
/// or else without its namespaces too. Spaces do not count.
pub fn find(kind: &str, wanted: &str, names: &[&str]) -> Result<usize, Error> {
    if let Some(index) = names.iter().position(|&name| name == wanted) {
        return Ok(index);
    }
    let tight = |text: &str| text.replace(' ', "");
    let spellings = |name: &&str| {
        let full = tight(&readable(name));
        let template = full.split('<').next().unwrap_or_default().to_owned();
        let last = template.rsplit("::").next().unwrap_or_default().to_owned();
        [tight(&signature(name).unwrap_or_default()), full, template, last]
    };
    let (spellings, key): (Vec<_>, _) = (names.iter().map(spellings).collect(), tight(wanted));
    let spelled = |form: usize| (0..names.len()).filter(|&index| spellings[index][form] == key).collect::<Vec<_>>();
    let found = (0..4).map(spelled).find(|found| !found.is_empty() && !key.is_empty());

    let list = |indices: &[usize]| {
        let shown = indices.iter().take(SHOWN).map(|&index| signature(names[index]).unwrap_or(names[index].to_owned()));
        format!("{:?}{}", shown.collect::<Vec<_>>(), if indices.len() > SHOWN { " and more" } else { "" })
    };
    Err(CudaCode::SymbolNotFound.error(match found.as_deref() {
        Some(&[index]) => return Ok(index),
        Some(several) => format!("the module has more than one {kind} {wanted:?}; name one of {}", list(several)),
        None => format!("the module has no {kind} {wanted:?}; it has {}", list(&Vec::from_iter(0..names.len()))),
    }))
}

#[test]
fn the_fullest_spelling_wins_and_doubt_is_an_error() {
    let names = ["f", "_ZN1n1fEi", "_Z1gi", "_Z1gf", "_Z1tIfLi3EEvPT_", "_ZN1n1hEv"];
    for (wanted, index) in [("f", 0), ("n::f", 1), ("_Z1gi", 2), ("g(float)", 3), ("t<float,3>", 4), ("t", 4), ("h", 5)]
    {
        assert_eq!(find("kernel", wanted, &names), Ok(index), "{wanted}");
    }
    assert!(find("kernel", "g", &names).unwrap_err().message.ends_with(r#"one of ["g(int)", "g(float)"]"#));
    for wanted in ["", "n", "t<int, 3>"] {
        assert!(find("kernel", wanted, &names).unwrap_err().message.contains("has no kernel"), "{wanted}");
    }
}

#[test]
fn a_name_that_would_be_huge_stays_mangled() {
    // Each parameter is a template of the one before, twice.
    let name = |count: u32| {
        let digit = |number| char::from_digit(number, 36).unwrap().to_ascii_uppercase();
        (0..count).fold("_Z1f1aIiE".to_owned(), |name, i| format!("{name}S_IS{0}_S{0}_E", digit(i)))
    };
    assert_eq!(signature(&name(1)).unwrap(), "f(a<int>, a<a<int>, a<int> >)");
    assert!(signature(&name(10)).is_some() && signature(&name(14)).is_none() && signature(&name(35)).is_none());
}
