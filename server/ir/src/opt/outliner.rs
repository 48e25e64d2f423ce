//! Moves loops out of a region, into functions that one lane runs at a time.

use rustc_hash::FxHashMap;

use super::by_lane::Trips;
use super::cfg::Cfg;
use super::dead::remove_dead;
use super::live::Liveness;
use super::{Record, Region, alone, records, straight};
use crate::{Block, BlockId, Compare, Edge, Function, Inst, Internal, Op, Pure, Sign, Terminator, Type, Value, Values};

/// With no more lanes than this left in a loop, each is quicker to finish it alone.
const STRAGGLERS: u32 = 4;

/// `f` starts as a copy of `region`'s function.
pub struct Outliner<'a> {
    pub region: &'a Region,
    pub f: &'a mut Function,
    pub bodies: &'a mut Vec<Function>,
    pub records: &'a mut Vec<Record>,
}

impl Outliner<'_> {
    /// Has each lane go by itself from the end of `from`, through `blocks`, to `to`.
    pub fn whole(&mut self, from: BlockId, blocks: &[BlockId], to: BlockId) {
        let (body, results) = (extract(self.f, from, blocks, to), self.like_params(to));
        self.call(from, body, &results);
        self.f[from].end = Terminator::Jump(Edge { to, args: results });
    }

    /// Has lanes take turns at the trips round a loop of one block, until only stragglers are left.
    pub fn in_turns(&mut self, id: BlockId, trips: &Trips) {
        let Some(exit) = self.f[id].end.edges().iter().map(|edge| edge.to).find(|&to| to != id) else { return };
        let [header, alone] = [(); 2].map(|()| {
            let (block, params) = (self.f.new_block(), self.like_params(id));
            let end = Terminator::Jump(Edge { to: id, args: params.clone() });
            self.f[block] = Block { params, insts: Vec::new(), end, end_loc: self.f[id].end_loc };
            block
        });
        self.whole(alone, &[id], exit);

        let (region, f) = (self.region, &mut *self.f);
        let step =
            |address| trips.step(address, &|block| block == id, 0).filter(|_| region.function.ty(address) == Type::B64);
        let (body, results) = straight::extract(region, f, id, |address| matches!(step(address), Some(1..=64)));
        self.call(id, body, &results);

        let f = &mut *self.f;
        let edges = f.blocks.iter_mut().flat_map(|block| block.end.edges_mut());
        edges.filter(|edge| edge.to == id).for_each(|edge| edge.to = header);
        let mut b = f.append(header);
        let here = b.constant(Type::B1, 1);
        let lanes = b.value(Op::Ballot, Type::B32, &[here]);
        let count = b.value(Op::Pure(Pure::CountOnes), Type::B32, &[lanes]);
        let few = b.with(Pure::Compare(Compare::Le(Sign::Unsigned)), count, STRAGGLERS);
        f[header].end = Terminator::Branch(few, [alone, id].map(|to| Edge { to, args: f[header].params.clone() }));
    }

    fn like_params(&mut self, id: BlockId) -> Values {
        self.f[id].params.clone().into_iter().map(|param| self.f.new_value(self.f.ty(param))).collect()
    }

    /// Has block `from` end by running `body` for each lane. The body restores what it needs from slots, in order.
    fn call(&mut self, from: BlockId, mut body: Function, results: &[Value]) {
        let Outliner { region, f, bodies, records } = self;
        remove_dead(&mut body);
        let (constants, mut args, mut prologue) = (f.constants(), Values::new(), Vec::new());
        for value in Liveness::new(&body, &Cfg::new(&body)).live_in.swap_remove(0) {
            let op = constants[value.index()].map_or(Op::Internal(Internal::Restore(args.len() as u32)), Op::Const);
            args.extend(constants[value.index()].is_none().then_some(value));
            prologue.push(Inst::new(op, &[], &[value], f[from].end_loc));
        }
        body[Function::ENTRY].insts.splice(..0, prologue);

        records::join(&mut body, &[], records);
        let is_shared = |arg: &Value| region.shapes.get(arg.index()).is_some_and(|shape| shape.is_uniform());
        let shared: Vec<bool> = args.iter().map(is_shared).collect();
        for (op, arg) in alone::speed_up(&mut body, &shared, records) {
            args.push(f.append(from).value(op, Type::B64, &[args[arg]]));
        }
        f.append(from).emit(Op::Internal(Internal::ByLane(bodies.len() as u32)), &args, results);
        bodies.push(body);
    }
}

/// Copies `from`'s terminator and `blocks`, which all lead to `to`, into a function. It saves the parameters of `to` in
/// slots of their numbers.
fn extract(f: &Function, from: BlockId, blocks: &[BlockId], to: BlockId) -> Function {
    let mut body = Function { types: f.types.clone(), ..Function::default() };
    let copies: FxHashMap<BlockId, BlockId> =
        [from].iter().chain(blocks).chain([&to]).map(|&id| (id, body.new_block())).collect();
    (body[Function::ENTRY].end, body[Function::ENTRY].end_loc) = (f[from].end.clone(), f[from].end_loc);
    blocks.iter().for_each(|&id| body[copies[&id]] = f[id].clone());
    body.blocks.iter_mut().flat_map(|block| block.end.edges_mut()).for_each(|edge| edge.to = copies[&edge.to]);
    body[copies[&to]].params = f[to].params.clone();
    (0..).zip(&f[to].params).for_each(|(slot, &param)| body.append(copies[&to]).save(slot, param));
    body
}
