//! Arm's build attributes, after the Addenda to the ABI for the Arm Architecture.

use std::collections::HashMap;

use object::LittleEndian;
use object::elf::{FileHeader32, Tag_File};
use object::read::elf::AttributesSection;
use pyo3::IntoPyObject;

const COMPATIBILITY: u64 = 32;

#[derive(Clone, IntoPyObject)]
pub enum Value {
    Number(u64),
    Text(String),
}

/// Adds those of the whole file to `found`, by tag, as far as they can be read.
pub fn read(section: &[u8], found: &mut HashMap<u64, Value>) -> object::Result<()> {
    let section = AttributesSection::<FileHeader32<LittleEndian>>::new(LittleEndian, section)?;
    let mut vendors = section.subsections()?;
    while let Some(vendor) = vendors.next()? {
        let mut scopes = vendor.subsubsections();
        while vendor.vendor() == b"aeabi"
            && let Some(scope) = scopes.next()?
        {
            let mut reader = scope.attributes();
            while scope.tag() == Tag_File
                && let Some(tag) = reader.read_tag()?
            {
                if tag == COMPATIBILITY {
                    reader.read_integer()?;
                }
                let is_text = matches!(tag, 4 | 5 | COMPATIBILITY) || tag > 32 && tag % 2 == 1;
                let value = match is_text {
                    true => Value::Text(String::from_utf8_lossy(reader.read_string()?).into()),
                    false => Value::Number(reader.read_integer()?),
                };
                found.insert(tag, value);
            }
        }
    }
    Ok(())
}
