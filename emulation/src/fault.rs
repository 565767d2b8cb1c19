//! Why a trace could not run to its end.

/// Python sees each variant's name, in snake case, as the `kind` of a fault.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    #[error("unsupported instruction {encoding:#x}: {reason}")]
    Unsupported { encoding: u32, reason: &'static str },
    #[error(
        "{} unmapped address {address:#010x}; if the device has memory or a peripheral there, \
         add it under `[memory]` in the manifest, or list the function under `stubs`",
        if *store { "write to" } else { "read of" }
    )]
    Unmapped { address: u32, store: bool },
    #[error(
        "write to flash at {0:#010x}; if the device has RAM there, say so under `[memory]` in \
         the manifest"
    )]
    ReadOnly(u32),
    #[error("unaligned access to {0:#010x}, which this core faults on")]
    Unaligned(u32),
    #[error("jump to {0:#010x}, where there is no Thumb code")]
    BadJump(u32),
    #[error("the code at {0:#010x} was written at run time, which is not supported")]
    ModifiedCode(u32),
    #[error(
        "stack overflow: SP reached {0:#010x}; give the device more RAM with `ram` under \
         `[memory]` in the manifest"
    )]
    StackOverflow(u32),
    #[error("stack overflow: SP reached {0:#010x}, below the limit that the firmware set")]
    StackLimit(u32),
    #[error("SP was set to {0:#010x}, which is not word-aligned")]
    UnalignedStack(u32),
    #[error("more than {0} nested calls, probably endless recursion")]
    TooDeep(usize),
    #[error(
        "no return after {0} instructions, probably an endless loop; if the call really is that \
         long, raise `max_instructions` in the manifest"
    )]
    Endless(u64),
    #[error(
        "it waits for ever on the register at {address:#010x}; to release it, add \
         `{{ start = {address:#010x}, size = 4, reads = {release:#x} }}` to `peripherals` under \
         `[memory]` in the manifest, or list the function under `stubs`"
    )]
    Polling { address: u32, release: u32 },
    #[error(
        "byte {position} that the firmware sent is '{}', which `serial.output` does not allow there",
        byte.escape_ascii()
    )]
    WrongReply { position: usize, byte: u8 },
    #[error("the firmware sent {sent} bytes, but `serial.output` has {expected}")]
    ShortReply { sent: usize, expected: usize },
    #[error(
        "the stub was asked to fill {length} bytes at {start:#010x}, which is not RAM; if the \
         function's length has 64 bits and the image does not say so, give the stub `length = 2`"
    )]
    StubOverrun { start: u32, length: u32 },
    /// An emulator in another process ended, or could not be understood.
    #[error("{0}")]
    EngineBroke(String),
    #[error(
        "the firmware drew more than the {0} bytes of the `buffer` that feeds its randomness; make \
         that buffer larger"
    )]
    Exhausted(u32),
    /// A reference emulator failed, or reported something that the decoder cannot account for.
    #[error("{0}")]
    Emulator(String),
    #[error("the run was interrupted")]
    Interrupted,
    /// A probe ended the run.
    #[error("{0}")]
    Stopped(String),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct Fault {
    pub cause: Cause,
    /// The instruction at fault.
    pub address: Option<u32>,
}

impl Cause {
    /// The address that was accessed or jumped to.
    pub fn target(&self) -> Option<u32> {
        match *self {
            Cause::Unmapped { address, .. } | Cause::Polling { address, .. } => Some(address),
            Cause::ReadOnly(address) | Cause::Unaligned(address) | Cause::BadJump(address) => {
                Some(address)
            }
            _ => None,
        }
    }

    pub fn at(self, address: u32) -> Fault {
        Fault { cause: self, address: Some(address) }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Fault { cause, address: None }
    }
}
