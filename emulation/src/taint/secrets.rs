//! Where secrets come from, and where they are declared public.

use serde::Deserialize;

use crate::spec::Extent;

/// A set of sources, one bit each.
pub type Labels = u32;

/// Bytes of a trace's input that have one label.
#[derive(Clone, Copy, Deserialize)]
pub struct Part {
    pub offset: u32,
    pub size: u32,
    pub labels: Labels,
}

/// A number that is given, or is an argument of the function.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Given {
    Value(u32),
    Argument(u8),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Published {
    /// So many registers from r0 on.
    Result(u8),
    /// One of r0 to r3.
    Argument(u8),
    Memory {
        start: Given,
        offset: u32,
        size: Given,
    },
}

/// A value that is public from a function's entry or return on.
#[derive(Clone, Deserialize)]
pub struct Release {
    pub function: u32,
    pub what: Published,
    pub on_entry: bool,
    /// If given, only on calls that came through one of these instructions.
    pub through: Option<Vec<u32>>,
}

#[derive(Deserialize)]
pub struct Secrets {
    pub inputs: Vec<Part>,
    /// The labels that are secret. Others only say where a public value came from.
    pub secret: Labels,
    /// The public labels of inputs that could be otherwise, unlike settings.
    pub free: Labels,
    /// Of what each stub gives, by its address.
    pub stubs: Vec<(u32, Labels)>,
    pub rng: Labels,
    /// Of all that an accelerator stores.
    pub accelerator: Labels,
    /// Of memory that the firmware marks as secret.
    pub marked: Labels,
    /// Of what was secret and has been declared public, or was chosen by a branch on an input.
    pub published: Labels,
    pub releases: Vec<Release>,
    /// Globals and buffers, ascending. A store at a secret address stays inside one.
    pub objects: Vec<Extent>,
}
