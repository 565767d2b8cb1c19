//! Follows the secret down the ways that no input took, by inverting one decision in a copy of the
//! machine. Only decisions that an input makes are inverted, never those that the manifest's
//! arguments and settings make.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::follower::{Fork, Run};
use super::{Explorer, LONGEST_DETOUR, Limits};
use crate::fault::Fault;

/// In instructions, for all forced runs.
const BUDGET: u64 = 16_000_000;
/// The least and most that a forced run may spend in a row on code that has run before.
const PATIENCE: (u64, u64) = (2000, 200_000);
/// How many decisions one run may have inverted.
const DEEPEST: u32 = 6;

#[derive(Clone, Copy)]
struct Allowance {
    patience: u64,
    depth: u32,
}

impl<'a> Explorer<'a> {
    pub(super) fn force(&mut self) -> Result<(), Fault> {
        let mut forks: Vec<_> = self
            .log
            .decisions
            .iter()
            .filter_map(|(&site, decision)| {
                Some((decision.moment.clone()?, site, decision.untaken()?))
            })
            .collect();
        forks.sort_by_key(|(moment, site, _)| (moment.clock, *site));
        let patience = (BUDGET / 2 / forks.len().max(1) as u64).clamp(PATIENCE.0, PATIENCE.1);
        let (mut places, mut groups) = (BTreeMap::new(), Vec::new());
        for (moment, site, way) in forks {
            let place = *places.entry(Rc::as_ptr(&moment.input)).or_insert_with(|| {
                groups.push((moment.input.clone(), Vec::new()));
                groups.len() - 1
            });
            groups[place].1.push((moment.clock, site, way));
        }
        // Getting back to the decisions is allowed for apart.
        let end = self.spent + BUDGET + 2 * self.longest;
        for (input, forks) in groups {
            let run = self.begin(&input)?;
            self.fork(run, None, &forks, Allowance { patience, depth: DEEPEST }, end)?;
        }
        Ok(())
    }

    /// Takes `run` on to each of `forks`, which MUST ascend, and follows the other way from there.
    fn fork(
        &mut self,
        mut run: Run<'a>,
        mut inverted: Option<u32>,
        forks: &[Fork],
        allowance: Allowance,
        end: u64,
    ) -> Result<(), Fault> {
        let repeat = Limits { is_given: run.forced.is_none(), ..Limits::NONE };
        run.is_given = repeat.is_given;
        for (index, &(clock, site, way)) in forks.iter().enumerate() {
            if self.log.decisions[&site].forced[usize::from(way)] {
                continue;
            }
            if self.spent + clock.saturating_sub(run.clock) > end {
                self.log.counts.skipped += 1;
                continue;
            }
            while run.clock < clock && self.advance(&mut run, inverted.take(), repeat)? {}
            if run.clock == clock && inverted.is_none() {
                let paused = self.walker.clone();
                // What lies behind one decision must leave time for the others.
                let share = end.saturating_sub(self.spent) / (1 + forks.len() - index) as u64;
                self.invert(&run, site.0, allowance, self.spent + share)?;
                self.walker = paused;
            }
        }
        Ok(())
    }

    fn invert(
        &mut self,
        from: &Run<'a>,
        address: u32,
        allowance: Allowance,
        end: u64,
    ) -> Result<(), Fault> {
        let mut start = from.clone();
        (start.forced, start.is_given, start.overrun) = (Some(address), false, None);
        start.number = self.log.next_run();
        let (walker, mut run, mut inverted) = (self.walker.clone(), start.clone(), Some(address));
        self.spent += self.walker.touched() as u64 / 16;
        let limits = Limits {
            end: run.clock + LONGEST_DETOUR,
            patience: (run.clock, allowance.patience),
            is_given: false,
        };
        while self.advance(&mut run, inverted.take(), limits)? {}
        self.log.finish(&run);
        self.log.counts.forced += 1;
        let forks = std::mem::take(&mut run.notes.forks);
        if allowance.depth == 1 || forks.is_empty() {
            return Ok(());
        }
        self.walker = walker;
        let patience = (allowance.patience / forks.len() as u64).max(PATIENCE.0);
        self.fork(
            start,
            Some(address),
            &forks,
            Allowance { patience, depth: allowance.depth - 1 },
            end,
        )
    }
}
