//! The private extension module `leaklab._native`; `_native.pyi` describes it for Python.

mod butterflies;
mod calls;
mod decoding;
mod elf;
mod emulator;
mod events;
mod explaining;
mod masking;
mod moments;
mod probing;
mod recording;
mod timeline;
mod timing;
mod trial;
mod ways;
mod workers;

use emulation::random::Stream;
use emulation::simd;
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(_native, Fault, PyException, "Why a trace could not run to its end.");

fn raise(fault: emulation::Fault) -> PyErr {
    let error = Fault::new_err(fault.to_string());
    let described = Python::attach(|py| {
        error.value(py).setattr("kind", <&str>::from(&fault.cause))?;
        error.value(py).setattr("target", fault.cause.target())?;
        if let emulation::Cause::Polling { release, .. } = fault.cause {
            error.value(py).setattr("release", release)?;
        }
        error.value(py).setattr("address", fault.address)
    });
    described.err().unwrap_or(error)
}

/// Every core's description, as JSON.
#[pyfunction]
fn cores() -> String {
    serde_json::to_string(emulation::cores::CORES).expect("plain data")
}

type Matrix<'py, T> = Bound<'py, PyArray2<T>>;

fn matrix<T: numpy::Element>(
    py: Python<'_>,
    values: Vec<T>,
    shape: [usize; 2],
) -> PyResult<Matrix<'_, T>> {
    PyArray1::from_vec(py, values).reshape(shape)
}

/// The first `size` bytes of each trace's sequence in a stream.
#[pyfunction]
fn random_bytes<'py>(
    py: Python<'py>,
    seed: u64,
    stream: &str,
    traces: PyReadonlyArray1<u32>,
    size: usize,
) -> PyResult<Matrix<'py, u8>> {
    let (stream, traces) = (Stream::new(seed, stream), traces.as_slice()?);
    let mut bytes = vec![0; traces.len() * size];
    py.detach(|| stream.fill_rows(traces, &mut bytes));
    matrix(py, bytes, [traces.len(), size])
}

/// The first `count` standard normal numbers of each trace's sequence in a stream.
#[pyfunction]
fn random_normal<'py>(
    py: Python<'py>,
    seed: u64,
    stream: &str,
    traces: PyReadonlyArray1<u32>,
    count: u32,
) -> PyResult<Matrix<'py, f32>> {
    let (stream, traces) = (Stream::new(seed, stream), traces.as_slice()?);
    let row =
        |&trace| (0..count).map(move |index| leakage_models::gaussian(stream.words(trace, index)));
    matrix(py, traces.iter().flat_map(row).collect(), [traces.len(), count as usize])
}

#[pyfunction]
fn vector_paths() -> Vec<&'static str> {
    simd::available().to_vec()
}

#[pyfunction]
fn vector_path() -> &'static str {
    simd::chosen()
}

#[pyfunction]
fn choose_vector_path(name: &str) -> bool {
    simd::choose(name)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    // A panic reaches Python as an exception with its message, so it need not be printed too.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::env::var_os("LEAKLAB_TRACEBACK").is_some_and(|value| !value.is_empty()) {
            print(panic);
        }
    }));
    simd::choose(simd::available().last().expect("the portable path always exists"));
    module.add("Fault", module.py().get_type::<Fault>())?;
    module.add("ACCELERATOR", leakage_models::origins::ACCELERATOR)?;
    module.add_class::<elf::Elf>()?;
    module.add_class::<emulator::Emulator>()?;
    module.add_class::<emulator::Model>()?;
    module.add_class::<emulator::Spares>()?;
    module.add_class::<moments::Columns>()?;
    module.add_class::<moments::Table>()?;
    module.add_class::<moments::Pools>()?;
    module.add_class::<timing::Reached>()?;
    masking::register(module)?;
    module.add_function(wrap_pyfunction!(butterflies::butterfly_messages, module)?)?;
    module.add_class::<trial::Trial>()?;
    module.add_function(wrap_pyfunction!(trial::trial, module)?)?;
    module.add_function(wrap_pyfunction!(cores, module)?)?;
    module.add_function(wrap_pyfunction!(decoding::decoded, module)?)?;
    module.add_function(wrap_pyfunction!(explaining::components, module)?)?;
    module.add_function(wrap_pyfunction!(random_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(random_normal, module)?)?;
    module.add_function(wrap_pyfunction!(moments::test_sums, module)?)?;
    module.add_function(wrap_pyfunction!(vector_paths, module)?)?;
    module.add_function(wrap_pyfunction!(vector_path, module)?)?;
    module.add_function(wrap_pyfunction!(choose_vector_path, module)?)
}
