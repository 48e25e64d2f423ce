//! Gives every module-level name of every unit its meaning.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use simgpu_ir::{FuncId, Module, Service};

use crate::ast::{self, Linkage, StateSpace, Unit};
use crate::data::Data;
use crate::error::{Error, Result, invalid, undeclared};

/// What a name outside the registers and the frame stands for.
#[derive(Clone, Copy, Debug)]
pub enum Global {
    Function(FuncId),
    /// An index into the module's variables, and the size of an element.
    Variable(u32, u32),
    /// An index into the module's shared variables, and the size of an element.
    Shared(u32, u32),
    /// Why it cannot be used, as what follows its name in a sentence.
    Unusable(&'static str),
}

pub type Globals<'a> = HashMap<&'a str, Global>;

/// The definition of a function, or else its first declaration.
pub struct Callee<'a> {
    pub unit: usize,
    pub syntax: &'a ast::Function<'a>,
}

impl Callee<'_> {
    /// The service that stands in for it, if the system defines it.
    pub fn service(&self) -> Option<Service> {
        service_named(self.syntax.name).filter(|_| self.syntax.body.is_none())
    }
}

pub fn service_named(name: &str) -> Option<Service> {
    match name {
        "vprintf" => Some(Service::Printf),
        "__assertfail" => Some(Service::AssertFail),
        "malloc" => Some(Service::Malloc),
        "free" => Some(Service::Free),
        _ => None,
    }
}

pub struct Program<'a> {
    pub units: &'a [Unit<'a>],
    /// For each unit.
    pub globals: Vec<Globals<'a>>,
    /// By [`FuncId`].
    pub callees: Vec<Callee<'a>>,
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Function(&'a ast::Function<'a>),
    Variable(&'a ast::Variable<'a>),
}

/// Which of two declarations of a name prevails.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strength {
    Declared,
    Weak,
    Defined,
}

impl<'a> Item<'a> {
    fn header(self) -> (&'a str, u32, Linkage) {
        match self {
            Item::Function(function) => (function.name, function.at, function.linkage),
            Item::Variable(variable) => (variable.name, variable.at, variable.linkage),
        }
    }

    fn strength(self) -> Strength {
        match (self, self.header().2) {
            (Item::Function(ast::Function { body: None, .. }), _) => Strength::Declared,
            (Item::Variable(_), Linkage::Extern) => Strength::Declared,
            (_, Linkage::Weak) => Strength::Weak,
            _ => Strength::Defined,
        }
    }
}

/// Keeps the strongest item of each name, in the order that the names first came.
#[derive(Default)]
struct Namespace<'a> {
    items: Vec<(usize, Item<'a>)>,
    /// The unit is part of the key for names that other units cannot see.
    indices: HashMap<(Option<usize>, &'a str), usize>,
}

impl<'a> Namespace<'a> {
    fn add(&mut self, unit: usize, item: Item<'a>, private: bool) -> Result<usize> {
        let (name, at, _) = item.header();
        let index = match self.indices.entry((private.then_some(unit), name)) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                self.items.push((unit, item));
                return Ok(*entry.insert(self.items.len() - 1));
            }
        };
        let held = self.items[index].1.strength();
        if held == Strength::Defined && item.strength() == Strength::Defined {
            return Err(invalid(format!("`{name}` is defined twice")).at(at));
        }
        if item.strength() > held {
            self.items[index] = (unit, item);
        }
        Ok(index)
    }
}

/// Resolves the names, and lays out the variables in a module whose functions are still empty.
pub fn link<'a>(units: &'a [Unit<'a>]) -> Result<(Program<'a>, Data), Error> {
    let mut namespace = Namespace::default();
    let mut names = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        names.push(declare(&mut namespace, index, unit).map_err(|problem| unit.source.explain(problem))?);
    }

    let target = units.iter().map(|unit| unit.target).max().unwrap_or_default();
    let mut data = Data::new(Module { target, locations: vec![Default::default()], ..Module::default() });
    let (mut callees, mut meanings) = (Vec::new(), Vec::new());
    for &(unit, item) in &namespace.items {
        meanings.push(match item {
            Item::Variable(variable) => data.place(variable).map_err(|problem| units[unit].source.explain(problem))?,
            Item::Function(syntax) => {
                callees.push(Callee { unit, syntax });
                Global::Function(FuncId(callees.len() as u32 - 1))
            }
        });
    }
    data.module.functions.resize_with(callees.len(), Default::default);

    let meaning = |(name, index): (&'a str, usize)| (name, meanings[index]);
    let globals: Vec<Globals> = names.into_iter().map(|names| names.into_iter().map(meaning).collect()).collect();
    for (&(unit, item), &meaning) in namespace.items.iter().zip(&meanings) {
        if let Item::Variable(variable) = item {
            let filled = data.initialise(meaning, variable, &|name| globals[unit].get(name).copied());
            filled.map_err(|problem| units[unit].source.explain(problem))?;
        }
    }
    Ok((Program { units, globals, callees }, data))
}

/// Adds a unit's items, and gives the index in `namespace` of each of its names.
fn declare<'a>(namespace: &mut Namespace<'a>, index: usize, unit: &'a Unit<'a>) -> Result<HashMap<&'a str, usize>> {
    let items = || unit.variables.iter().map(Item::Variable).chain(unit.functions.iter().map(Item::Function));
    // One declaration with a linkage makes the name public, though its others may have none.
    let public = items().map(Item::header).filter(|header| header.2 != Linkage::Internal);
    let public: std::collections::HashSet<&str> = public.map(|header| header.0).collect();
    let mut names = HashMap::new();
    for item in items() {
        let name = item.header().0;
        let dynamic = matches!(item, Item::Variable(v) if v.space == StateSpace::Shared && v.size() == 0);
        names.insert(name, namespace.add(index, item, dynamic || !public.contains(name))?);
    }
    for alias in &unit.aliases {
        let target = names.get(alias.target).ok_or_else(|| undeclared(alias.target).at(alias.at))?;
        names.insert(alias.name, *target);
    }
    Ok(names)
}
