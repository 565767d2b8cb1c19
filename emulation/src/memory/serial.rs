//! The serial line: bytes that firmware receives from the buffers, and sends into them.

use serde::Deserialize;

use super::Memory;
use crate::engine::{Copied, Place};
use crate::fault::Cause;
use crate::lanes::{Mask, such_that};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Serial {
    pub input: Vec<Character>,
    /// What firmware MUST send. Anything after it is ignored.
    pub output: Vec<Character>,
    /// A UART's data registers.
    pub rx: Option<u32>,
    pub tx: Option<u32>,
}

/// A byte on the line: a constant, or the byte at an address, whole or as one of two hex digits.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Character {
    Literal(u8),
    Raw(u32),
    High(u32),
    Low(u32),
}

impl Character {
    pub fn address(self) -> Option<u32> {
        match self {
            Character::Literal(_) => None,
            Character::Raw(address) | Character::High(address) | Character::Low(address) => {
                Some(address)
            }
        }
    }

    /// What giving it to firmware copies, as `filled` bytes at `to`.
    pub fn copied(self, to: Place, filled: u8) -> Option<Copied> {
        let (from, keeps_bits) = (Place::Memory(self.address()?), matches!(self, Self::Raw(_)));
        Some(Copied { from, to, size: 1, filled, keeps_bits })
    }
}

/// How far one lane has come.
#[derive(Clone, Copy, Default)]
pub struct Line {
    received: usize,
    sent: usize,
    /// Whether the receive register was read with no input left.
    pub(super) is_starved: bool,
}

impl<const N: usize> Memory<N> {
    /// The next byte of the input, and where it came from.
    pub(super) fn receive(&mut self, lane: usize) -> Option<(u8, Character)> {
        let character = *self.spec.serial.input.get(self.lines[lane].received)?;
        self.lines[lane].received += 1;
        let held = |address| self.byte(lane, address).expect("buffers are mapped");
        let digit = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble)];
        let byte = match character {
            Character::Literal(byte) => byte,
            Character::Raw(address) => held(address),
            Character::High(address) => digit(held(address) >> 4),
            Character::Low(address) => digit(held(address) & 15),
        };
        Some((byte, character))
    }

    pub fn last_received(&self, lane: usize) -> Option<Character> {
        let line = self.lines[lane];
        let index = line.received.checked_sub(1).filter(|_| !line.is_starved)?;
        Some(self.spec.serial.input[index])
    }

    pub(super) fn send(&mut self, lane: usize, byte: u8) -> Result<(), Cause> {
        let position = self.lines[lane].sent;
        let Some(&character) = self.spec.serial.output.get(position) else { return Ok(()) };
        self.lines[lane].sent += 1;
        let (address, bits, value) = match (character, char::from(byte).to_digit(16)) {
            (Character::Literal(expected), _) if byte == expected => return Ok(()),
            (Character::Raw(address), _) => (address, 0xFF, byte.into()),
            (Character::High(address), Some(digit)) => (address, 0xF0, digit << 4),
            (Character::Low(address), Some(digit)) => (address, 0x0F, digit),
            _ => return Err(Cause::WrongReply { position, byte }),
        };
        let shift = address % 4 * 8;
        self.merge(lane, address, bits << shift, value << shift)
    }

    /// The lanes whose call is over, because they wait for input and there is no more.
    #[inline]
    pub fn starved(&self) -> Mask {
        match self.spec.serial.rx {
            Some(_) => such_that::<N>(|lane| self.lines[lane].is_starved),
            None => 0,
        }
    }

    /// A trace has ended.
    pub fn check_reply(&self, lane: usize) -> Result<(), Cause> {
        let (sent, expected) = (self.lines[lane].sent, self.spec.serial.output.len());
        if sent < expected { Err(Cause::ShortReply { sent, expected }) } else { Ok(()) }
    }
}
