//! Looks for two inputs that differ only in the secret, and on which an instruction differs.

use std::rc::Rc;

use super::follower::Run;
use super::{Explorer, Input};
use crate::fault::Fault;
use crate::taint::derive;

/// In instructions; besides, a check may always make this many twins.
const BUDGET: u64 = 2_000_000;
const FEWEST_TWINS: u64 = 2;
const MOST_TWINS_OF_A_RUN: u64 = 12;
const CHANGES_KEPT: usize = 32;

/// What an instruction did, and how many times in a row.
#[derive(Default)]
pub struct Behaviour(Vec<(u32, u64)>);

impl Behaviour {
    pub fn add(&mut self, did: u32) {
        let is_full = self.0.len() == CHANGES_KEPT;
        match self.0.last_mut() {
            _ if is_full => {}
            Some((last, count)) if *last == did => *count += 1,
            _ => self.0.push((did, 1)),
        }
    }

    /// On the first visit at which they differ, if both came so often.
    fn first_difference(&self, other: &Self) -> Option<(u32, u32)> {
        let (index, (ours, theirs)) =
            self.0.iter().zip(&other.0).enumerate().find(|(_, (a, b))| a != b)?;
        if ours.0 != theirs.0 {
            Some((ours.0, theirs.0))
        } else if ours.1 < theirs.1 {
            Some((self.0.get(index + 1)?.0, theirs.0))
        } else {
            Some((ours.0, other.0.get(index + 1)?.0))
        }
    }
}

impl<'a> Explorer<'a> {
    pub(super) fn find_witnesses(&mut self, run: &Run<'a>) -> Result<(), Fault> {
        let secrets = &self.plan.secrets;
        let drawn = secrets.stubs.iter().fold(secrets.rng, |all, &(_, labels)| all | labels);
        for attempt in 0..MOST_TWINS_OF_A_RUN {
            let hits = run.notes.behaviour.keys().map(|key| &self.log.hits[key]);
            let wanted =
                hits.filter(|hit| hit.witness.is_none()).fold(0, |all, hit| all | hit.labels);
            if wanted == 0 || self.spent_on_twins > BUDGET.max((FEWEST_TWINS - 1) * self.longest) {
                break;
            }
            let twin = self.twin(
                &run.input,
                derive(run.number.into(), attempt) as usize,
                wanted & drawn != 0,
            );
            let before = self.spent;
            let other = self.run(&twin, self.detour())?;
            self.spent_on_twins += std::mem::replace(&mut self.spent, before) - before;
            self.search.add_goals(&other, &self.log);
            for (key, behaviour) in &run.notes.behaviour {
                let theirs = other.notes.behaviour.get(key);
                if let Some((a, b)) = theirs.and_then(|theirs| behaviour.first_difference(theirs)) {
                    let hit = self.log.hits.get_mut(key).expect("a behaviour has its hit");
                    hit.witness = Some([(run.input.clone(), a), (twin.clone(), b)]);
                }
            }
        }
        Ok(())
    }

    /// `input` with the secrets of another, and if `redraws` with other draws from stubs too.
    fn twin(&self, input: &Input, choice: usize, redraws: bool) -> Rc<Input> {
        let ranges = || {
            self.secret.iter().map(|part| part.offset as usize..(part.offset + part.size) as usize)
        };
        let donors =
            self.inputs.iter().cycle().skip(choice % self.inputs.len()).take(self.inputs.len());
        let mut bytes = input.bytes.clone();
        for donor in donors
            .filter(|donor| ranges().any(|range| donor.bytes[range.clone()] != input.bytes[range]))
            .take(1)
        {
            ranges().for_each(|range| bytes[range.clone()].copy_from_slice(&donor.bytes[range]));
        }
        let number = if redraws { input.number.wrapping_add(choice as u32) } else { input.number };
        Rc::new(Input { number, bytes })
    }
}
