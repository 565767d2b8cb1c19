//! One target on one engine, and everything that Python can ask of it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use emulation::lanes::{Mask, WIDE};
use emulation::lockstep::Lockstep;
use emulation::reach::{self, Survey};
use emulation::reference::{External, Program, Qemu, Renode, Unicorn, can_run_alone};
use emulation::spec::Spec;
use emulation::{Engine, Fault, Outcome, Silent, Trace};
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::calls::FirstCalls;
use crate::events::{EventRecorder, Events};
use crate::explaining::{MeetingRow, meetings};
use crate::moments::{Accumulator, Positions, Table};
use crate::probing::Watching;
use crate::recording::{Gatherer, Recorder, Recording, Selection};
use crate::timeline::{Timeline, follow};
use crate::timing::{Footprint, Reached};
use crate::ways::{Ways, tabulate};
use crate::workers::{Factory, Task, Workers};
use crate::{Matrix, matrix};

/// With fewer traces than this, one lane at a time is faster than a batch.
const FEWEST_FOR_A_BATCH: usize = 8;

type Taken<'py> = (Bound<'py, PyArray1<u64>>, Bound<'py, PyArray1<u32>>, Matrix<'py, bool>);

fn from_json<'a, T: Deserialize<'a>>(text: &'a str) -> PyResult<T> {
    serde_json::from_str(text).map_err(|error| PyValueError::new_err(error.to_string()))
}

pub fn read_spec(json: &str, images: Vec<Vec<u8>>) -> PyResult<Spec> {
    let mut spec: Spec = from_json(json)?;
    spec.regions.iter_mut().zip(images).for_each(|(region, image)| region.image = image);
    Ok(spec)
}

