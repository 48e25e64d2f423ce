//! Turns an object file into one flat image that runs at any address.

use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionKind};
use rustc_hash::FxHashMap;

use crate::Error;

pub struct Image {
    pub code: Vec<u8>,
    pub functions: FxHashMap<String, u32>,
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Error::Internal(format!("unreadable object file: {error}"))
    }
}

pub fn link(bytes: &[u8]) -> Result<Image, Error> {
    let file = object::File::parse(bytes)?;
    let mut code = Vec::new();
    let mut starts = FxHashMap::default();
    let loaded =
        || file.sections().filter(|section| matches!(section.kind(), SectionKind::Text | SectionKind::ReadOnlyData));
    for section in loaded() {
        code.resize(code.len().next_multiple_of(section.align().max(1) as usize), 0);
        starts.insert(section.index(), code.len() as i64);
        code.extend(section.data()?);
    }
    let address = |symbol: &object::Symbol| Some(starts.get(&symbol.section_index()?)? + symbol.address() as i64);

    for section in loaded() {
        for (offset, relocation) in section.relocations() {
            let (RelocationTarget::Symbol(symbol), RelocationKind::Relative | RelocationKind::PltRelative, 32) =
                (relocation.target(), relocation.kind(), relocation.size())
            else {
                return Err(Error::Internal(format!("unexpected relocation {relocation:?}")));
            };
            let symbol = file.symbol_by_index(symbol)?;
            let Some(target) = address(&symbol) else {
                return Err(Error::Internal(format!("the code needs {} from outside", symbol.name()?)));
            };
            let place = starts[&section.index()] + offset as i64;
            let distance = (target + relocation.addend() - place) as i32;
            code[place as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        }
    }
    let exported = file.symbols().filter(|symbol| symbol.is_global());
    let functions =
        exported.filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), address(&symbol)? as u32))).collect();
    Ok(Image { code, functions })
}
