//! Chooses the tuples of samples that could reveal a secret, however far apart they lie.
//!
//! Samples that have no variable or element in common are independent, so together they leak only
//! if one of them does alone. The others matter only if they have all shares of some element.

use emulation::{Engine, Fault, Trace, Visit};
use leakage_models::dataflow::{
    CONSTANT, Dataflow, Explorer, Exposure, Graph, Id, Input, Notes, Share, UNKNOWN,
};
use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::emulator::{Batch, Emulator, Model};
use crate::moments::{Placed, Positions, Table, Walker};
use crate::workers::Task;
use crate::{Matrix, matrix};

/// A probe is a value of the graph. Samples that have the same sources share one.
#[derive(Default)]
struct Probes {
    values: Vec<Id>,
    numbers: FxHashMap<Id, i32>,
}

impl Probes {
    fn number(&mut self, value: Id) -> i32 {
        *self.numbers.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as i32 - 1
        })
    }
}

#[derive(Clone, Copy)]
struct Following<'a> {
    emulator: &'a Emulator,
    model: &'a Model,
    positions: &'a Positions,
    /// By position and channel.
    wanted: &'a [bool],
    inputs: &'a [Input],
    born: Input,
}

struct Noted<'a> {
    following: Following<'a>,
    walker: Walker,
    block: Option<&'a Placed>,
    /// The block's first sample that a later instruction can have.
    passed: usize,
    probes: Probes,
    /// By position and channel; negative for none.
    probe_of: Vec<i32>,
}

impl Notes for Noted<'_> {
    fn enter(&mut self, visit: &Visit) {
        (self.block, self.passed) =
            (self.following.positions.find(&mut self.walker, visit.path), 0);
    }

    fn note(&mut self, address: u32, channel: usize, value: Id) {
        let Some(block) = self.block else { return };
        let Following { model, positions, wanted, .. } = self.following;
        let addresses = &positions.addresses[block.first as usize..][..block.length as usize];
        // ELMO gives an instruction any number of samples.
        self.passed +=
            addresses[self.passed..].iter().take_while(|&&other| other < address).count();
        for offset in (self.passed..addresses.len()).take_while(|&at| addresses[at] == address) {
            let column = (block.ordered as usize + offset) * model.0.channels() + channel;
            if wanted[column] && value != CONSTANT {
                self.probe_of[column] = self.probes.number(value);
            }
        }
    }
}

impl Task for Following<'_> {
    type Output = Vec<(Graph, Probes, Vec<i32>)>;

    fn run<const N: usize>(
        &self,
        engine: &mut dyn Engine<N>,
        traces: &[Trace],
    ) -> Result<Self::Output, Fault> {
        let (walker, probes, probe_of) =
            (Walker::default(), Probes::default(), vec![-1; self.wanted.len()]);
        let noted = Noted { following: *self, walker, block: None, passed: 0, probes, probe_of };
        let mut probe =
            Dataflow::new(&self.emulator.spec, &self.model.0, self.inputs, self.born, noted);
        engine.run(traces, &mut *probe)?;
        let (graph, noted) = probe.finish();
        Ok(vec![(graph, noted.probes, noted.probe_of)])
    }
}

/// The probes that meet one variable.
#[derive(Default)]
struct Meeting {
    stopping: Vec<u32>,
    /// Of those that go past it, the ones that reveal something alone, and the rest.
    revealing: Vec<u32>,
    passing: Vec<u32>,
}

struct Search<'a> {
    explorer: Explorer<'a>,
    probes: &'a [Id],
    exposures: Vec<Exposure>,
    by_variable: FxHashMap<Id, Meeting>,
    /// By element, and then by the shares that they miss.
    by_element: FxHashMap<u32, FxHashMap<u32, Vec<u32>>>,
    unknown: Vec<u32>,
    /// By probe: whether `related` has listed it.
    listed: Vec<bool>,
    /// What the explorer's work may come to.
    budget: u64,
    /// How many probes have been given their partners, at either order.
    done: usize,
    found: FxHashSet<[u32; 3]>,
}

