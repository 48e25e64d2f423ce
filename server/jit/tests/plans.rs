//! The choices that make kernels fast. No result depends on them, so the kernel tests cannot see them go wrong.

use simgpu_abi::{Dim3, Tuning};
use simgpu_ir::opt::{Form, Plan, Region, plan};
use simgpu_ir::{Internal, Op, Terminator};

/// Plans a kernel with `body`, in which `%data` is a pointer, `%n` a number and `%x` the thread's index in x.
fn planned(block: Dim3, body: &str) -> Plan {
    let ptx = format!(
        ".version 8.0\n.target sm_75\n.address_size 64
        .const .align 4 .u32 table[8];
        .entry k(.param .u64 data, .param .u32 n) {{
            .reg .pred %p; .reg .b32 %x, %n, %i, %j, %v; .reg .b64 %data, %at;
            ld.param.u64 %data, [data]; ld.param.u32 %n, [n]; mov.u32 %x, %tid.x;
            {body}
        }}"
    );
    let module = simgpu_ptx::load(&[ptx.as_bytes()]).unwrap();
    plan(&module, &module.kernels[0], block, Tuning::default()).unwrap()
}

fn proved(plan: &Plan) -> usize {
    let insts = plan.regions.iter().chain(&plan.by_lane).flat_map(|region| region.function.insts());
    insts.filter(|inst| inst.op == Op::Internal(Internal::Proved)).count()
}

fn scattered(plan: &Plan) -> usize {
    plan.regions.iter().map(Region::scattered).sum()
}

const STORE_AT_I: &str = "mad.wide.s32 %at, %i, 4, %data; st.global.u32 [%at], %x;";

#[test]
fn a_matrix_is_accessed_in_rows_whatever_the_blocks_width() {
    for block in [[32, 8, 1], [16, 16, 1], [20, 20, 1], [8, 8, 4]] {
        let plan = planned(block, &format!("mov.u32 %j, %tid.y; mad.lo.s32 %i, %j, %n, %x; {STORE_AT_I}"));
        assert_eq!(scattered(&plan), 0, "{block:?}");
    }
}

#[test]
fn rows_are_not_padded_where_a_vote_could_tell() {
    let plan = planned([20, 20, 1], &format!("activemask.b32 %i; {STORE_AT_I}"));
    assert_eq!(plan.layout.padded_width, 20);
}

#[test]
fn a_kernels_own_rows_are_found() {
    let plan = planned(
        [256, 1, 1],
        &format!("and.b32 %i, %x, 15; shr.u32 %j, %x, 4; mad.lo.s32 %i, %j, %n, %i; {STORE_AT_I}"),
    );
    assert_eq!((plan.row_lanes, scattered(&plan)), (16, 0));
}

#[test]
fn barriers_keep_the_fast_form_unless_threads_may_be_at_different_ones() {
    let form = |body| planned([128, 1, 1], body).form;
    assert_eq!(
        form("L: bar.sync 0; sub.u32 %n, %n, 1; setp.ne.u32 %p, %n, 0; @%p bra L;"),
        Form::Fast { thins: false }
    );
    assert_eq!(form("setp.ge.u32 %p, %x, %n; @%p exit; bar.sync 0;"), Form::Fast { thins: true });
    assert_eq!(form("setp.ge.u32 %p, %x, %n; @%p bra L; bar.sync 0; exit; L: bar.sync 0;"), Form::General);
}

#[test]
fn a_loop_polls_only_if_memory_decides_when_it_ends() {
    let polls = |on| {
        let body =
            format!("L: atom.global.add.u32 %v, [%data], 1; add.u32 %i, %i, 1; setp.lt.u32 %p, {on}, %n; @%p bra L;");
        planned([32, 1, 1], &body).polls
    };
    assert_eq!((polls("%v"), polls("%i")), (true, false));
}

#[test]
fn lanes_run_alone_through_their_own_memory_but_together_through_a_grid_stride_loop() {
    let alone = |step| {
        let body = format!(
            "mul.lo.u32 %i, %x, %n; L: {STORE_AT_I} add.u32 %i, %i, {step}; setp.lt.u32 %p, %i, 9999; @%p bra L;"
        );
        !planned([128, 1, 1], &body).by_lane.is_empty()
    };
    assert_eq!((alone("1"), alone("%n"), alone("128")), (true, false, false));
}

