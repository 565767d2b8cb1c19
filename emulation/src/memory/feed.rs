//! Randomness that comes from one of the trace's own buffers, so that a test can fix it.

use super::Memory;
use crate::fault::Cause;
use crate::spec::Extent;

impl<const N: usize> Memory<N> {
    /// The next `count` bytes of `feed`, at most four; without a feed, a random word.
    pub(super) fn random(
        &mut self,
        lane: usize,
        feed: Option<Extent>,
        zeroed: bool,
        count: u32,
    ) -> Result<u32, Cause> {
        let Some(feed) = feed else { return Ok(self.devices[lane].draw(zeroed)) };
        let taken = self.fed.entry((lane, feed.start)).or_default();
        *taken += count;
        if *taken > feed.size {
            return Err(Cause::Exhausted(feed.size));
        }
        let end = feed.start + *taken;
        let bytes = (end - count..end).rev().map(|address| self.byte(lane, address).unwrap_or(0));
        Ok(bytes.fold(0, |word, byte| word << 8 | u32::from(byte)))
    }
}