#[pyclass(frozen)]
pub struct Model(pub leakage_models::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        from_json(json).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
enum Kind {
    Lockstep {
        /// Without the fast path, as its reference.
        #[serde(default)]
        stepwise: bool,
    },
    Unicorn {
        library: PathBuf,
    },
    Renode {
        program: Program,
        cache: PathBuf,
    },
    Qemu {
        program: Program,
        version: [u32; 2],
    },
}

/// Keeps Renode running between the emulators that are given it, until it is closed.
#[pyclass(frozen)]
pub struct Spares(emulation::reference::Spares);

#[pymethods]
impl Spares {
    #[new]
    fn new() -> Self {
        Self(Default::default())
    }

    fn close(&self) {
        self.0.end_all();
    }
}

/// Trace numbers, and a row of input for each.
#[derive(FromPyObject)]
pub struct Batch<'py>(pub PyReadonlyArray1<'py, u32>, PyReadonlyArray2<'py, u8>);

#[pyclass(frozen)]
pub struct Emulator {
    pub spec: Arc<Spec>,
    single: Workers<1>,
    wide: Option<Workers<WIDE>>,
    threads: AtomicUsize,
    /// Whether there is memory for the lanes of `wide`.
    is_wide: AtomicBool,
}

/// Defines a `Task` whose fields are borrowed and whose body works at any width.
macro_rules! task {
    ($name:ident { $($field:ident: $kind:ty),* } |$engine:ident, $traces:ident| -> $output:ty $body:block) => {
        struct $name<'a> {
            $($field: &'a $kind,)*
            _borrow: std::marker::PhantomData<&'a ()>,
        }

        impl<'a> $name<'a> {
            fn new($($field: &'a $kind),*) -> Self {
                Self { $($field,)* _borrow: std::marker::PhantomData }
            }
        }

        impl<'a> Task for $name<'a> {
            type Output = Vec<$output>;

            fn run<const N: usize>(&self, $engine: &mut dyn Engine<N>, $traces: &[Trace]) -> Result<Self::Output, Fault> {
                let Self { $($field,)* .. } = *self;
                $body
            }
        }
    };
}

task!(Execute {} |engine, traces| -> Outcome { engine.run(traces, &mut Silent) });

task!(Explore { known: reach::Reached } |engine, traces| -> (Vec<Outcome>, FxHashMap<u64, Mask>, u64) {
    let mut survey = Survey::new(known);
    Ok(vec![(engine.run(traces, &mut survey)?, survey.jumps, survey.work)])
});

task!(Branch { wanted: Option<u64> } |engine, traces| -> Ways {
    let mut ways = Ways::new(*wanted);
    engine.run(traces, &mut ways)?;
    Ok(vec![ways])
});

task!(Measure { spec: Arc<Spec> } |engine, traces| -> usize {
    let mut footprint = Footprint { return_address: spec.return_address, bytes: 0 };
    engine.run(traces, &mut footprint)?;
    Ok(vec![footprint.bytes])
});

task!(Record { spec: Arc<Spec>, model: Model } |engine, traces| -> (Outcome, Recording) {
    let mut recorder = Recorder::default();
    let outcomes = model.0.watch(spec, &mut recorder, |probe| engine.run(traces, probe))?;
    Ok(outcomes.into_iter().zip(recorder.finish()).collect())
});

task!(Follow { spec: Arc<Spec>, model: Model, steps: Range<usize> } |engine, traces| -> (Outcome, Timeline) {
    follow(engine, traces, spec, &model.0, steps)
});

task!(Watch {} |engine, traces| -> (Outcome, Events) {
    let mut recorder = EventRecorder::default();
    Ok(engine.run(traces, &mut recorder)?.into_iter().zip(recorder.traces).collect())
});

task!(Accumulate { spec: Arc<Spec>, model: Model, table: Table, group: usize } |engine, traces| -> Outcome {
    let mut accumulator = Accumulator::<N>::new(table, *group);
    let outcomes = model.0.watch(spec, &mut accumulator, |probe| engine.run(traces, probe))?;
    accumulator.flush()?;
    Ok(outcomes)
});

task!(Gather { spec: Arc<Spec>, model: Model, selection: Selection<'a> } |engine, traces| -> (Vec<Outcome>, Vec<f64>) {
    let mut gatherer = Gatherer::new(selection);
    let done = model.0.watch(spec, &mut gatherer, |probe| engine.run(traces, probe))?;
    Ok(vec![(done, gatherer.means())])
});

task!(Explain { model: Model, positions: Positions, chosen: [u32] } |engine, traces| -> MeetingRow {
    meetings(engine, traces, &model.0, positions, chosen)
});

/// Each trace's output, and its return value, instructions and cycles.
type Outcomes<'py> = (Matrix<'py, u8>, Matrix<'py, u64>);
type Recordings<'py> =
    (Outcomes<'py>, Vec<Bound<'py, PyArray1<f64>>>, Vec<u64>, Bound<'py, PyArray1<u32>>);
type EventRows<'py> = (Matrix<'py, u32>, Matrix<'py, u32>, Matrix<'py, u32>);
type TimelineRows<'py> = (Matrix<'py, u32>, Matrix<'py, u16>);
type CallRow = (u32, [u32; 4], u32, u64, Vec<Vec<u8>>);

fn outcomes(py: Python<'_>, outcomes: Vec<Outcome>) -> PyResult<Outcomes<'_>> {
    let (count, width) = (outcomes.len(), outcomes.first().map_or(0, |first| first.output.len()));
    let costs =
        outcomes.iter().flat_map(|o| [o.returned.into(), o.instructions, o.cycles]).collect();
    let outputs = outcomes.into_iter().flat_map(|outcome| outcome.output).collect();
    Ok((matrix(py, outputs, [count, width])?, matrix(py, costs, [count, 3])?))
}

fn rows<const WIDTH: usize>(py: Python<'_>, rows: Vec<[u32; WIDTH]>) -> PyResult<Matrix<'_, u32>> {
    let count = rows.len();
    matrix(py, rows.into_flattened(), [count, WIDTH])
}

impl Emulator {
    fn traces<'a>(&self, Batch(numbers, inputs): &'a Batch) -> PyResult<Vec<Trace<'a>>> {
        let width = self.spec.input_size();
        if inputs.shape() != [numbers.len(), width] || !inputs.is_c_contiguous() {
            return Err(PyValueError::new_err("the inputs do not fit the traces"));
        }
        let (numbers, inputs) = (numbers.as_slice()?, inputs.as_slice()?);
        let trace = |(row, &number)| Trace { number, input: &inputs[row * width..][..width] };
        Ok(numbers.iter().enumerate().map(trace).collect())
    }

    pub fn run<O: Send>(
        &self,
        py: Python,
        batch: &Batch,
        task: impl Task<Output = Vec<O>>,
    ) -> PyResult<Vec<O>> {
        let traces = self.traces(batch)?;
        let outputs = match self
            .wide
            .as_ref()
            .filter(|_| traces.len() >= FEWEST_FOR_A_BATCH && self.is_wide.load(Relaxed))
        {
            Some(wide) => wide.map(py, &traces, self.threads.load(Relaxed), |engine, traces| {
                task.run(engine, traces)
            }),
            None => self.single.map(py, &traces, self.threads.load(Relaxed), |engine, traces| {
                task.run(engine, traces)
            }),
        };
        Ok(outputs?.into_iter().flatten().collect())
    }
}

fn lockstep<const N: usize>(spec: &Arc<Spec>, stepwise: bool) -> Factory<N> {
    let (spec, new) = (spec.clone(), if stepwise { Lockstep::stepwise } else { Lockstep::new });
    Box::new(move || Ok(Box::new(new(spec.clone()))))
}

#[pymethods]
impl Emulator {
    /// With `alone`, a reference engine that can runs at full speed, and gives nothing but outputs.
    #[new]
    #[pyo3(signature = (spec, images, engine, threads, alone = false, spares = None))]
    fn new(
        spec: &str,
        images: Vec<Vec<u8>>,
        engine: &str,
        threads: usize,
        alone: bool,
        spares: Option<&Spares>,
    ) -> PyResult<Self> {
        let spec = Arc::new(read_spec(spec, images)?);
        let (own, alone) = (spec.clone(), alone && can_run_alone(&spec));
        let spares = spares.map(|spares| spares.0.clone());
        let (single, wide): (Factory<1>, _) = match from_json(engine)? {
            Kind::Lockstep { stepwise } => {
                (lockstep(&spec, stepwise), Some(Workers::new(own, lockstep(&spec, stepwise))))
            }
            Kind::Unicorn { library } => {
                (Box::new(move || Ok(Box::new(Unicorn::new(own.clone(), &library, alone)?))), None)
            }
            Kind::Renode { program, cache } => {
                let start = move || {
                    External::new(
                        own.clone(),
                        Renode::start(&own, &program, &cache, alone, spares.clone())?,
                    )
                };
                (Box::new(move || Ok(Box::new(start()?))), None)
            }
            Kind::Qemu { program, version } => {
                let start = move || {
                    External::new(own.clone(), Qemu::start(&own, &program, version, alone)?)
                };
                (Box::new(move || Ok(Box::new(start()?))), None)
            }
        };
        Ok(Self {
            single: Workers::new(spec.clone(), single),
            wide,
            spec,
            threads: threads.into(),
            is_wide: true.into(),
        })
    }

    /// Frees the engines, and ends any process behind them.
    fn close(&self) {
        self.single.close();
        self.wide.iter().for_each(Workers::close);
    }

    fn execute<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Outcomes<'py>> {
        outcomes(py, self.run(py, &batch, Execute::new())?)
    }

    /// Also each trace's samples and path digest, and the first one's addresses.
    fn record<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        model: &Model,
    ) -> PyResult<Recordings<'py>> {
        let (done, recordings): (Vec<_>, Vec<_>) =
            self.run(py, &batch, Record::new(&self.spec, model))?.into_iter().unzip();
        let addresses =
            PyArray1::from_slice(py, recordings.first().map_or(&[], |first| &first.addresses));
        let paths = recordings.iter().map(|recording| recording.path).collect();
        let samples =
            recordings.into_iter().map(|recording| PyArray1::from_vec(py, recording.samples));
        Ok((outcomes(py, done)?, samples.collect(), paths, addresses))
    }

    /// Also each trace's steps from `start` to `stop`, and their counts by channel.
    fn timelines<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        model: &Model,
        start: usize,
        stop: usize,
    ) -> PyResult<(Outcomes<'py>, Vec<TimelineRows<'py>>)> {
        let (done, timelines): (Vec<_>, Vec<_>) = self
            .run(py, &batch, Follow::new(&self.spec, model, &(start..stop)))?
            .into_iter()
            .unzip();
        let arrays = |Timeline { steps, counts }| {
            let shape = [steps.len(), model.0.channels()];
            Ok((rows(py, steps)?, matrix(py, counts, shape)?))
        };
        Ok((outcomes(py, done)?, timelines.into_iter().map(arrays).collect::<PyResult<_>>()?))
    }

    fn events<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
    ) -> PyResult<(Outcomes<'py>, Vec<EventRows<'py>>)> {
        let (done, events): (Vec<_>, Vec<_>) =
            self.run(py, &batch, Watch::new())?.into_iter().unzip();
        let arrays =
            |e: Events| Ok((rows(py, e.steps)?, rows(py, e.writes)?, rows(py, e.accesses)?));
        Ok((outcomes(py, done)?, events.into_iter().map(arrays).collect::<PyResult<_>>()?))
    }

    /// Also each function's first call: address, r0 to r3, SP, instructions and the RAM on entry.
    fn first_calls<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
    ) -> PyResult<(Outcomes<'py>, Vec<CallRow>)> {
        let found = self.single.map(py, &self.traces(&batch)?, 1, |engine, traces| {
            let mut probe = FirstCalls::new(&self.spec);
            Ok((engine.run(traces, &mut probe)?, probe.calls))
        })?;
        let (done, calls): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let rows =
            calls.into_iter().flatten().map(|c| (c.address, c.args, c.sp, c.instructions, c.ram));
        Ok((outcomes(py, done.concat())?, rows.collect()))
    }

    /// For each trace, the bytes that each of `watches` read.
    fn watch(&self, py: Python, batch: Batch, watches: &str) -> PyResult<Vec<Vec<Vec<u8>>>> {
        self.run(py, &batch, Watching(from_json(watches)?))
    }

    fn accumulate<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        model: &Model,
        table: &Table,
        group: usize,
    ) -> PyResult<Outcomes<'py>> {
        outcomes(py, self.run(py, &batch, Accumulate::new(&self.spec, model, table, &group))?)
    }

    /// Traces by columns. `columns` holds their number, then what `Selection` describes.
    fn gather<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        model: &Model,
        table: &Table,
        columns: (usize, PyReadonlyArray2<i32>, PyReadonlyArray1<bool>),
        pools: std::collections::HashMap<(u32, usize), usize>,
    ) -> PyResult<(Outcomes<'py>, Matrix<'py, f64>)> {
        let sums = table.ordered();
        let selection = Selection {
            positions: &sums.positions,
            channels: model.0.channels(),
            columns: columns.0,
            by_position: columns.1.as_slice()?,
            rare: columns.2.as_slice()?,
            pools: FxHashMap::from_iter(pools),
        };
        let batches = self.run(py, &batch, Gather::new(&self.spec, model, &selection))?;
        let (done, means): (Vec<_>, Vec<_>) = batches.into_iter().unzip();
        Ok((outcomes(py, done.concat())?, matrix(py, means.concat(), [batch.0.len(), columns.0])?))
    }

    /// The transitions at `positions`, which MUST ascend.
    fn explain(
        &self,
        py: Python,
        batch: Batch,
        model: &Model,
        table: &Table,
        positions: Vec<u32>,
    ) -> PyResult<Vec<MeetingRow>> {
        let sums = table.ordered();
        self.run(py, &batch, Explain::new(model, &sums.positions, &positions))
    }

    /// Also the traces that take a jump which is not among those `reached`, as it then is,
    /// and the work that the batch took.
    fn survey<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        reached: &Reached,
    ) -> PyResult<(Outcomes<'py>, Vec<usize>, u64)> {
        let mut reached = reached.0.lock().expect("no survey panicked");
        let (mut done, mut chosen, mut work) = (Vec::new(), Vec::new(), 0);
        for (outcomes, jumps, cost) in self.run(py, &batch, Explore::new(&reached))? {
            chosen.extend(reached.choose(jumps).into_iter().map(|lane| done.len() + lane));
            done.extend(outcomes);
            work += cost;
        }
        Ok((outcomes(py, done)?, chosen, work))
    }

    /// The ways taken, or only the one `wanted`; the address of each; and ways by traces.
    #[pyo3(signature = (batch, wanted = None))]
    fn ways<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        wanted: Option<u64>,
    ) -> PyResult<Taken<'py>> {
        let (ways, addresses, rows) = tabulate(&self.run(py, &batch, Branch::new(&wanted))?);
        let taken = matrix(py, rows, [ways.len(), batch.0.len()])?;
        Ok((PyArray1::from_vec(py, ways), PyArray1::from_vec(py, addresses), taken))
    }

    /// The timing check, from a `reach::Plan` to a `reach::Report`, both as JSON.
    fn examine(&self, py: Python, batch: Batch, plan: &str) -> PyResult<String> {
        let (plan, traces) = (from_json(plan)?, self.traces(&batch)?);
        let reports = self
            .single
            .map(py, &traces[..1], 1, |_, _| reach::examine(&self.spec, &plan, &traces))?;
        Ok(serde_json::to_string(&reports[0]).expect("a report is plain data"))
    }

    /// Runs the batch, and from then on uses no more lanes and threads than fit in `bytes` with as
    /// much RAM each. Returns what those take.
    fn fit_into(&self, py: Python, batch: Batch, bytes: usize) -> PyResult<usize> {
        let used = self.run(py, &batch, Measure::new(&self.spec))?.into_iter().max().unwrap_or(0);
        let images: usize = self.spec.regions.iter().map(|region| region.image.len()).sum();
        let is_wide = self.wide.is_some() && images + WIDE * used <= bytes;
        let each = images + used * if is_wide { WIDE } else { 1 };
        let threads = (bytes / each.max(1)).clamp(1, self.threads.load(Relaxed));
        self.is_wide.store(is_wide, Relaxed);
        self.threads.store(threads, Relaxed);
        Ok(threads * each)
    }
}
