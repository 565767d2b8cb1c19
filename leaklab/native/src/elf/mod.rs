//! Segments, sections, symbols and debug data of an ELF. Only its own bytes are read, never a file
//! that it names.

mod attributes;
mod names;
mod types;

use std::borrow::Cow;
use std::collections::HashMap;

use addr2line::{Context, gimli};
use object::elf::{EM_ARM, ET_EXEC, PT_LOAD, SHT_ARM_ATTRIBUTES};
use object::read::elf::{ElfFile32, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SymbolKind};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Debug sections that would unpack to more than this are ignored.
const LARGEST_SECTION: u64 = 1 << 30;

/// Run address, load address, size in memory, flags, and offset and size in the file.
type Segment = [u32; 6];
/// Name, then type, flags, address, offset in the file and size.
type Section = (String, [u32; 5]);
/// Name, value, size, whether a function, whether global, and the source file of a local one.
type Symbol = (String, u32, u32, bool, bool, Option<String>);
/// Function, file and line.
type Frame = (Option<String>, Option<String>, Option<u32>);

#[pyclass(frozen)]
pub struct Elf {
    bytes: Vec<u8>,
    #[pyo3(get)]
    segments: Vec<Segment>,
    #[pyo3(get)]
    sections: Vec<Section>,
    #[pyo3(get)]
    symbols: Vec<Symbol>,
    /// Arm's build attributes, by tag.
    #[pyo3(get)]
    attributes: HashMap<u64, attributes::Value>,
    /// The names that it uses and does not define.
    #[pyo3(get)]
    undefined: Vec<String>,
    #[pyo3(get)]
    flags: u32,
}

fn parse(bytes: &[u8]) -> PyResult<ElfFile32<'_, LE>> {
    let refuse = |reason: &str| Err(PyValueError::new_err(reason.to_owned()));
    match bytes {
        [0x7F, b'E', b'L', b'F', 1, 1, ..] | [0x7F, b'E', b'L', b'F'] => {}
        [0x7F, b'E', b'L', b'F', ..] => return refuse("is not for 32-bit little-endian Arm"),
        _ => return refuse("is not an ELF file"),
    }
    let Ok(file) = ElfFile32::<LE>::parse(bytes) else {
        return refuse("is truncated or damaged");
    };
    if file.elf_header().e_machine(LE) != EM_ARM {
        return refuse("is not for Arm");
    }
    if file.elf_header().e_type(LE) != ET_EXEC {
        return refuse("is not a linked executable");
    }
    Ok(file)
}

fn symbols(file: &ElfFile32<LE>) -> Vec<Symbol> {
    let (mut found, mut source) = (Vec::new(), None);
    for symbol in file.symbols().filter(|symbol| !symbol.is_undefined()) {
        let (name, is_global) = (symbol.name().unwrap_or_default(), symbol.is_global());
        match symbol.kind() {
            SymbolKind::File => source = Some(name.to_owned()),
            SymbolKind::Section => {}
            _ if name.is_empty() || name.starts_with('$') => {}
            kind => found.push((
                name.to_owned(),
                symbol.address() as u32,
                symbol.size() as u32,
                kind == SymbolKind::Text,
                is_global,
                source.clone().filter(|_| !is_global),
            )),
        }
    }
    found
}

impl Elf {
    fn with_dwarf<T>(&self, work: impl FnOnce(gimli::Dwarf<types::Reader>) -> T) -> PyResult<T> {
        let file = parse(&self.bytes)?;
        let load = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).and_then(|s| s.compressed_data().ok());
            let data = data.filter(|data| data.uncompressed_size <= LARGEST_SECTION);
            Ok::<_, PyErr>(
                data.and_then(|data| data.decompress().ok()).unwrap_or(Cow::Borrowed(&[])),
            )
        };
        let sections = gimli::DwarfSections::load(load)?;
        Ok(work(sections.borrow(|data| gimli::EndianSlice::new(data, gimli::LittleEndian))))
    }
}

#[pymethods]
impl Elf {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        let file = parse(bytes)?;
        let loaded = file.elf_program_headers().iter().filter(|h| h.p_type(LE) == PT_LOAD);
        let segments = loaded.map(|h| {
            h.data(LE, bytes).map_err(|_| PyValueError::new_err("is truncated or damaged"))?;
            let (stored, flags) = (h.p_filesz(LE), h.p_flags(LE).0);
            let size = h.p_memsz(LE).max(stored);
            Ok([h.p_vaddr(LE), h.p_paddr(LE), size, flags, h.p_offset(LE), stored])
        });
        let (mut sections, mut attributes) = (Vec::new(), HashMap::new());
        for section in file.sections() {
            let h = section.elf_section_header();
            let (kind, flags) = (h.sh_type(LE), h.sh_flags(LE).0 as u32);
            let fields = [kind.0, flags, h.sh_addr(LE), h.sh_offset(LE), h.sh_size(LE)];
            sections.push((section.name().unwrap_or_default().to_owned(), fields));
            if kind == SHT_ARM_ATTRIBUTES {
                // Damaged attributes leave the core a guess.
                attributes::read(section.data().unwrap_or_default(), &mut attributes).ok();
            }
        }
        let undefined = file.symbols().filter(|symbol| symbol.is_undefined() && !symbol.is_weak());
        Ok(Self {
            segments: segments.collect::<PyResult<_>>()?,
            sections,
            symbols: symbols(&file),
            attributes,
            undefined: undefined
                .filter_map(|symbol| Some(symbol.name().ok()?.to_owned()))
                .collect(),
            flags: file.elf_header().e_flags(LE).0,
            bytes: bytes.to_owned(),
        })
    }

    #[staticmethod]
    #[pyo3(signature = (name, parameters = false))]
    fn demangle(name: &str, parameters: bool) -> String {
        names::demangle(name, parameters)
    }

    /// As JSON, the types of the functions at `addresses` and of those declared as `names`.
    fn signatures(&self, mut addresses: Vec<u32>, mut names: Vec<String>) -> PyResult<String> {
        addresses.sort_unstable();
        names.sort_unstable();
        self.with_dwarf(|dwarf| {
            let types = types::Types::new(&dwarf);
            serde_json::to_string(&types.signatures(&addresses, &names)).expect("plain data")
        })
    }

    /// For each address its frames, the innermost inlined one first; none without debug data.
    fn locate(&self, addresses: Vec<u32>) -> PyResult<Vec<Vec<Frame>>> {
        self.with_dwarf(|dwarf| {
            let context = Context::from_dwarf(dwarf).ok();
            let frames_at = |&address: &u32| {
                let frames = context.as_ref()?.find_frames(address.into());
                let mut frames = frames.skip_all_loads().ok()?;
                let frames = std::iter::from_fn(|| frames.next().ok()?).map(|frame| {
                    let name = frame.function.as_ref().and_then(|name| name.raw_name().ok());
                    let (file, line) =
                        frame.location.map_or((None, None), |place| (place.file, place.line));
                    (name.map(|name| names::demangle(&name, false)), file.map(str::to_owned), line)
                });
                Some(frames.collect())
            };
            addresses.iter().map(|address| frames_at(address).unwrap_or_default()).collect()
        })
    }
}
