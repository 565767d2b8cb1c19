//! Which lanes are inside the window.

use super::Block;
use crate::isa::{LR, REGISTERS, SP};
use crate::lanes::{Lanes, Mask, such_that};
use crate::spec::{Span, Spec};

#[derive(Clone)]
struct Passage<const N: usize> {
    span: Span,
    inside: Mask,
    /// The lanes whose present passage is one that counts.
    counted: Mask,
    passages: Lanes<N>,
    returns_to: Lanes<N>,
    entry_sp: Lanes<N>,
}

impl<const N: usize> Passage<N> {
    fn new(span: &Span) -> Self {
        let zero = Lanes::default();
        Self {
            span: *span,
            inside: 0,
            counted: 0,
            passages: zero,
            returns_to: zero,
            entry_sp: zero,
        }
    }

    fn enter(&mut self, block: &Block, lanes: Mask, registers: &[Lanes<N>; REGISTERS]) -> Mask {
        let (sp, lr) = (&registers[usize::from(SP)], &registers[usize::from(LR)]);
        match self.span.end {
            Some(end) if end == block.address => self.inside &= !lanes,
            // SP tells the outermost return of a recursive function from the others.
            None if block.is_return_point && self.inside & lanes != 0 => {
                let back =
                    |i: usize| self.returns_to[i] == block.address && sp[i] >= self.entry_sp[i];
                self.inside &= !(such_that::<N>(back) & lanes);
            }
            _ => {}
        }
        let entering = lanes & !self.inside;
        if block.address == self.span.start && entering != 0 {
            self.passages.update_where(entering, |_, passages| passages + 1);
            self.returns_to.update_where(entering, |i, _| lr[i] & !1);
            self.entry_sp.assign(sp, entering);
            self.inside |= entering;
            self.counted = self.span.nth.map_or(!0, |nth| self.passages.equal_to(nth));
        }
        self.inside & self.counted
    }
}

#[derive(Clone)]
pub struct Window<const N: usize> {
    lanes: Mask,
    window: Option<Passage<N>>,
    left_out: Vec<Passage<N>>,
}

impl<const N: usize> Window<N> {
    /// For the spec's call number `call`, with traces in `lanes`. Set-up is never observed.
    pub fn new(spec: &Spec, call: usize, lanes: Mask) -> Self {
        Self {
            lanes: if call >= spec.first_observed() { lanes } else { 0 },
            window: spec.window.as_ref().map(Passage::new),
            left_out: spec.leave_out.iter().map(Passage::new).collect(),
        }
    }

    /// A call begins. Passages are counted, and a range stays open, across the observed calls.
    pub fn begin(&mut self, spec: &Spec, call: usize, lanes: Mask) {
        if call <= spec.first_observed() {
            *self = Self::new(spec, call, lanes);
        }
        let passages = self.window.iter_mut().chain(&mut self.left_out);
        passages
            .filter(|passage| passage.span.end.is_none())
            .for_each(|passage| passage.inside = 0);
    }

    /// Whether `enter` may read SP and LR, which are all the registers that it needs.
    #[inline]
    pub fn reads_registers(&self, block: &Block, lanes: Mask) -> bool {
        self.window.iter().chain(&self.left_out).any(|passage| {
            let may_end = passage.span.end.is_none() && passage.inside & lanes != 0;
            block.address == passage.span.start || may_end && block.is_return_point
        })
    }

    /// Those of `lanes` that are observed while they run `block`.
    pub fn enter(&mut self, block: &Block, lanes: Mask, registers: &[Lanes<N>; REGISTERS]) -> Mask {
        let inside = self.window.as_mut().map_or(!0, |span| span.enter(block, lanes, registers));
        let left_out = self.left_out.iter_mut().map(|span| span.enter(block, lanes, registers));
        left_out.fold(self.lanes & lanes & inside, |observed, out| observed & !out)
    }
}
