//! The line that a `.loc` stands for. `atomicAdd`, a shuffle and the like are inlined from the toolkit's headers, and
//! belong to the line that called them.

use std::collections::HashMap;

use simgpu_abi::is_intrinsic_header;

use crate::ast::Place;

type Line<'a> = Option<(&'a str, u32)>;

/// What each place stood for when it was last named.
#[derive(Default)]
pub struct Lines<'a>(HashMap<Place, Line<'a>>);

impl<'a> Lines<'a> {
    pub fn resolve(&mut self, place: Place, caller: Option<Place>, path: impl Fn(u64) -> Option<&'a str>) -> Line<'a> {
        let line = |(file, line, _): Place| path(file).map(|path| (path, line as u32));
        let caller =
            caller.filter(|caller| caller.1 != 0 && line(place).is_some_and(|(path, _)| is_intrinsic_header(path)));
        let resolved = caller.map_or(line(place), |caller| self.0.get(&caller).copied().unwrap_or(line(caller)));
        self.0.insert(place, resolved);
        resolved
    }
}