#[test]
fn a_clamped_index_is_in_rows_and_unchecked_in_the_interior() {
    let index = "mov.u32 %i, %ctaid.x; mad.lo.s32 %i, %i, 128, %x; min.s32 %i, %i, %n;";
    let plan = planned([128, 1, 1], &format!("{index} {STORE_AT_I}"));
    // The usual version still scatters.
    assert_eq!((proved(&plan), scattered(&plan)), (1, 1));
}

#[test]
fn a_branch_round_an_edge_is_left_out_of_the_interior() {
    let branches = |skip| {
        let index = "mov.u32 %i, %ctaid.x; mad.lo.s32 %i, %i, 128, %x;";
        let plan =
            planned([128, 1, 1], &format!("{index} setp.{skip}.s32 %p, %i, %n; @%p bra DONE; {STORE_AT_I} DONE:"));
        let ends = plan.regions.iter().flat_map(|region| &region.function.blocks).map(|block| &block.end);
        ends.filter(|end| matches!(end, Terminator::Branch(..))).count()
    };
    // Few blocks are past the end, so work that only those do keeps its branch.
    assert_eq!(branches("ge") + 1, branches("lt"));
}

#[test]
fn a_swap_polls_only_if_it_waits_for_a_value() {
    let polls = |expected| {
        let swap = format!("mov.b32 %j, {expected}; atom.global.cas.b32 %v, [%data], %j, %x;");
        planned([32, 1, 1], &format!("L: {swap} setp.ne.u32 %p, %v, %j; @%p bra L;")).polls
    };
    assert_eq!((polls("0"), polls("%v")), (true, false));
}

#[test]
fn a_structures_fields_are_one_access() {
    let loads = "mad.wide.u32 %at, %x, 12, %data; ld.global.u32 %i, [%at+8]; ld.global.u32 %j, [%at];";
    let plan = planned([32, 1, 1], loads);
    assert_eq!(plan.records.iter().map(|record| record.fields).collect::<Vec<_>>(), [0b101]);
}

#[test]
fn lanes_take_turns_round_a_loop_without_branches_and_stragglers_finish_it_alone() {
    let body =
        format!("mul.lo.u32 %i, %x, %n; L: {STORE_AT_I} add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 9999; @%p bra L;");
    let blocks: Vec<_> = planned([128, 1, 1], &body).by_lane.iter().map(|body| body.function.blocks.len()).collect();
    assert_eq!(blocks, [3, 1]);
}

#[test]
fn lanes_work_their_stacks_alone_unless_they_keep_in_step() {
    let alone = |first| {
        let push = "and.b32 %j, %i, 60; mov.u32 %v, own; add.u32 %j, %j, %v; st.local.u32 [%j], %x;";
        let trips =
            format!("mul.lo.u32 %i, {first}, %n; L: {push} shr.u32 %i, %i, 1; setp.ne.u32 %p, %i, 0; @%p bra L;");
        !planned([128, 1, 1], &format!(".local .align 4 .b8 own[64]; {trips}")).by_lane.is_empty()
    };
    assert_eq!((alone("%x"), alone("%n")), (true, false));
}

#[test]
fn only_the_way_for_huge_floats_is_cold() {
    let cold = |limit| {
        let test = format!("mul.lo.u32 %i, %x, %n; abs.f32 %v, %i; setp.ltu.f32 %p, %v, {limit}; @%p bra L;");
        let plan = planned([32, 1, 1], &format!("{test} st.global.u32 [%data], %x; L:"));
        plan.regions[0].cold.contains(&true)
    };
    assert_eq!((cold("105615.0"), cold("10.0")), (true, false));
}

#[test]
fn a_few_entries_of_a_constant_table_are_selected_and_more_are_gathered() {
    let gathers = |mask| {
        let index = format!("mul.lo.u32 %i, %x, %n; and.b32 %i, %i, {mask}; mov.u64 %at, table;");
        scattered(&planned([32, 1, 1], &format!("{index} mad.wide.u32 %at, %i, 4, %at; ld.const.u32 %v, [%at];")))
    };
    assert_eq!([4, 3, 7, 8].map(|mask| gathers(mask) > 0), [false, false, true, true]);
}
