//! C++ and Rust names as their source spells them.

use cpp_demangle::{DemangleOptions, Symbol};

/// Longer names are left as they are, since a crafted one can take very long to expand.
const LONGEST: usize = 4096;

/// Refuses to grow without bound.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 16 * LONGEST { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// Without Rust's hash, and without C++'s parameters unless `parameters` is set.
pub fn demangle(name: &str, parameters: bool) -> String {
    if !(name.starts_with("_Z") || name.starts_with("_R")) || name.len() > LONGEST {
        return name.to_owned();
    }
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let options = DemangleOptions::new().no_return_type();
    let options = if parameters { options } else { options.no_params() };
    let mut text = Bounded(String::new());
    match Symbol::new(name).map(|symbol| symbol.structured_demangle(&mut text, &options)) {
        Ok(Ok(())) => text.0,
        _ => name.to_owned(),
    }
}
