//! The line that a `.loc` stands for. `atomicAdd`, a shuffle and the like are inlined from the toolkit's headers, and
//! belong to the line that called them.

use std::collections::HashMap;

use crate::ast::Place;

/// What follows `include/` in the paths of those headers.
const INTRINSICS: [&str; 14] = [
    "sm_",
    "crt/",
    "cuda/",
    "cccl/cuda/",
    "cooperative_groups",
    "cuda_fp16.",
    "cuda_bf16.",
    "device_atomic_functions.",
    "device_double_functions.",
    "surface_indirect_functions.",
    "texture_fetch_functions.",
    "texture_indirect_functions.",
    "vector_functions.",
    "__clang_cuda_",
];

type Line<'a> = Option<(&'a str, u32)>;

/// What each place stood for when it was last named.
#[derive(Default)]
pub struct Lines<'a>(HashMap<Place, Line<'a>>);

impl<'a> Lines<'a> {
    pub fn resolve(&mut self, place: Place, caller: Option<Place>, path: impl Fn(u64) -> Option<&'a str>) -> Line<'a> {
        let line = |(file, line, _): Place| path(file).map(|path| (path, line as u32));
        let is_intrinsic = |(path, _): (&str, u32)| {
            path.rsplit_once("include/").is_some_and(|(_, name)| INTRINSICS.iter().any(|start| name.starts_with(start)))
        };
        let caller = caller.filter(|caller| caller.1 != 0 && line(place).is_some_and(is_intrinsic));
        let resolved = caller.map_or(line(place), |caller| self.0.get(&caller).copied().unwrap_or(line(caller)));
        self.0.insert(place, resolved);
        resolved
    }
}
