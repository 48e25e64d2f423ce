//! What a task does: it takes blocks, and runs them.

use std::sync::atomic::Ordering::Relaxed;

use simgpu_abi::{BlocksFn, Dim3, Fault, FaultKind, RegionFn, Wait};

use super::kernel::Code;
use super::runner::Runner;
use super::warps::Block;
use super::workspace::Workspace;

/// The most blocks that a worker takes at once, which no other can then help with.
const LARGEST_HAND: u64 = 1024;

impl Runner {
    /// Returns whether it stopped because all the blocks that it could run are polling.
    pub fn run_blocks(&self) -> bool {
        match &self.launch.kernel.code {
            Code::General(regions) if self.launch.kernel.interface.polls => return self.run_polling(regions),
            Code::General(regions) => self.run_general(regions),
            Code::Fast(run) => self.run_fast(*run),
        }
        false
    }

    fn new_workspace(&self, block: Dim3) -> Workspace {
        let fault = Fault { kind: FaultKind::OutOfMemory, block, thread: [0; 3], location: None };
        Workspace::new(&self.launch).unwrap_or_else(|_| self.fail(fault))
    }

    fn run_fast(&self, run: BlocksFn) {
        let launch = &*self.launch;
        let mut workspace = self.workspace.borrow_mut();
        // Watchers are told where each block begins and ends.
        let most = if launch.kernel.probes().all.is_empty() { LARGEST_HAND } else { 1 };
        while let Some(mut hand) = launch.dealer.deal(self.worker, LARGEST_HAND) {
            while !hand.is_empty() {
                let block = launch.block(hand.start);
                let count = (hand.end - hand.start).min((launch.config.grid[0] - block[0]).into()).min(most);
                hand.start += count;
                self.check_in(block, [0; 3], None);
                let workspace = workspace.get_or_insert_with(|| self.new_workspace(block));
                let (context, shared, local) = workspace.enter(self, block).arguments();
                workspace.begin_block(block);
                // SAFETY: the workspace was laid out for this kernel and this launch.
                unsafe { run(context, shared, local, block[0], block[0] + count as u32) };
                workspace.end_block();
            }
        }
        if let Some(workspace) = workspace.take() {
            self.pay_tallies(workspace.head());
            workspace.recycle(launch);
        }
    }

    /// Starts the block numbered `number`, in `spare` if there is one.
    fn start_block(&self, spare: Option<Box<Block>>, number: u64) -> Box<Block> {
        let index = self.launch.block(number);
        let mut block = spare.unwrap_or_else(|| Block::new(&self.launch, self.new_workspace(index)));
        block.start(&self.launch, index);
        block
    }

    fn run_general(&self, regions: &[(RegionFn, Wait)]) {
        let [current, _] = &mut *self.blocks.borrow_mut();
        for number in std::iter::from_fn(|| self.launch.dealer.deal(self.worker, LARGEST_HAND)).flatten() {
            let block = self.start_block(current.take(), number);
            let ended = current.insert(block).run(self, regions);
            debug_assert!(ended, "only polling makes a block give way");
        }
        current.take().into_iter().for_each(|block| block.into_workspace().recycle(&self.launch));
    }

    /// A block that polls for long is parked, and the task turns to parked blocks and to new ones alternately.
    fn run_polling(&self, regions: &[(RegionFn, Wait)]) -> bool {
        let launch = &*self.launch;
        let [current, spare] = &mut *self.blocks.borrow_mut();
        let (mut try_new, mut fruitless) = (false, 0);
        loop {
            let mut start = || {
                // A block that has ended keeps its place on the card for the next.
                if spare.is_none() {
                    launch.vacancies.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).ok()?;
                }
                let number = launch.dealer.deal(self.worker, 1)?.start;
                Some(self.start_block(spare.take(), number))
            };
            let resume = || launch.parked().pop_front();
            *current = if try_new { start().or_else(resume) } else { resume().or_else(start) };
            let Some(block) = current.as_mut() else { break };

            let was_parked = block.has_run();
            if block.run(self, regions) {
                self.vacate(std::mem::replace(spare, current.take()));
                (try_new, fruitless) = (false, 0);
                continue;
            }
            let mut parked = launch.parked();
            parked.extend(current.take());
            (try_new, fruitless) = (was_parked, if was_parked { fruitless + 1 } else { 0 });
            if fruitless > parked.len() {
                break;
            }
        }
        self.vacate(spare.take());
        fruitless > 0
    }

    fn vacate(&self, ended: Option<Box<Block>>) {
        if let Some(block) = ended {
            self.launch.vacancies.fetch_add(1, Relaxed);
            block.into_workspace().recycle(&self.launch);
        }
    }
}
