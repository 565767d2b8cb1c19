//! Functions' parameters and results from DWARF, in as much detail as a calling convention needs.

use std::cell::Cell;

use addr2line::gimli::{self, AttributeValue, DwAt, UnitOffset, constants::*};
use serde::Serialize;

pub type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// These bound the work that damaged or crafted debug data can cause.
const DEEPEST: usize = 32;
const MOST_SCALARS: usize = 64;
const MOST_ENTRIES_FOR_A_FUNCTION: u32 = 20_000;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    #[default]
    Void,
    Unsigned,
    Signed,
    Float,
    Pointer,
    Aggregate,
}

#[derive(Clone, Default, Serialize)]
struct Type {
    kind: Kind,
    size: u64,
    alignment: u64,
    is_const: bool,
    /// A C++ class that is passed as the address of a copy.
    by_reference: bool,
    /// Only one level deep, and without its `scalars`.
    pointee: Option<Box<Type>>,
    /// An aggregate's first numbers and pointers.
    scalars: Vec<Member>,
}

#[derive(Clone, Serialize)]
struct Member {
    name: String,
    offset: u64,
    #[serde(rename = "type")]
    kind: Type,
}

#[derive(Serialize)]
pub struct Signature {
    /// Nothing for a declaration.
    address: Option<u32>,
    name: String,
    parameters: Vec<Member>,
    result: Type,
    is_variadic: bool,
    is_rust: bool,
    /// The compiler says that it changed how the function is called.
    is_altered: bool,
}

pub struct Types<'a> {
    dwarf: &'a gimli::Dwarf<Reader<'a>>,
    units: Vec<gimli::Unit<Reader<'a>>>,
    fuel: Cell<u32>,
}

#[derive(Clone)]
struct Entry<'a> {
    types: &'a Types<'a>,
    unit: &'a gimli::Unit<Reader<'a>>,
    own: gimli::DebuggingInformationEntry<Reader<'a>>,
}

impl<'a> Types<'a> {
    pub fn new(dwarf: &'a gimli::Dwarf<Reader<'a>>) -> Self {
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let units = headers.filter_map(|header| dwarf.unit(header).ok()).collect();
        Self { dwarf, units, fuel: Cell::new(0) }
    }

    fn at(&'a self, unit: &'a gimli::Unit<Reader<'a>>, offset: UnitOffset) -> Option<Entry<'a>> {
        self.fuel.set(self.fuel.get().checked_sub(1)?);
        Some(Entry { types: self, unit, own: unit.entry(offset).ok()? })
    }

    /// The functions that start at `addresses`, and those that are declared as `names`. Both ascend.
    pub fn signatures(&'a self, addresses: &[u32], names: &[String]) -> Vec<Signature> {
        let mut found = Vec::new();
        for unit in &self.units {
            let (mut entries, mut is_rust) = (unit.entries(), false);
            while let Ok(Some(own)) = entries.next_dfs() {
                if own.tag() == DW_TAG_compile_unit {
                    let language = own.attr_value(DW_AT_language);
                    is_rust = language == Some(AttributeValue::Language(DW_LANG_Rust));
                    // Assemblers describe their functions too, with no word on the parameters.
                    if language == Some(AttributeValue::Language(DW_LANG_Mips_Assembler)) {
                        break;
                    }
                }
                if own.tag() != DW_TAG_subprogram {
                    continue;
                }
                self.fuel.set(MOST_ENTRIES_FOR_A_FUNCTION);
                let entry = Entry { types: self, unit, own: own.clone() };
                let mut ranges = self.dwarf.die_ranges(unit, own).ok();
                let address = ranges.as_mut().and_then(|ranges| ranges.next().ok()?);
                let address = address.map(|range| range.begin as u32 & !1);
                let is_wanted = match address {
                    Some(address) => addresses.binary_search(&address).is_ok(),
                    None => !names.is_empty() && names.binary_search(&entry.name()).is_ok(),
                };
                found.extend(is_wanted.then(|| entry.signature(address, is_rust)));
            }
        }
        found
    }
}

impl<'a> Entry<'a> {
    fn follow(&self, attribute: DwAt) -> Option<Self> {
        match self.own.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => self.types.at(self.unit, offset),
            AttributeValue::DebugInfoRef(offset) => {
                let units = &self.types.units;
                let after = units.partition_point(|unit| unit.header.offset().0 <= offset.0);
                let unit = &units[after.checked_sub(1)?];
                self.types.at(unit, offset.to_unit_offset(&unit.header)?)
            }
            _ => None,
        }
    }

