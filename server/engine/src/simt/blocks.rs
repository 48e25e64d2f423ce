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
            Code::Fast(run) => {
                self.run_fast(*run);
                false
            }
            Code::General(regions) => self.run_general(regions),
        }
    }

    fn new_workspace(&self, block: Dim3) -> Workspace {
        let fault = Fault { kind: FaultKind::OutOfMemory, block, thread: [0; 3], location: None };
        Workspace::new(&self.launch).unwrap_or_else(|_| self.fail(fault))
    }

    fn run_fast(&self, run: BlocksFn) {
        let launch = &*self.launch;
        let mut workspace = self.workspace.borrow_mut();
        while let Some(mut hand) = launch.dealer.deal(self.worker, LARGEST_HAND) {
            while !hand.is_empty() {
                let block = launch.block(hand.start);
                let count = (hand.end - hand.start).min((launch.config.grid[0] - block[0]).into());
                hand.start += count;
                self.check_in(block, [0; 3], None);
                let (context, shared, local) =
                    workspace.get_or_insert_with(|| self.new_workspace(block)).enter(self, block);
                // SAFETY: the workspace was laid out for this kernel and this launch.
                unsafe { run(context, shared, local, block[0], block[0] + count as u32) };
            }
        }
        if let Some(workspace) = workspace.take() {
            self.pay_tallies(workspace.head());
            workspace.recycle(launch);
        }
    }

    /// A block that polls for long is parked, and the task turns to parked blocks and to new ones alternately.
    fn run_general(&self, regions: &[(RegionFn, Wait)]) -> bool {
        let launch = &*self.launch;
        let (mut current, mut spare) = (self.block.borrow_mut(), self.workspace.borrow_mut());
        let (mut try_new, mut fruitless) = (false, 0);
        loop {
            let mut start = || {
                launch.vacancies.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).ok()?;
                let index = launch.block(launch.dealer.deal(self.worker, 1)?.start);
                Some(Block::new(launch, spare.take().unwrap_or_else(|| self.new_workspace(index)), index))
            };
            let resume = || if launch.kernel.interface.polls { launch.parked().pop_front() } else { None };
            *current = if try_new { start().or_else(resume) } else { resume().or_else(start) };
            let Some(block) = current.as_mut() else { break };

            let was_parked = block.has_run();
            let ended = block.run(self, regions);
            let block = current.take().expect("it was just run");
            if ended {
                launch.vacancies.fetch_add(1, Relaxed);
                spare.replace(block.into_workspace()).into_iter().for_each(|extra| extra.recycle(launch));
                (try_new, fruitless) = (false, 0);
                continue;
            }
            let mut parked = launch.parked();
            parked.push_back(block);
            (try_new, fruitless) = (was_parked, if was_parked { fruitless + 1 } else { 0 });
            if fruitless > parked.len() {
                break;
            }
        }
        spare.take().into_iter().for_each(|workspace| workspace.recycle(launch));
        fruitless > 0
    }
}