/// Fills a tuple of fewer than three probes.
const NONE: u32 = u32::MAX;

impl Search<'_> {
    fn spend(&mut self, work: u64) -> Option<()> {
        self.explorer.work += work;
        (self.explorer.work <= self.budget).then_some(())
    }

    fn values(&self, tuple: [u32; 3]) -> [Id; 3] {
        tuple.map(|probe| if probe == NONE { CONSTANT } else { self.probes[probe as usize] })
    }

    /// The probes from `least` on that are not independent of `exposure`, each with whether one
    /// of the two may unmask the other. Unless a third will join them, a common element counts only
    /// if they have all its shares.
    fn related(
        &mut self,
        exposure: &Exposure,
        least: u32,
        deeper: bool,
    ) -> Option<Vec<(u32, bool)>> {
        let Self { by_variable, by_element, unknown, listed, probes, .. } = self;
        let (mut related, mut work) = (Vec::new(), 0);
        let mut list = |probe: u32, unmasks: bool| {
            work += 1;
            if probe >= least && !std::mem::replace(&mut listed[probe as usize], true) {
                related.push((probe, unmasks));
            }
        };
        // Two that go past a variable, such as a public input, reveal more together only if they
        // complete an element, and those are listed below.
        let takes_all = deeper || exposure.reveals();
        for unmasking in [true, false] {
            for (variable, stops) in &exposure.variables {
                let Some(meeting) = by_variable.get(variable) else { continue };
                let Meeting { stopping, revealing, passing } = meeting;
                let others: &[&Vec<u32>] = match (unmasking, stops) {
                    (true, true) => &[stopping, revealing, passing],
                    (true, false) => &[stopping],
                    (false, true) => &[],
                    (false, false) if takes_all => &[revealing, passing],
                    (false, false) => &[revealing],
                };
                others.iter().copied().flatten().for_each(|&probe| list(probe, unmasking));
            }
        }
        let sharing = exposure.missing.iter().flat_map(|&(element, missing)| {
            let others = by_element.get(&element).into_iter().flatten();
            others.filter(move |&(too, _)| deeper || missing & too == 0).map(|(_, probes)| probes)
        });
        sharing.flatten().chain(&*unknown).for_each(|&probe| list(probe, false));
        if exposure.unknown {
            (least..probes.len() as u32).for_each(|probe| list(probe, false));
        }
        related.iter().for_each(|&(probe, _)| listed[probe as usize] = false);
        self.spend(work / 8).map(|()| related)
    }

    /// Tries each related probe beside `members`, and then, if `deeper`, a third beside those.
    fn extend(&mut self, members: &[u32], exposure: &Exposure, deeper: bool) -> Option<()> {
        let least = if let [only] = members { only + 1 } else { 0 };
        for (probe, unmasks) in self.related(exposure, least, deeper)? {
            if members.contains(&probe) {
                continue;
            }
            let mut tuple = [NONE; 3];
            tuple[..members.len()].copy_from_slice(members);
            tuple[members.len()] = probe;
            let values = self.values(tuple);
            if deeper {
                let joint = self.explorer.exposure(&values);
                self.extend(&tuple[..=members.len()], &joint, false)?;
                continue;
            }
            let reveals = (unmasks || exposure.reveals_with(&self.exposures[probe as usize]))
                && self.explorer.reveal(&values);
            if reveals {
                tuple.sort_unstable();
                self.found.insert(tuple);
            }
            self.spend(if reveals { 80 } else { 2 })?;
        }
        Some(())
    }

    /// None if the budget ran out, with what was found by then.
    fn run(&mut self, order: usize) -> Option<()> {
        for probe in 0..self.probes.len() as u32 {
            let exposure = self.explorer.exposure(&[self.probes[probe as usize]]);
            self.spend(4 + exposure.variables.len() as u64 + exposure.missing.len() as u64)?;
            let reveals = exposure.reveals();
            for &(variable, stops) in &exposure.variables {
                let meeting = self.by_variable.entry(variable).or_default();
                match (stops, reveals) {
                    (true, _) => meeting.stopping.push(probe),
                    (false, true) => meeting.revealing.push(probe),
                    (false, false) => meeting.passing.push(probe),
                }
            }
            for &(element, missing) in &exposure.missing {
                self.by_element.entry(element).or_default().entry(missing).or_default().push(probe);
            }
            self.unknown.extend(exposure.unknown.then_some(probe));
            self.found.extend(reveals.then_some([probe, NONE, NONE]));
            self.exposures.push(exposure);
        }
        // All pairs come first, so that a search that is cut short has done the lower order.
        for deeper in [false, true].into_iter().take(order - 1) {
            for probe in 0..self.probes.len() as u32 {
                self.extend(&[probe], &self.exposures[probe as usize].clone(), deeper)?;
                self.done += 1;
            }
        }
        Some(())
    }
}