    /// Itself, then the abstract instance and the declaration that it completes.
    fn origins(&self) -> impl Iterator<Item = Self> + use<'a> {
        let origin = |entry: &Self| {
            entry.follow(DW_AT_abstract_origin).or_else(|| entry.follow(DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin).take(4)
    }

    fn text(&self, attribute: DwAt) -> Option<String> {
        let text = self.types.dwarf.attr_string(self.unit, self.own.attr_value(attribute)?).ok()?;
        Some(text.to_string_lossy().into())
    }

    fn name(&self) -> String {
        self.origins().find_map(|entry| entry.text(DW_AT_name)).unwrap_or_default()
    }

    fn number(&self, attribute: DwAt) -> Option<u64> {
        self.own.attr(attribute)?.udata_value()
    }

    fn convention(&self) -> Option<gimli::DwCc> {
        self.number(DW_AT_calling_convention).map(|number| gimli::DwCc(number as u8))
    }

    fn children(&self) -> Vec<Self> {
        let mut found = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.own.offset()))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next()
                && let Some(child) = self.types.at(self.unit, child.entry().offset())
            {
                found.push(child);
            }
        }
        found
    }

    fn signature(&self, address: Option<u32>, is_rust: bool) -> Signature {
        // An optimised instance may list its parameters in another order, or only some.
        let children = self.follow(DW_AT_abstract_origin).unwrap_or(self.clone()).children();
        let parameters = children.iter().filter(|c| c.own.tag() == DW_TAG_formal_parameter);
        let parameter =
            |each: &Self| Member { name: each.name(), offset: 0, kind: each.typed(0, true) };
        let is_mangled = self.origins().any(|entry| entry.text(DW_AT_linkage_name).is_some());
        Signature {
            address,
            name: self.name(),
            parameters: parameters.map(parameter).collect(),
            result: self.typed(0, false),
            is_variadic: children.iter().any(|c| c.own.tag() == DW_TAG_unspecified_parameters),
            is_rust: is_rust && is_mangled,
            is_altered: self.origins().any(|entry| entry.convention() == Some(DW_CC_nocall)),
        }
    }

    /// The type that it has. Pointers are followed only if `deep`.
    fn typed(&self, depth: usize, deep: bool) -> Type {
        let kind = self.origins().find_map(|entry| entry.follow(DW_AT_type));
        kind.filter(|_| depth < DEEPEST)
            .map(|kind| kind.describe(depth + 1, deep))
            .unwrap_or_default()
    }

    #[allow(non_upper_case_globals)]
    fn describe(&self, depth: usize, deep: bool) -> Type {
        let size = self.number(DW_AT_byte_size);
        let scalar = |kind, size: u64| Type { kind, size, alignment: size, ..Type::default() };
        match self.own.tag() {
            DW_TAG_base_type => {
                let kind = match self.number(DW_AT_encoding).map(|code| gimli::DwAte(code as u8)) {
                    _ if size == Some(0) => Kind::Void,
                    Some(DW_ATE_float) => Kind::Float,
                    Some(DW_ATE_signed | DW_ATE_signed_char) => Kind::Signed,
                    _ => Kind::Unsigned,
                };
                scalar(kind, size.unwrap_or(4))
            }
            DW_TAG_enumeration_type => scalar(Kind::Unsigned, size.unwrap_or(4)),
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {
                let pointee =
                    deep.then(|| Type { scalars: Vec::new(), ..self.typed(depth, false) });
                let mut pointer =
                    Type { pointee: pointee.map(Box::new), ..scalar(Kind::Pointer, 4) };
                self.mark_rust_constants([&mut pointer]);
                pointer
            }
            DW_TAG_const_type => Type { is_const: true, ..self.typed(depth, deep) },
            DW_TAG_array_type => self.array(self.typed(depth, deep)),
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => {
                let mut whole = Type { size: size.unwrap_or(0), ..scalar(Kind::Aggregate, 1) };
                whole.by_reference = self.convention() == Some(DW_CC_pass_by_reference);
                for member in self.children().iter().filter(|child| child.holds_data()) {
                    whole.add(&member.name(), member.offset(), member.typed(depth, deep));
                }
                self.mark_rust_constants(whole.scalars.iter_mut().map(|member| &mut member.kind));
                whole
            }
            _ => self.typed(depth, deep),
        }
    }

    /// Rust says what may be written in the name of a pointer or slice.
    fn mark_rust_constants<'b>(&self, pointers: impl IntoIterator<Item = &'b mut Type>) {
        let name = self.name();
        if name.starts_with("*const ") || name.starts_with('&') && !name.starts_with("&mut ") {
            let pointees = pointers.into_iter().filter_map(|pointer| pointer.pointee.as_mut());
            pointees.for_each(|pointee| pointee.is_const = true);
        }
    }

    fn holds_data(&self) -> bool {
        let is_static = self.own.attr(DW_AT_declaration).is_some();
        [DW_TAG_member, DW_TAG_inheritance].contains(&self.own.tag()) && !is_static
    }

    fn offset(&self) -> u64 {
        // DWARF 2 gives it as an expression that adds a constant.
        let added = || {
            let expression = self.own.attr_value(DW_AT_data_member_location)?.exprloc_value()?;
            match expression.operations(self.unit.encoding()).next().ok()?? {
                gimli::Operation::PlusConstant { value } => Some(value),
                _ => None,
            }
        };
        self.number(DW_AT_data_member_location).or_else(added).unwrap_or(0)
    }

    fn array(&self, element: Type) -> Type {
        let length = |range: &Self| {
            let past_last = || range.number(DW_AT_upper_bound)?.checked_add(1);
            range.number(DW_AT_count).or_else(past_last).unwrap_or(0)
        };
        let count = self.children().iter().map(length).fold(1, u64::saturating_mul);
        let (size, is_const) = (count.saturating_mul(element.size), element.is_const);
        let mut whole = Type { kind: Kind::Aggregate, size, is_const, ..Type::default() };
        for index in 0..count.min(MOST_SCALARS as u64) {
            whole.add("", index.saturating_mul(element.size), element.clone());
        }
        whole
    }
}

impl Type {
    fn add(&mut self, name: &str, offset: u64, part: Type) {
        self.alignment = self.alignment.max(part.alignment);
        let scalars = match part.kind {
            Kind::Aggregate => part.scalars,
            _ => vec![Member { name: name.to_owned(), offset: 0, kind: part }],
        };
        let moved =
            scalars.into_iter().map(|s| Member { offset: s.offset.saturating_add(offset), ..s });
        self.scalars.extend(moved.take(MOST_SCALARS - self.scalars.len()));
    }
}
