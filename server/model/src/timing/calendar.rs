//! When an engine is busy. Work that is booked later may use a gap before work that was booked earlier.

use std::collections::VecDeque;

/// Beyond this many changes of load, the earliest gaps are given up.
const MAX_STEPS: usize = 4096;
/// Shares that should add up to one may come to a little more.
const FULL: f64 = 1.0 + 1e-9;

/// The load from `time` until the next step.
#[derive(Clone, Copy, Default)]
struct Step {
    time: f64,
    share: f64,
    count: u32,
}

pub struct Calendar {
    /// The last has no load.
    steps: VecDeque<Step>,
    /// How many things it can do at once.
    width: u32,
}

impl Calendar {
    pub fn new(width: u32) -> Calendar {
        Calendar { steps: [Step::default()].into(), width }
    }

    /// Books `share` of the engine at the first time from `ready` that it has room for `length`, and returns that.
    pub fn book(&mut self, ready: f64, length: f64, share: f64) -> f64 {
        let mut start = ready.max(self.steps[0].time);
        for at in self.step_at(start)..self.steps.len() - 1 {
            let step = self.steps[at];
            if step.time >= start + length {
                break;
            }
            if step.count >= self.width || step.share + share > FULL {
                start = self.steps[at + 1].time;
            }
        }
        let (first, end) = (self.split(start), self.split(start + length));
        for step in self.steps.range_mut(first..end) {
            (step.share, step.count) = (step.share + share, step.count + 1);
        }
        self.steps.drain(..self.steps.len().saturating_sub(MAX_STEPS));
        start
    }

    fn step_at(&self, time: f64) -> usize {
        self.steps.partition_point(|step| step.time <= time) - 1
    }

    /// Makes a step start at `time`.
    fn split(&mut self, time: f64) -> usize {
        let at = self.step_at(time);
        if self.steps[at].time == time {
            return at;
        }
        self.steps.insert(at + 1, Step { time, ..self.steps[at] });
        at + 1
    }
}

#[test]
fn work_shares_an_engine_and_fills_the_gaps_that_it_fits() {
    let mut calendar = Calendar::new(2);
    let work = [(10, 10, 1.0), (0, 11, 0.1), (0, 10, 0.5), (0, 4, 0.6), (0, 4, 0.1), (0, 4, 0.1), (2, 4, 0.1)];
    let starts = work.map(|(ready, length, share)| calendar.book(ready.into(), length.into(), share));
    assert_eq!(starts, [10.0, 20.0, 0.0, 20.0, 0.0, 4.0, 24.0]);
}