/// A row of `inputs`: the element, the share's index and the number of shares. Without shares, the
/// element is 0 for a public byte, 1 for a uniform one and 2 for any other random one.
fn input(row: &[u32; 3]) -> Input {
    match *row {
        [0, _, 0] => Input::Public,
        [kind, _, 0] => Input::Random { is_uniform: kind == 1 },
        [element, index, count] => {
            Input::Share(Share { element, index: index as u8, count: count as u8 })
        }
    }
}

type Selected<'py> = (Bound<'py, PyArray1<i32>>, Matrix<'py, i32>, f64);

/// Follows `batch`, which MUST fill the lanes once. `inputs` has a row for each byte of a trace's
/// input, and a last one for the bytes of stubs. Returns each wanted column's probe, the sets of up
/// to `order` probes that could reveal a secret (filled with -1), and what part of the search
/// the budget allowed.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn select_tuples<'py>(
    py: Python<'py>,
    emulator: &Emulator,
    batch: Batch,
    model: &Model,
    table: &Table,
    wanted: PyReadonlyArray2<bool>,
    inputs: PyReadonlyArray2<u32>,
    order: usize,
    budget: u64,
) -> PyResult<Selected<'py>> {
    let inputs: Vec<_> = inputs.as_slice()?.as_chunks().0.iter().map(input).collect();
    let (&born, inputs) = inputs.split_last().expect("a row for stubs");
    let (wanted, positions) = (wanted.as_slice()?, &table.ordered().positions);
    let following = Following { emulator, model, positions, wanted, inputs, born };
    let (graph, mut probes, mut probe_of) = emulator.run(py, &batch, following)?.swap_remove(0);
    // A sample that varies, yet was not reached or not explained, might be anything.
    for (probe, _) in
        probe_of.iter_mut().zip(wanted).filter(|(probe, wanted)| **wanted && **probe < 0)
    {
        *probe = probes.number(UNKNOWN);
    }
    let (exposures, by_variable, by_element, unknown, found) = Default::default();
    let (probes, listed) = (&probes.values[..], vec![false; probes.values.len()]);
    let mut search = Search {
        explorer: Explorer::new(&graph),
        probes,
        exposures,
        by_variable,
        by_element,
        unknown,
        listed,
        budget,
        done: 0,
        found,
    };
    let done = match py.detach(|| search.run(order)) {
        Some(()) => 1.0,
        None => search.done as f64 / (probes.len() * (order - 1)) as f64,
    };
    let mut found: Vec<_> = search.found.into_iter().collect();
    found.sort_unstable();
    let rows =
        matrix(py, found.iter().flatten().map(|&probe| probe as i32).collect(), [found.len(), 3])?;
    Ok((PyArray1::from_vec(py, probe_of), rows, done))
}
